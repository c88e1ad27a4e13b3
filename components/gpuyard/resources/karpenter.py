"""Karpenter's chart and NodeClasses, where the site names them, and the cloud-init of its nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi

from gpuyard.host.joining import joining_cloud_config
from gpuyard.render.karpenter import karpenter_release, node_class_manifest
from gpuyard.render.karpenter_nodes import LaunchedNode
from gpuyard.render.resource_types import KARPENTER_TYPE
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.helm import helm_release
from gpuyard.resources.objects import custom_resource
from gpuyard.resources.run import Run, Secrets, refuse
from gpuyard.resources.secrets import named_by, resolved
from gpuyard.site import KarpenterSettings, Mirror
from gpuyard.site.checks import addons
from gpuyard.site.checks.secrets import check_secrets


@dataclass(frozen=True, kw_only=True)
class KarpenterArgs:
    cluster: ClusterConnection
    settings: KarpenterSettings
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class Karpenter(pulumi.ComponentResource):
    settings: KarpenterSettings
    # What a NodePool must wait for.
    installed: Sequence[pulumi.Resource]

    def __init__(
        self, name: str, args: KarpenterArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__(KARPENTER_TYPE, name, None, opts)
        self.settings = settings = args.settings
        refuse([*addons.karpenter(settings, args.mirror), *check_secrets(settings, args.secrets, ("karpenter",))])
        chart: list[pulumi.Resource] = []
        if release := karpenter_release(settings, args.mirror):
            chart.append(
                helm_release(
                    name,
                    release,
                    run=run or Run(name, self),
                    parent=self,
                    cluster=args.cluster,
                    secrets=args.secrets,
                    timeout=settings.timeout,
                    create_namespace=True,
                )
            )
        classes = [
            custom_resource(resolved(node_class_manifest(*entry), args.secrets), args.cluster.options(self, chart))
            for entry in sorted(settings.node_classes.items())
        ]
        self.installed = [*chart, *classes]
        self.register_outputs({})


def cloud_init_by_pool(
    nodes: Mapping[str, LaunchedNode], settings: KarpenterSettings, secrets: Secrets
) -> pulumi.Output[dict[str, str]]:
    more = settings.cloud_init.config
    # An agent's config names the agents' token, and not the servers'.
    named = named_by([more, *(node.agent for node in nodes.values())], secrets)
    known: pulumi.Output[dict[str, str]] = pulumi.Output.secret(pulumi.Output.all(**named))
    return known.apply(lambda values: {pool: joining_cloud_config(node, more, values) for pool, node in nodes.items()})
