"""One pool's hosts as RKE2 agents."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.change.refusals import refuse_node_changes
from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN
from gpuyard.resources.control_plane import ControlPlane
from gpuyard.resources.node import Node, join_node
from gpuyard.resources.run import Run, Secrets
from gpuyard.site import Finding, Host, NodePool, Site, Ssh
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.tasks.protocol import KUBECONFIG_SECRET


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
        alone, run = run is None, run or Run(name, self)
        servers, members = args.control_plane, run.previous.members
        secrets = {**servers.secrets, **args.secrets}
        changes = {"hosts": {**args.hosts, **servers.site.hosts}, "node_pools": {name: args.pool}}
        site = Site(**dict(servers.site) | changes | {"ssh": args.ssh or servers.site.ssh})
        rendering = render_site(site, members, whole=False)
        agents = {host: node for host, node in rendering.nodes.items() if node.role == "agent"}
        run.enforce([*rendering.findings, *check_secrets(site, secrets), *_misplaced(name, args)])
        # Within a cluster, a member that is not here may have moved to another pool; the cluster knows.
        ours = {
            n: m
            for n, m in members.items()
            if n in agents or (alone and (m.cluster, m.pool, m.role) == (site.name, name, "agent"))
        }
        run.enforce(refuse_node_changes(ours, agents))

        secrets[AGENT_TOKEN] = servers.agent_token
        api = {KUBECONFIG_SECRET: servers.kubeconfig}
        self.nodes = {host: join_node(run, wanted, self, secrets, api) for host, wanted in agents.items()}
        for node in self.nodes.values():
            run.judge(node.command)
        run.conclude(self)
        self.register_outputs({"hosts": sorted(self.nodes)})


def _misplaced(name: str, args: WorkerGroupArgs) -> Iterator[Finding]:
    if args.pool.hosts is None:
        yield Finding(("nodePools", name), "a WorkerGroup joins hosts", "Give the pool hosts, or use GpuNodePool")
    for host in args.pool.hosts.names if args.pool.hosts else ():
        if (server := args.control_plane.nodes.get(host)) and server.wanted.pool != name:
            remedy = "Give this pool to the ControlPlane too, in node_pools"
            yield Finding(("nodePools", name, "hosts", "names"), "this host is a server", remedy, host)
