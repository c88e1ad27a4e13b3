# What a simulated kubelet does: report Ready, run pods, finish jobs, and let deleted pods go.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      phase: Running
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: {{ Now | Quote }}, lastTransitionTime: {{ Now | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-running}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    statusTemplate: |
      {{ $job := false }}{{ range .metadata.ownerReferences }}{{ if eq .kind "Job" }}{{ $job = true }}{{ end }}{{ end }}
      phase: {{ if $job }}Succeeded{{ else }}Running{{ end }}
      startTime: {{ Now | Quote }}
      containerStatuses:
        {{ range .spec.containers }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: {{ not $job }}, restartCount: 0, state: {{ if $job }}{terminated: {exitCode: 0}}{{ else }}{running: {startedAt: {{ Now | Quote }}}}{{ end }}}
        {{ end }}
      conditions:
        - {type: Ready, status: "{{ if $job }}False{{ else }}True{{ end }}", lastTransitionTime: {{ Now | Quote }}}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-deleted}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
  next: {delete: true}
