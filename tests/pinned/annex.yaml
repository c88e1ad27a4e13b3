# annex.json holds a digest of all that gpuyard makes of this site. Never edit it: add another.
name: annex
existingCluster: {context: theirs}
ssh: {user: ops}
rke2:
  version: v1.35.7+rke2r1
  endpoint: {address: 192.0.2.10}
  agentToken: {secret: join}
hosts:
  gpu-01: {address: 192.0.2.21, kind: metal, os: ubuntu-24.04, gpus: {model: h100-80gb, count: 8}}
nodePools:
  training:
    hosts: {names: [gpu-01]}
    gpu: {}
  reserved:
    nodes: {selector: {example.com/group: a100}, gpus: {model: a100-80gb, count: 8}}
    gpu:
      driver: {source: preinstalled}
gpuOperator: {mode: existing}
monitoring: {mode: existing}
inferenceServices:
  embeddings:
    image: registry.example.com/embeddings:1.0
    pool: reserved
    probes: {ready: /health}
