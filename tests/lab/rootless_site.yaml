# The demo's site where there is no root, and so no hosts.
name: local
environment: development
existingCluster: {context: lab, cni: cilium}
nodePools:
  training:
    nodes: {selector: {example.com/group: h100}, gpus: {model: h100-80gb, count: 8}}
    taints:
      - {key: team, value: research, effect: NoSchedule}
    gpu: {}
  burst:
    karpenter:
      nodeClass: default
      instanceTypes: [gpu.l4]
      limits: {nvidia.com/gpu: "4"}
      disruption: {consolidateAfter: 0s}
    gpu:
      driver: {source: preinstalled}
catalog:
  instanceTypes:
    gpu.l4: {cpu: 8, memory: 32Gi, gpus: {model: l4, count: 1}}
karpenter:
  mode: install
  chart: {name: karpenter-kwok, repository: "https://charts.example.com", version: 1.14.1}
  nodeClasses:
    default: {apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass}
