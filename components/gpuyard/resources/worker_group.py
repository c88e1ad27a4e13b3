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


class WorkerGroup(pulumi.ComponentResource):
    """Joins the hosts of the pool `name`, in parallel. A broken host fails the run once the others have joined."""

    nodes: dict[str, Node]

    def __init__(
        self, name: str, args: WorkerGroupArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:WorkerGroup", name, None, opts)
        self.nodes = {}
        if run is None:  # otherwise its owner adds the nodes
            self._join_alone(name, args, Run(name, self))
        self.register_outputs({})

    def _join_alone(self, name: str, args: WorkerGroupArgs, run: Run) -> None:
        servers = args.control_plane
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
        fleet = Fleet(run, name, self, site, agents, lambda node: (node.cluster, node.pool, node.role) == ours)
        after = [node.command for node in servers.nodes.values()]
        fleet.build(lambda _: self, secrets, servers.login, after)
        self.nodes = fleet.nodes
        run.conclude(self)


def _misplaced(name: str, args: WorkerGroupArgs) -> Iterator[Finding]:
    if args.pool.hosts is None:
        yield Finding(("nodePools", name), "a WorkerGroup joins hosts", "Give the pool hosts, or use GpuNodePool")
    for host in args.pool.hosts.names if args.pool.hosts else ():
        if (server := args.control_plane.nodes.get(host)) and server.wanted.pool != name:
            remedy = "Give this pool to the ControlPlane too, in node_pools"
            yield Finding(("nodePools", name, "hosts", "names"), "this host is a server", remedy, host)
