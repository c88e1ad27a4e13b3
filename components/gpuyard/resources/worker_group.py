"""One pool's hosts as RKE2 agents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.rendering import render_site
from gpuyard.resources.control_plane import ControlPlane
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets
from gpuyard.site import Finding, Host, NodePool, Site, Ssh
from gpuyard.site.checks.secrets import check_secrets


@dataclass(frozen=True, kw_only=True)
class WorkerGroupArgs:
    control_plane: ControlPlane
    pool: NodePool
    # The catalogue that `pool.hosts` picks from.
    hosts: Mapping[str, Host]
    # By default, the control plane's.
    ssh: Ssh | None = None
    # In addition to the control plane's.
    secrets: Secrets = field(default_factory=dict)


class Workers(pulumi.ComponentResource):
    """The parent of one pool's agents. A HybridCluster adds them itself, since its rolls go across the pools."""

    nodes: dict[str, Node]

    def __init__(self, name: str, opts: pulumi.ResourceOptions | None) -> None:
        super().__init__("gpuyard:index:WorkerGroup", name, None, opts)
        self.nodes = {}


class WorkerGroup(Workers):
    """Joins the hosts of the pool `name`, in parallel. A broken host fails the run once the others have joined."""

    def __init__(self, name: str, args: WorkerGroupArgs, opts: pulumi.ResourceOptions | None = None) -> None:
        super().__init__(name, opts)
        run, servers = Run(name, self), args.control_plane
        secrets = {**servers.secrets, **args.secrets}
        # The servers keep the control plane's login.
        hosts = {
            key: host.model_copy(update={"ssh": host.login(args.ssh)}) if args.ssh else host
            for key, host in args.hosts.items()
        }
        site = Site(**dict(servers.site) | {"hosts": hosts | servers.site.hosts, "node_pools": {name: args.pool}})
        rendering = render_site(site, run.previous.members, whole=False, with_addons=False)
        run.enforce([*rendering.findings, *check_secrets(site, secrets), *_misplaced(name, args)])
        agents = {host: node for host, node in rendering.nodes.items() if node.role == "agent"}
        ours = (site.name, name, "agent")
        fleet = Fleet(
            run, name, self, site, agents, lambda node: (node.cluster, node.pool, node.role) == ours, alone=True
        )
        after = [node.command for node in servers.nodes.values()]
        fleet.build(lambda _: self, secrets, servers.login, after)
        self.nodes = fleet.nodes
        run.conclude(self)
        self.register_outputs({})


def _misplaced(name: str, args: WorkerGroupArgs) -> Iterator[Finding]:
    servers = args.control_plane.site
    if name == servers.name:
        yield Finding(
            ("nodePools", name), "the ControlPlane has this name, and each keeps a record by it", "Rename the pool"
        )
    if args.pool.hosts is None and (args.pool.sources or args.pool.state == "present"):
        remedy = "Give the pool hosts; or use HybridCluster for machines, and GpuNodePool for the other sources"
        yield Finding(("nodePools", name), "a WorkerGroup joins hosts", remedy)
    for host, theirs in servers.hosts.items():
        if args.hosts.get(host, theirs) != theirs:
            yield Finding(
                ("hosts", host), "the ControlPlane has another host of this name", "Rename it, or make them equal"
            )
    for host in args.pool.hosts.names if args.pool.hosts else ():
        if (server := args.control_plane.nodes.get(host)) and server.wanted.pool != name:
            remedy = "Give this pool to the ControlPlane too, in node_pools"
            yield Finding(("nodePools", name, "hosts", "names"), "this host is a server", remedy, host)
