# yaml-language-server: $schema=../site.schema.json
# A cluster on your own hosts. These addresses are reserved for examples: put in yours.
config:
  gpuyard:site:
    name: dev # it cannot change once the cluster runs
    environment: development # production asks for three servers, and known host keys
    ssh: {user: ops} # root, or a user who may sudo
    rke2: {version: v1.35.7+rke2r1}
    hosts:
      cp-1: {address: 192.0.2.11, kind: vm}
      app-1: {address: 192.0.2.15, kind: vm}
      gpu-01: {address: 192.0.2.21, kind: metal, gpus: {model: h100-80gb, count: 8}}
    controlPlane:
      hosts: {names: [cp-1]}
    nodePools:
      default:
        hosts: {names: [app-1]}
      training:
        hosts: {names: [gpu-01]}
        gpu:
          driver: {source: operator} # or packages, or preinstalled
