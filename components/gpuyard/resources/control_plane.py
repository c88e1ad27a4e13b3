"""RKE2 servers on existing hosts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.resources.fleet import After, Fleet
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets
from gpuyard.resources.secrets import named_by
from gpuyard.site import (
    ControlPlaneSettings,
    GpuOperatorSettings,
    Host,
    HostSource,
    Mirror,
    Mirrors,
    NodePool,
    Rke2,
    Rke2Override,
    SecretRef,
    ServerHosts,
    Site,
    Snapshots,
    Ssh,
)
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.tasks.cluster import FetchKubeconfig, MakeTokens


@dataclass(frozen=True, kw_only=True)
class ControlPlaneArgs:
    rke2: Rke2
    servers: Mapping[str, Host]
    ssh: Ssh = field(default_factory=Ssh)
    server_rke2: Rke2Override = field(default_factory=Rke2Override)
    # A server runs workloads only if one of these names it.
    node_pools: Mapping[str, NodePool] = field(default_factory=dict)
    snapshots: Snapshots | None = None
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class ControlPlane(pulumi.ComponentResource):
    """Founds the cluster `name` and joins its servers one at a time."""

    kubeconfig: pulumi.Output[str]
    agent_token: pulumi.Output[str]
    endpoint: str
    nodes: dict[str, Node]

    def __init__(
        self, name: str, args: ControlPlaneArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        """With a `run`, its owner adds the nodes: a roll may have to mend a worker before any server."""
        super().__init__("gpuyard:index:ControlPlane", name, None, opts)
        alone, self._run = run is None, run or Run(name, self)
        self.site, self.nodes = _as_site(name, args), {}
        rendering = render_site(self.site, self._run.previous.members, whole=False)
        self._run.enforce([*rendering.findings, *check_secrets(self.site, args.secrets)])
        fleet = None
        if alone:
            fleet = Fleet(
                self._run,
                name,
                self,
                self.site,
                rendering.nodes,
                lambda node: (node.cluster, node.role) == (name, "server"),
            )

        generated = self._run.command(f"{name}/tokens", MakeTokens(), self, frozen=True).stdout

        def token(given: SecretRef | None, key: str) -> pulumi.Output[str]:
            value = args.secrets[given.secret] if given else generated.apply(lambda text: str(json.loads(text)[key]))
            return pulumi.Output.secret(value)

        self.agent_token = token(args.rke2.agent_token, AGENT_TOKEN)
        self.secrets = {
            **args.secrets,
            SERVER_TOKEN: token(args.rke2.token, SERVER_TOKEN),
            AGENT_TOKEN: self.agent_token,
        }
        members = self._run.previous.members
        self._source = min(
            rendering.nodes.values(), key=lambda n: (self.site.hosts[n.name].hold, n.name not in members)
        )
        self.endpoint = server_url(self._source.endpoint, API_PORT)
        if fleet:
            fleet.build(lambda _: self, self.secrets, self.fetch_kubeconfig)
            self.nodes = fleet.nodes
        self.register_outputs({"endpoint": self.endpoint})

    def fetch_kubeconfig(self, after: After) -> pulumi.Output[str]:
        """Once in the stack's life: if it were unknown again, all that is in the cluster would show as changing."""
        if not hasattr(self, "kubeconfig"):
            name = f"{self.site.name}/kubeconfig"
            fetch = FetchKubeconfig(cluster=self.site.name, endpoint=self._source.endpoint, ssh=self._source.ssh)
            fetched = self._run.previous.last_request(FetchKubeconfig, name) is not None
            secrets = named_by(fetch, self.secrets)
            command = self._run.command(
                name, fetch, self, secrets=secrets, depends_on=() if fetched else after, frozen=True
            )
            self.kubeconfig = pulumi.Output.secret(command.stdout)
        return self.kubeconfig


def _as_site(name: str, args: ControlPlaneArgs) -> Site:
    pools = {}
    for pool_name, pool in args.node_pools.items():
        if pool.hosts and (named := tuple(host for host in pool.hosts.names if host in args.servers)):
            pools[pool_name] = pool.model_copy(update={"hosts": HostSource(names=named)})
    return Site(
        name=name,
        ssh=args.ssh,
        rke2=args.rke2,
        hosts=dict(args.servers),
        control_plane=ControlPlaneSettings(hosts=ServerHosts(names=tuple(args.servers)), rke2=args.server_rke2),
        node_pools=pools,
        snapshots=args.snapshots,
        mirrors=Mirrors(rke2=args.mirror),
        gpu_operator=GpuOperatorSettings(mode="none"),
    )
