"""An RKE2 cluster on VMs and bare metal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import render_site
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.control_plane import ControlPlane, ControlPlaneArgs
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.milestone import Milestone
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets, failures_of
from gpuyard.resources.worker_group import Workers
from gpuyard.site import (
    ControlPlaneSettings,
    GpuOperatorSettings,
    Hardening,
    Host,
    MachineProvider,
    Mirror,
    Mirrors,
    NodePool,
    Proxy,
    Registry,
    Rke2,
    Site,
    Snapshots,
    Ssh,
)
from gpuyard.site.checks.secrets import check_secrets


@dataclass(frozen=True, kw_only=True)
class HybridClusterArgs:
    rke2: Rke2
    hosts: Mapping[str, Host]
    control_plane: ControlPlaneSettings
    # Only the pools of `hosts` and `machines` become nodes here; give the others to GpuNodePool.
    node_pools: Mapping[str, NodePool]
    ssh: Ssh = field(default_factory=Ssh)
    snapshots: Snapshots | None = None
    mirror: Mirror | None = None
    packages_mirror: Mirror | None = None
    machine_providers: Mapping[str, MachineProvider] = field(default_factory=dict)
    offline: bool = False
    registries: Mapping[str, Registry] = field(default_factory=dict)
    ca_files: Sequence[str] = ()
    proxy: Proxy | None = None
    hardening: Hardening = field(default_factory=Hardening)
    secrets: Secrets = field(default_factory=dict)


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
        site = run.previous.with_machines(_as_site(name, args), lambda machine: machine.cluster == name)
        rendering = render_site(site, run.previous.members, with_addons=False)
        run.enforce([*rendering.findings, *check_secrets(site.as_written, args.secrets)])
        fleet = Fleet(run, name, self, site, rendering.nodes, lambda node: node.cluster == name, args.secrets)

        child = pulumi.ResourceOptions(parent=self)
        servers = ControlPlaneArgs(
            rke2=args.rke2,
            servers={server: site.hosts[server] for server in site.servers},
            ssh=args.ssh,
            server_rke2=args.control_plane.rke2,
            node_pools=site.node_pools,
            snapshots=args.snapshots,
            mirror=args.mirror,
            packages_mirror=args.packages_mirror,
            offline=args.offline,
            registries=args.registries,
            ca_files=args.ca_files,
            proxy=args.proxy,
            hardening=args.hardening,
            secrets={**args.secrets, **fleet.host_keys},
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


def _as_site(name: str, args: HybridClusterArgs) -> Site:
    return Site(
        name=name,
        ssh=args.ssh,
        rke2=args.rke2,
        hosts=dict(args.hosts),
        machine_providers=dict(args.machine_providers),
        control_plane=args.control_plane,
        node_pools={key: pool for key, pool in args.node_pools.items() if pool.has_hosts or not pool.sources},
        snapshots=args.snapshots,
        mirrors=Mirrors(rke2=args.mirror, nvidia_packages=args.packages_mirror),
        offline=args.offline,
        registries=dict(args.registries),
        ca_files=tuple(args.ca_files),
        proxy=args.proxy,
        hardening=args.hardening,
        gpu_operator=GpuOperatorSettings(mode="none"),
    )
