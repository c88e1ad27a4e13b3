name: gpuyard
description: Hybrid GPU Kubernetes clusters from one site file
runtime:
  name: python
  options:
    virtualenv: .venv
stackConfigDir: stacks
config:
  # A resource without a provider would go to whichever cluster is current.
  pulumi:disable-default-providers:
    value: [kubernetes]
