"""The wanted state of each node: all that the node runner knows of the site."""

from collections.abc import Mapping

from gpuyard.render.rke2_config import chart_values, endpoint_address, node_config
from gpuyard.render.scheduling import SERVER_TAINT, pool_labels
from gpuyard.site import Gpus, HostSsh, Mirror, Rollout, Site, Taint
from gpuyard.site.fields import Model, Passthrough
from gpuyard.site.findings import Finding
from gpuyard.site.gpus import Arch
from gpuyard.site.labels import KIND_LABEL
from gpuyard.site.pools import DriverSource
from gpuyard.site.rke2 import Role

RKE2_RELEASES = Mirror(url="https://github.com/rancher/rke2/releases/download")


class WantedNode(Model):
    """This is stored in the stack's state: a new field needs a default."""

    cluster: str
    name: str
    role: Role
    pool: str | None = None
    address: str
    arch: Arch
    os: str | None = None
    gpus: tuple[Gpus, ...] = ()
    driver: DriverSource | None = None
    version: str
    endpoint: str
    founder: bool = False
    peers: dict[str, str] = {}
    config: Passthrough
    chart_values: dict[str, Passthrough] = {}
    labels: dict[str, str]
    taints: tuple[Taint, ...] = ()
    ssh: HostSsh
    artifacts: Mirror = RKE2_RELEASES
    join_timeout: str
    rollout: Rollout = Rollout()
    # The user's `revision` of the host and its pool.
    repairs: int = 0
    # These two are the ledger's. A new revision allows one restart; a new life begins each time that a host has left.
    revision: int = 0
    life: int = 0
    # Held servers, or held nodes of its pool: a roll goes on although they may be down.
    held_fellows: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        return f"rke2-{self.role}"

    @property
    def data_dir(self) -> str:
        return str(self.config.get("data-dir", "/var/lib/rancher/rke2"))


def first_server(site: Site) -> str:
    """The others join through the endpoint, so if that is a server's address, that server must start first."""
    endpoint = site.rke2.endpoint.address if site.rke2 and site.rke2.endpoint else None
    return min(site.servers, key=lambda name: (site.hosts[name].address != endpoint, name))


def wanted_nodes(
    site: Site, pool_of: Mapping[str, str], members: Mapping[str, WantedNode], conflicts: list[Finding]
) -> dict[str, WantedNode]:
    """The servers in joining order, then the workers."""
    rke2 = site.rke2
    if rke2 is None or not site.servers or not site.hosts.keys() >= set(site.servers):
        return {}
    live = [member for member in members.values() if member.role == "server" and member.cluster == site.name]
    # Once there is a cluster, nobody founds one again, even if its founder has gone.
    founder = next((member.name for member in live if member.founder), None) if live else first_server(site)
    servers = {name: site.hosts[name].address for name in sorted(site.servers, key=lambda s: (s != founder, s))}
    charts = chart_values(rke2, conflicts)
    nodes = {}
    for name in (*servers, *sorted(pool_of.keys() - servers.keys())):
        host, pool_name = site.hosts[name], pool_of.get(name)
        pool = site.node_pools[pool_name] if pool_name else None
        labels = host.labels | {KIND_LABEL: host.kind} | (pool_labels(pool_name, pool) if pool_name and pool else {})
        nodes[name] = WantedNode(
            cluster=site.name,
            name=name,
            role="server" if name in servers else "agent",
            pool=pool_name,
            address=host.address,
            arch=host.architecture,
            os=host.os,
            gpus=host.gpus,
            driver=pool.gpu.driver.source if pool and pool.gpu else None,
            version=rke2.version,
            endpoint=endpoint_address(site, rke2),
            founder=name == founder,
            peers={peer: address for peer, address in servers.items() if peer != name} if name in servers else {},
            config=node_config(site, rke2, name, pool_name, name == founder, conflicts),
            chart_values=charts if name in servers else {},
            labels=labels,
            taints=tuple(sorted(pool.all_taints, key=str)) if pool else (SERVER_TAINT,),
            ssh=host.login(site.ssh),
            artifacts=site.mirrors.rke2 or RKE2_RELEASES,
            join_timeout=rke2.join_timeout,
            rollout=pool.rollout if pool else Rollout(),
            repairs=host.revision + (pool.revision if pool else 0),
        )
    return nodes
