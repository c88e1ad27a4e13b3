# hosts.json holds a digest of all that gpuyard makes of this site. Never edit it: add another.
name: pinned
ssh: {user: ops}
rke2:
  version: v1.35.7+rke2r1
  cni: cilium
  endpoint: {address: 192.0.2.10, vip: true, aliases: [api.example.com]}
snapshots: {keep: 28}
hosts:
  cp-1: {address: 192.0.2.11, kind: vm}
  cp-2: {address: 192.0.2.12, kind: vm}
  cp-3: {address: 192.0.2.13, kind: vm}
  app-1: {address: 192.0.2.15, kind: vm}
  gpu-01: {address: 192.0.2.21, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
  gpu-02: {address: 192.0.2.22, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
controlPlane:
  hosts: {names: [cp-1, cp-2, cp-3]}
nodePools:
  default:
    hosts: {names: [app-1]}
  training:
    hosts: {selector: {rack: a}, replicas: 1}
    taints: ["team=research:NoSchedule"]
    gpu: {}
  burst:
    karpenter:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      instanceTypes: [g6.2xlarge]
      limits: {nvidia.com/gpu: "4"}
    gpu: {}
