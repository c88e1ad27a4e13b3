"""Our hosts as agents of an RKE2 cluster that stays someone else's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import pulumi

from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN
from gpuyard.resources.admin_login import GivenLogin
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.node import Node
from gpuyard.resources.node_args import NodeArgs, as_site, pools_of_hosts
from gpuyard.resources.run import Run
from gpuyard.site import (
    ExistingCluster,
    Host,
    MachineProvider,
    NodePool,
    Site,
)
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.rke2 import Cni


@dataclass(frozen=True, kw_only=True)
class ClusterExtensionArgs(NodeArgs):
    """Its `rke2` has the version, the endpoint and the agent_token."""

    cluster: ClusterConnection
    # The cluster's. A managed firewall and OpenStack's security groups open its ports.
    cni: Literal[Cni, "other"] = "other"
    hosts: Mapping[str, Host]
    # Only the pools of `hosts` and `machines` become nodes here; give all to GpuNodePool.
    node_pools: Mapping[str, NodePool]
    machine_providers: Mapping[str, MachineProvider] = field(default_factory=dict)


class ClusterExtension(pulumi.ComponentResource):
    """It never logs in to the servers, and takes no snapshot."""

    nodes: dict[str, Node]
    host_pools: dict[str, str]

    def __init__(
        self,
        name: str,
        args: ClusterExtensionArgs,
        opts: pulumi.ResourceOptions | None = None,
        *,
        run: Run | None = None,
    ) -> None:
        super().__init__("gpuyard:index:ClusterExtension", name, None, opts)
        run = run or Run(name, self)
        site = run.previous.with_machines(_site_of_the_agents(name, args), lambda machine: machine.cluster == name)
        rendering = render_site(site, run.previous.members, with_addons=False)
        run.enforce([*rendering.findings, *check_secrets(site.as_written, args.secrets)])
        assert args.rke2.agent_token  # the checks require it
        # In the form that it was given: the long one also pins the cluster's CA.
        token = pulumi.Output.secret(args.secrets[args.rke2.agent_token.secret]).apply(str.strip)
        fleet = Fleet(run, name, self, site, rendering.nodes, lambda node: node.cluster == name, args.secrets)
        login = GivenLogin(args.cluster.access, args.cluster.secrets)
        fleet.build(lambda _: self, {**args.secrets, **fleet.host_keys, AGENT_TOKEN: token}, login, args.cluster.ready)
        self.nodes, self.host_pools = fleet.nodes, rendering.host_pools
        run.conclude(self)
        self.register_outputs({"hosts": self.host_pools})


def _site_of_the_agents(name: str, args: ClusterExtensionArgs) -> Site:
    return as_site(
        name,
        args,
        existing_cluster=ExistingCluster(context=args.cluster.access.context or name, cni=args.cni),
        hosts=dict(args.hosts),
        machine_providers=dict(args.machine_providers),
        node_pools=pools_of_hosts(args.node_pools),
    )
