{{- if and .Values.cdi.nriPluginEnabled (not .Values.cdi.enabled) }}{{ fail "NRI needs CDI" }}{{ end }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec:
  operator: {}
  {{- range list "cdi" "daemonsets" "dcgm" "dcgmExporter" "devicePlugin" "driver" "gfd" "mig" "migManager" "nodeStatusExporter" "toolkit" }}
  {{ . }}: {{ index $.Values . | default dict | toJson }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  labels: &labels {app.kubernetes.io/component: gpu-operator}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers: [{name: gpu-operator, image: gpu-operator}]
