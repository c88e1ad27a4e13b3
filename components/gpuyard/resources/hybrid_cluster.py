"""An RKE2 cluster on VMs and bare metal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import render_site
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.control_plane import ControlPlane, ControlPlaneArgs
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.milestone import Milestone
from gpuyard.resources.node import Node
from gpuyard.resources.node_args import NodeArgs, as_site, node_args_of, pools_of_hosts
from gpuyard.resources.run import Run, failures_of
from gpuyard.resources.worker_group import Workers
from gpuyard.site import (
    ControlPlaneSettings,
    Host,
    MachineProvider,
    NodePool,
    Site,
    Snapshots,
)
from gpuyard.site.checks.secrets import check_secrets


@dataclass(frozen=True, kw_only=True)
class HybridClusterArgs(NodeArgs):
    hosts: Mapping[str, Host]
    control_plane: ControlPlaneSettings
    # Only the pools of `hosts` and `machines` become nodes here; give the others to GpuNodePool.
    node_pools: Mapping[str, NodePool]
    snapshots: Snapshots | None = None
    machine_providers: Mapping[str, MachineProvider] = field(default_factory=dict)


class HybridCluster(pulumi.ComponentResource):
    """A ControlPlane, and a WorkerGroup for each pool of hosts."""

    kubeconfig: pulumi.Output[str]
    connection: ClusterConnection
    endpoint: str
    nodes: dict[str, Node]
    host_pools: dict[str, str]

    def __init__(
        self, name: str, args: HybridClusterArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:HybridCluster", name, None, opts)
        run = run or Run(name, self)
        site = run.previous.with_machines(_whole_site(name, args), lambda machine: machine.cluster == name)
        rendering = render_site(site, run.previous.members, with_addons=False)
        run.enforce([*rendering.findings, *check_secrets(site.as_written, args.secrets)])
        fleet = Fleet(run, name, self, site, rendering.nodes, lambda node: node.cluster == name, args.secrets)

        child = pulumi.ResourceOptions(parent=self)
        servers = ControlPlaneArgs(
            **node_args_of(site, {**args.secrets, **fleet.host_keys}),
            servers={server: site.hosts[server] for server in site.servers},
            server_rke2=args.control_plane.rke2,
            node_pools=site.node_pools,
            snapshots=args.snapshots,
        )
        self.control_plane = ControlPlane(name, servers, child, run=run, fleet=fleet)
        groups = {pool: Workers(pool, child) for pool in sorted(site.node_pools)}

        def parent_of(node: WantedNode) -> ControlPlane | Workers:
            return self.control_plane if node.role == "server" else groups[str(node.pool)]

        fleet.build(parent_of, self.control_plane.secrets, self.control_plane.login)
        self.nodes = fleet.nodes
        for node in self.nodes.values():
            parent_of(node.wanted).nodes[node.wanted.name] = node
        for group in groups.values():
            group.register_outputs({})

        self.kubeconfig, self.endpoint = self.control_plane.kubeconfig, self.control_plane.endpoint
        self.host_pools = rendering.host_pools
        ready = run.verdict(f"{name}/room-for-addons", self, self._failures_that_stop_addons(), fleet.commands)
        self.connection = ClusterConnection(name, kubeconfig=self.kubeconfig, ready=[Milestone(ready)], parent=self)
        run.conclude(self, after=[ready])
        self.register_outputs({"endpoint": self.endpoint, "hosts": self.host_pools})

    def _failures_that_stop_addons(self) -> pulumi.Output[list[str]]:
        """If no untainted node has joined, a Helm release could only time out, and hide the reason."""
        nodes = self.nodes.values()
        untainted = [node.command for node in nodes if not any(taint.repels for taint in node.wanted.taints)]
        both = pulumi.Output.all(failures_of(untainted), failures_of([node.command for node in nodes]))
        return both.apply(lambda failed: failed[1] if len(failed[0]) == len(untainted) else [])


def _whole_site(name: str, args: HybridClusterArgs) -> Site:
    return as_site(
        name,
        args,
        hosts=dict(args.hosts),
        machine_providers=dict(args.machine_providers),
        control_plane=args.control_plane,
        node_pools=pools_of_hosts(args.node_pools),
        snapshots=args.snapshots,
    )
