# machines.json holds a digest of all that gpuyard makes of this site. Never edit it: add another.
name: machines
environment: development
ssh: {user: ops}
rke2:
  version: v1.35.7+rke2r1
  cni: cilium
  endpoint: {address: 192.0.2.10, vip: true}
  chartValues:
    rke2-cilium: {hubble: {enabled: true}}
hardening: {cis: true, secretsEncryption: true, firewall: manage, nodeNetworks: [192.0.2.0/24]}
registries:
  "*": {mirrors: ["https://registry.example.com"]}
  registry.example.com: {user: pull, password: {secret: registry}}
proxy: {url: "http://198.51.100.3:3128", bypass: [.example.com]}
machineProviders:
  kvm:
    libvirt:
      hypervisors: {kvm-1: {address: 198.51.100.11}}
    network: {name: k8s, cidr: 192.0.2.0/24, gateway: 192.0.2.1}
    authorizedKeys: [ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops]
controlPlane:
  machines:
    provider: kvm
    replicas: 1
    image: debian-12.qcow2
    size: {cpu: 4, memory: 16Gi, disk: 80Gi}
    addresses: 192.0.2.11-192.0.2.19
hosts:
  gpu-01: {address: 192.0.2.21, kind: metal, os: ubuntu-24.04, gpus: {model: h100-80gb, count: 8}}
  gpu-02: {address: 192.0.2.22, kind: metal, gpus: {model: a100-80gb, count: 2}}
  gpu-03: {address: 192.0.2.23, kind: metal, os: ubuntu-24.04, gpus: {model: l40s, count: 4}}
nodePools:
  default:
    machines:
      provider: kvm
      replicas: 2
      image: debian-12.qcow2
      size: {cpu: 8, memory: 32Gi, disk: 100Gi}
      addresses: 192.0.2.40-192.0.2.49
  training:
    hosts: {names: [gpu-01]}
    gpu:
      driver: {source: packages, version: "580"}
    prepare: {kernelArgs: [iommu=pt]}
  claims:
    hosts: {names: [gpu-02]}
    gpu:
      allocation: dra
      mig: [{devices: [0], profiles: {1g.10gb: 7}}]
  notebooks:
    hosts: {names: [gpu-03]}
    gpu:
      timeSlicing: {replicas: 4}
      driver: {source: operator, version: "580.105.08"}
  burst:
    karpenter: {nodeClass: default, instanceTypes: [gpu.l4], limits: {nvidia.com/gpu: "8"}}
    gpu: {timeSlicing: {replicas: 2}}
gpuClasses:
  small: {model: a100-80gb, profile: 1g.10gb, namespaces: [ml]}
catalog:
  instanceTypes:
    gpu.l4: {cpu: 8, memory: 32Gi, gpus: {model: l4, count: 1}}
karpenter:
  mode: install
  chart: {name: karpenter-kwok, repository: "https://charts.example.com", version: 1.14.1}
  nodeClasses:
    default: {apiVersion: karpenter.kwok.sh/v1alpha1, kind: KWOKNodeClass}
monitoring: {mode: install}
inferenceServices:
  chat:
    image: registry.example.com/chat:1.0
    pool: training
    env: {TOKEN: {secret: model}}
    modelCache: {size: 40Gi, storageClass: shared}
    expose: {type: ingress, host: chat.example.com}
    probes: {ready: /health}
    autoscaling:
      min: 2
      max: 4
      targets:
        gpuUtilization: 80
        queueDepth: {metric: waiting, perPod: 4}
