# A small arm64 site whose server is a GPU host. With only GPU nodes, there is nothing for a taint to keep away.
config:
  gpuyard:site:
    name: edge1
    environment: development
    ssh:
      user: admin
    rke2:
      version: v1.35.7+rke2r1
    hosts:
      edge-1: {address: 203.0.113.11, kind: metal, gpus: {model: gb10, count: 1}}
      edge-2: {address: 203.0.113.12, kind: metal, gpus: {model: gb10, count: 1}}
    controlPlane:
      hosts: {names: [edge-1]}
    nodePools:
      default:
        hosts: {names: [edge-1, edge-2]}
        gpu:
          taint: false
          driver: {source: preinstalled}
