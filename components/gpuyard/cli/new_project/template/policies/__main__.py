"""The policy pack: `pulumi preview --policy-pack policies`."""

from gpuyard_policies.pack import serve

serve()
