# The lab runs the real controller for as long as this has a running pod.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  labels: &labels {app.kubernetes.io/name: karpenter}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels}
    spec:
      containers: [{name: controller, image: karpenter}]
