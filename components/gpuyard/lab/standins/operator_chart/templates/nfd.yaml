{{- if .Values.nfd.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node-feature-discovery-worker
  labels: &labels {app.kubernetes.io/name: node-feature-discovery, role: worker}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      tolerations: {{ (index .Values "node-feature-discovery").worker.tolerations | toJson }}
      containers: [{name: worker, image: node-feature-discovery, command: [nfd-worker]}]
      volumes: [{name: host-sys, hostPath: {path: /sys}}]
{{- end }}
