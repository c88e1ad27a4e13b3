"""RKE2 servers on existing hosts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.rendering import render_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN, endpoint_address
from gpuyard.resources.admin_login import AdminLogin
from gpuyard.resources.fleet import Fleet
from gpuyard.resources.node import Node
from gpuyard.resources.node_args import NodeArgs, as_site
from gpuyard.resources.run import Run
from gpuyard.resources.secrets import named_by
from gpuyard.site import (
    ControlPlaneSettings,
    Host,
    HostSource,
    NodePool,
    Rke2Override,
    SecretRef,
    ServerHosts,
    Site,
    Snapshots,
)
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.rke2 import API_PORT, server_url, token_password
from gpuyard.tasks.cluster import FetchKubeconfig
from gpuyard.tasks.tokens import MakeTokens


@dataclass(frozen=True, kw_only=True)
class ControlPlaneArgs(NodeArgs):
    servers: Mapping[str, Host]
    server_rke2: Rke2Override = field(default_factory=Rke2Override)
    # A server runs workloads only if one of these names it.
    node_pools: Mapping[str, NodePool] = field(default_factory=dict)
    snapshots: Snapshots | None = None


class ControlPlane(pulumi.ComponentResource):
    """Founds the cluster `name` and joins its servers one at a time."""

    agent_token: pulumi.Output[str]
    endpoint: str
    nodes: dict[str, Node]

    def __init__(
        self,
        name: str,
        args: ControlPlaneArgs,
        opts: pulumi.ResourceOptions | None = None,
        *,
        run: Run | None = None,
        fleet: Fleet | None = None,
    ) -> None:
        """With a `fleet`, its owner adds the nodes: a roll may have to mend a worker before any server."""
        super().__init__("gpuyard:index:ControlPlane", name, None, opts)
        alone, self._run = fleet is None, run or Run(name, self)
        self.site, self.nodes = _site_of_the_servers(name, args), {}
        fleet = fleet or self._own_fleet(args)
        self.secrets = {**args.secrets, **self._tokens(args, fleet)}
        self.agent_token = pulumi.Output.from_input(self.secrets[AGENT_TOKEN])
        address = endpoint_address(self.site, args.rke2)
        self.endpoint = server_url(address, API_PORT)
        fetch = FetchKubeconfig(
            cluster=name,
            endpoint=address,
            servers=fleet.logins(self.site.servers),
            rotation=fleet.plan.ledger.rotations.certificates,
        )
        self.login = AdminLogin(self._run, self, fetch, self.secrets)
        if alone:
            fleet.build(lambda _: self, self.secrets, self.login)
            self.nodes = fleet.nodes
        self.register_outputs({"endpoint": self.endpoint})

    @property
    def kubeconfig(self) -> pulumi.Output[str]:
        return self.login.kubeconfig

    def _own_fleet(self, args: ControlPlaneArgs) -> Fleet:
        run, site = self._run, self.site
        rendering = render_site(site, run.previous.members, whole=False, with_addons=False)
        run.enforce([*rendering.findings, *check_secrets(site, args.secrets)])
        ours = (site.name, "server")
        return Fleet(
            run, site.name, self, site, rendering.nodes, lambda node: (node.cluster, node.role) == ours, alone=True
        )

    def _tokens(self, args: ControlPlaneArgs, fleet: Fleet) -> dict[str, pulumi.Output[str]]:
        name, rotation = f"{self.site.name}/tokens", fleet.plan.ledger.rotations.tokens
        before = self._run.previous.last_request(MakeTokens, name)
        servers = {} if before else fleet.logins(self.site.servers)
        task = MakeTokens(cluster=self.site.name, servers=servers, rotation=rotation)
        generated = self._run.command(
            name,
            task,
            self,
            secrets=named_by(task, args.secrets),
            depends_on=[fleet.ledger],
            frozen=before is not None and before.rotation == rotation,
        ).stdout

        def token(given: SecretRef | None, key: str) -> pulumi.Output[str]:
            value = args.secrets[given.secret] if given else generated.apply(lambda text: str(json.loads(text)[key]))
            return pulumi.Output.secret(value).apply(token_password)

        return {
            SERVER_TOKEN: token(args.rke2.token, SERVER_TOKEN),
            AGENT_TOKEN: token(args.rke2.agent_token, AGENT_TOKEN),
        }


def _site_of_the_servers(name: str, args: ControlPlaneArgs) -> Site:
    pools = {}
    for pool_name, pool in args.node_pools.items():
        if pool.hosts and (named := tuple(host for host in pool.hosts.names if host in args.servers)):
            pools[pool_name] = pool.model_copy(update={"hosts": HostSource(names=named)})
    servers = ControlPlaneSettings(hosts=ServerHosts(names=tuple(args.servers)), rke2=args.server_rke2)
    return as_site(
        name, args, hosts=dict(args.servers), control_plane=servers, node_pools=pools, snapshots=args.snapshots
    )
