# A team's workloads, for rehearsals of stacks/Pulumi.managed.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: trainer, namespace: ml}
spec:
  replicas: 2
  selector: {matchLabels: {app: trainer}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], storageClassName: fast, resources: {requests: {storage: 1Ti}}}
  template:
    metadata: {labels: {app: trainer}}
    spec:
      runtimeClassName: nvidia
      nodeSelector: {gpuyard.io/pool: reserved}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers: [{name: a, image: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly, namespace: ml}
spec:
  schedule: "0 3 1 1 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          nodeSelector: {gpuyard.io/pool: burst}
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers: [{name: a, image: nightly, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: no-toleration}
spec:
  containers: [{name: a, image: notebook, resources: {limits: {nvidia.com/gpu: 1}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: no-account}
spec:
  selector: {matchLabels: {app: no-account}}
  template:
    metadata: {labels: {app: no-account}}
    spec:
      serviceAccountName: missing
      containers: [{name: a, image: web}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: ray, namespace: ml}
spec: {}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: two-pods, namespace: small}
spec: {hard: {pods: "2"}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: over-quota, namespace: small}
spec:
  replicas: 4
  selector: {matchLabels: {app: over-quota}}
  template:
    metadata: {labels: {app: over-quota}}
    spec:
      nodeSelector: {gpuyard.io/pool: reserved}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers: [{name: a, image: web}]
