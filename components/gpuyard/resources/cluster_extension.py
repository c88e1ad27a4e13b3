"""Our hosts as agents of an RKE2 cluster that stays someone else's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN
from gpuyard.resources.admin_login import GivenLogin
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets
from gpuyard.site import (
    ExistingCluster,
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
    Ssh,
)
from gpuyard.site.checks.secrets import check_secrets


@dataclass(frozen=True, kw_only=True)
class ClusterExtensionArgs:
    cluster: ClusterConnection
    # Its version, endpoint and agent_token.
    rke2: Rke2
    hosts: Mapping[str, Host]
    # Only the pools of `hosts` and `machines` become nodes here; give all to GpuNodePool.
    node_pools: Mapping[str, NodePool]
    ssh: Ssh = field(default_factory=Ssh)
    mirror: Mirror | None = None
    packages_mirror: Mirror | None = None
    machine_providers: Mapping[str, MachineProvider] = field(default_factory=dict)
    offline: bool = False
    registries: Mapping[str, Registry] = field(default_factory=dict)
    ca_files: Sequence[str] = ()
    proxy: Proxy | None = None
    hardening: Hardening = field(default_factory=Hardening)
    secrets: Secrets = field(default_factory=dict)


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
        site = run.previous.with_machines(_as_site(name, args), lambda machine: machine.cluster == name)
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


def _as_site(name: str, args: ClusterExtensionArgs) -> Site:
    return Site(
        name=name,
        existing_cluster=ExistingCluster(context=args.cluster.access.context or name),
        ssh=args.ssh,
        rke2=args.rke2,
        hosts=dict(args.hosts),
        machine_providers=dict(args.machine_providers),
        node_pools={key: pool for key, pool in args.node_pools.items() if pool.has_hosts or not pool.sources},
        mirrors=Mirrors(rke2=args.mirror, nvidia_packages=args.packages_mirror),
        offline=args.offline,
        registries=dict(args.registries),
        ca_files=tuple(args.ca_files),
        proxy=args.proxy,
        hardening=args.hardening,
        gpu_operator=GpuOperatorSettings(mode="none"),
    )
