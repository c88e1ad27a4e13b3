"""RKE2 servers on existing hosts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.change.refusals import refuse_node_changes
from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.resources.node import Node, join_node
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
        super().__init__("gpuyard:index:ControlPlane", name, None, opts)
        run = run or Run(name, self)
        self.site, self.secrets = _as_site(name, args), args.secrets
        members = run.previous.members
        rendering = render_site(self.site, members, whole=False)
        ours = {n: m for n, m in members.items() if n in args.servers or (m.cluster, m.role) == (name, "server")}
        run.enforce([*rendering.findings, *check_secrets(self.site, args.secrets)])
        run.enforce(refuse_node_changes(ours, rendering.nodes))

        generated = run.command(f"{name}/tokens", MakeTokens(), self, once=True).stdout

        def token(given: SecretRef | None, key: str) -> pulumi.Output[str]:
            value = args.secrets[given.secret] if given else generated.apply(lambda text: str(json.loads(text)[key]))
            return pulumi.Output.secret(value)

        self.agent_token = token(args.rke2.agent_token, AGENT_TOKEN)
        secrets = {**args.secrets, SERVER_TOKEN: token(args.rke2.token, SERVER_TOKEN), AGENT_TOKEN: self.agent_token}
        # etcd takes one new member at a time.
        self.nodes = {}
        last: list[pulumi.Resource] = []
        for wanted in rendering.nodes.values():
            self.nodes[wanted.name] = join_node(run, wanted, self, secrets, after=last)
            last = [self.nodes[wanted.name].command]

        first = next(iter(rendering.nodes.values()))
        fetch = FetchKubeconfig(cluster=name, endpoint=first.endpoint, ssh=first.ssh)
        fetched = run.command(f"{name}/kubeconfig", fetch, self, secrets=named_by(fetch, secrets), depends_on=last)
        self.kubeconfig = pulumi.Output.secret(fetched.stdout)
        self.endpoint = server_url(first.endpoint, API_PORT)
        self.register_outputs({"endpoint": self.endpoint, "servers": sorted(self.nodes)})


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
        mirrors=Mirrors(rke2=args.mirror),
        gpu_operator=GpuOperatorSettings(mode="none"),
    )
