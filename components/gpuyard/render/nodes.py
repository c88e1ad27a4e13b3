"""The wanted state of each node: all that the node runner knows of the site."""

from collections.abc import Mapping
from functools import cache, partial

from gpuyard.render.hardening import HostHardening, host_hardening
from gpuyard.render.host_setup import HostSetup, host_setup
from gpuyard.render.private_network import PrivateNetwork, private_network, reaching
from gpuyard.render.rke2_config import chart_values, endpoint_address, node_config
from gpuyard.render.scheduling import SERVER_TAINT, pool_labels
from gpuyard.site import Gpus, HostSsh, Mirror, Rollout, Site, Taint, Vip
from gpuyard.site.drivers import DriverSource
from gpuyard.site.fields import Model, Passthrough
from gpuyard.site.findings import Finding
from gpuyard.site.gpu_catalog import Arch
from gpuyard.site.labels import KIND_LABEL
from gpuyard.site.rke2 import Role

DATA_DIR = "/var/lib/rancher/rke2"
RKE2_RELEASES = Mirror(url="https://github.com/rancher/rke2/releases/download")


class Rotations(Model):
    """How often each has been rotated."""

    certificates: int = 0
    tokens: int = 0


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
    # What a preinstalled driver must be.
    driver_version: str | None = None
    driver_signed: bool = False
    setup: HostSetup = HostSetup()
    network: PrivateNetwork = PrivateNetwork()
    hardening: HostHardening = HostHardening()
    # Applied by its GPU step, which runs again when this has changed.
    sharing: Passthrough = {}
    version: str
    endpoint: str
    # After a move, all that a server has had, oldest first. Its certificates keep them, for clients that lag behind.
    endpoints: tuple[str, ...] = ()
    vip: Vip | None = None
    # Its servers are someone else's.
    guest: bool = False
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
    # These are the ledger's. A new revision allows one restart, and a new edition none.
    revision: int = 0
    edition: int = 0
    # A new life begins each time that a host has left.
    life: int = 0
    rotations: Rotations = Rotations()
    # Held servers, or held nodes of its pool: a roll goes on although they may be down.
    held_fellows: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        return f"rke2-{self.role}"

    @property
    def allocation(self) -> str:
        return str(self.sharing.get("allocation", "devicePlugin"))

    @property
    def data_dir(self) -> str:
        return str(self.config.get("data-dir", DATA_DIR))

    @property
    def virtual_address(self) -> str:
        return self.endpoint if self.vip else ""


def first_server(site: Site) -> str:
    """The others join through the endpoint, so if that is a server's address, that server must start first."""
    endpoint = site.rke2.endpoint.address if site.rke2 and site.rke2.endpoint else None
    return min(site.servers, key=lambda name: (site.hosts[name].address != endpoint, name))


def wanted_nodes(
    site: Site, pool_of: Mapping[str, str], members: Mapping[str, WantedNode], conflicts: list[Finding]
) -> dict[str, WantedNode]:
    """The servers in joining order, then the workers."""
    rke2 = site.rke2
    guests = site.existing_cluster is not None
    if rke2 is None or not (rke2.endpoint if guests else site.servers) or not site.hosts.keys() >= set(site.servers):
        return {}
    live = [member for member in members.values() if member.role == "server" and member.cluster == site.name]
    # Once there is a cluster, nobody founds one again, even if its founder has gone.
    founder = next((member.name for member in live if member.founder), None) if live or guests else first_server(site)
    # A live server's firewall must open before a new one joins.
    new = set(site.servers) - members.keys() if site.hardening.firewall == "manage" else set()
    in_order = sorted(site.servers, key=lambda name: (name != founder, name in new, name))
    servers = {name: site.hosts[name].address for name in in_order}
    charts = chart_values(site, rke2, conflicts)
    endpoint, vip = endpoint_address(site, rke2), rke2.endpoint.vip if rke2.endpoint else None
    earlier = {member.name: member.endpoints or (member.endpoint,) for member in live}
    # A worker connects to no other worker, so one on a new network is a change to the servers alone.
    for_servers = private_network(site, [endpoint, *(host.address for host in site.hosts.values())])
    hardening = cache(partial(host_hardening, site))
    nodes = {}
    for name in (*servers, *sorted(pool_of.keys() - servers.keys())):
        host, pool_name = site.hosts[name], pool_of.get(name)
        pool = site.node_pools[pool_name] if pool_name else None
        labels = host.labels | {KIND_LABEL: host.kind} | (pool_labels(pool_name, pool) if pool_name and pool else {})
        known_as = tuple(dict.fromkeys([*earlier.get(name, ()), endpoint]))
        role: Role = "server" if name in servers else "agent"
        driver = pool.gpu.driver if pool and pool.gpu else None
        nodes[name] = WantedNode(
            cluster=site.name,
            name=name,
            role=role,
            pool=pool_name,
            address=host.address,
            arch=host.architecture,
            os=host.os,
            gpus=host.gpus,
            driver=driver.source if driver else None,
            driver_version=driver.version if driver and driver.source == "preinstalled" else None,
            driver_signed=bool(driver and driver.signed),
            setup=host_setup(host, pool, site.mirrors.nvidia_packages) if pool else HostSetup(),
            network=for_servers
            if name in servers
            else reaching(for_servers, site, [endpoint, host.address, *servers.values()]),
            hardening=hardening(role, pool_name),
            sharing=pool.gpu.sharing if pool and pool.gpu else {},
            version=rke2.version,
            endpoint=endpoint,
            endpoints=known_as if known_as[1:] else (),
            vip=vip if name in servers else None,
            guest=guests,
            founder=name == founder,
            peers={peer: address for peer, address in servers.items() if peer != name} if name in servers else {},
            config=node_config(site, rke2, name, pool_name, name == founder, known_as, conflicts),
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
