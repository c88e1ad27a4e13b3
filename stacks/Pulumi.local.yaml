# The demo: `make demo` builds this site in the lab, which adds its own mirrors and SSH key.
config:
  gpuyard:site:
    name: local
    environment: development
    ssh:
      user: ops
    rke2:
      version: v1.35.7+rke2r1
      cni: cilium
      endpoint: {address: 192.0.2.11}
    hosts:
      cp-1: {address: 192.0.2.11, kind: vm}
      cp-2: {address: 192.0.2.12, kind: vm}
      cp-3: {address: 192.0.2.13, kind: vm}
      app-1: {address: 192.0.2.15, kind: vm}
      gpu-01: {address: 192.0.2.21, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
      gpu-02: {address: 192.0.2.22, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
      gpu-03: {address: 192.0.2.23, kind: metal, labels: {rack: a}, gpus: {model: h100-80gb, count: 8}}
    controlPlane:
      hosts: {names: [cp-1, cp-2, cp-3]}
    nodePools:
      default:
        hosts: {names: [app-1]}
      training:
        hosts: {selector: {rack: a}, replicas: 2}
        taints:
          - {key: team, value: research, effect: NoSchedule}
        gpu: {}
      burst:
        karpenter:
          nodeClass: default
          instanceTypes: [gpu.l4]
          limits: {nvidia.com/gpu: "4"}
          disruption: {consolidateAfter: 0s}   # so that the demo need not wait; real sites give it minutes
        gpu: {}
    catalog:
      instanceTypes:
        gpu.l4: {cpu: 8, memory: 32Gi, gpus: {model: l4, count: 1}}
    karpenter:
      mode: install
      chart: {name: karpenter-kwok, repository: "https://charts.example.com", version: 1.14.1}
      nodeClasses:
        default: {apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass}
