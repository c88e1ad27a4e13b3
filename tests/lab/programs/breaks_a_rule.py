"""Someone else's program, which breaks the rule that the stack is named after."""

import pulumi
import pulumi_kubernetes as kubernetes
from pulumi_command import local

unknown = local.Command("first", create="true").stdout
match pulumi.get_stack():
    case "commands-never-delete":
        local.Command("wipe", create="true", triggers=[unknown])
    case "no-default-kubernetes-provider":
        kubernetes.core.v1.Namespace("somewhere")
    case "gpu-pools-are-tainted":
        options = pulumi.ResourceOptions(provider=kubernetes.Provider("cluster", kubeconfig=unknown))
        spec = {"limits": {"nvidia.com/gpu": 4}, "template": {"spec": {"requirements": []}}}
        kubernetes.apiextensions.CustomResource("gpu", "karpenter.sh/v1", "NodePool", spec, opts=options)
