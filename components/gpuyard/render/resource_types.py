"""The type tokens by which the program, the commands and the rules find a resource."""

COMMAND_TYPE = "command:local:Command"
RELEASE_TYPE = "kubernetes:helm.sh/v3:Release"
NODE_POOL_TYPE = "kubernetes:karpenter.sh/v1:NodePool"
POOL_TYPE = "gpuyard:index:GpuNodePool"
KARPENTER_TYPE = "gpuyard:index:Karpenter"
MACHINE_PROVIDER_TYPE = "gpuyard:index:MachineProvider"


def object_type(api_version: str, kind: str) -> str:
    return f"kubernetes:{api_version if '/' in api_version else f'core/{api_version}'}:{kind}"
