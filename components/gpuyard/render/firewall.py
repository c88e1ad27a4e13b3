"""firewalld's files for a node. As policies they hold in whichever zone its interfaces are, and close nothing."""

from collections.abc import Iterable
from ipaddress import ip_network

from gpuyard.render.networks import covering, without_overlaps
from gpuyard.site import Site
from gpuyard.site.fields import Model
from gpuyard.site.ports import Opening, ingress_openings, openings
from gpuyard.site.rke2 import Role

RULE_FILES = ("/etc/firewalld/policies/gpuyard-in.xml", "/etc/firewalld/policies/gpuyard-pods.xml")
# A set's entries change without a reload, which can drop the CNI's rules. So a new network restarts no node.
SET_FILES = {source: f"/etc/firewalld/ipsets/gpuyard-{source}.xml" for source in ("nodes", "servers")}


class Firewall(Model):
    openings: tuple[Opening, ...]
    # The pods' and the services' ranges.
    inner: tuple[str, ...]
    # By an opening's source.
    sets: dict[str, tuple[str, ...]]

    @property
    def family(self) -> str:
        return f"ipv{ip_network(self.inner[0]).version}"


def firewall_of(site: Site, role: Role, pool: str | None) -> Firewall:
    rke2 = site.rke2
    assert rke2  # or there is no node
    provided = [provider.network.cidr for provider in site.machine_providers.values()]
    known = sorted([*site.hardening.node_networks, *provided])
    endpoint = [rke2.endpoint.address] if rke2.endpoint else []
    servers = [site.hosts[name] for name in site.named_servers]
    sets = {
        "nodes": [*known, *covering([*endpoint, *(host.address for host in site.hosts.values())], known)],
        # One that is to leave is a member of etcd until it has.
        "servers": covering((host.address for host in servers if host.state != "lost"), provided),
    }
    version = ip_network(rke2.pod_cidr).version
    # The host's own rules let our SSH in, and may keep others' out.
    opened = [each for each in openings(role, site.cni) if each.purpose != "ssh"]
    return Firewall(
        openings=(*opened, *ingress_openings(rke2.ingress, pool)),
        inner=(rke2.pod_cidr, rke2.service_cidr),
        sets={
            source: _entries(each for each in networks if ip_network(each).version == version)
            for source, networks in sets.items()
            if source == "nodes" or role == "server"
        },
    )


def _entries(networks: Iterable[str]) -> tuple[str, ...]:
    """firewalld passes over an entry that ends in /0, and the set would be empty."""
    whole = map(ip_network, without_overlaps(networks))
    return tuple(str(part) for each in whole for part in ([each] if each.prefixlen else each.subnets()))


def rule_files(firewall: Firewall) -> dict[str, str]:
    family = firewall.family
    inner = [_accept(family, f'<source address="{network}"/>') for network in firewall.inner]
    ports = [_opening(each, family) for each in firewall.openings]
    # With Calico's or Cilium's native routing, a node sends to another's pods from its own address.
    routed = _accept(family, f'<source ipset="gpuyard-nodes"/><destination address="{firewall.inner[0]}"/>')
    return dict(zip(RULE_FILES, (_policy("HOST", [*inner, *ports]), _policy("ANY", [*inner, routed])), strict=True))


def set_files(firewall: Firewall) -> dict[str, str]:
    option = f'<option name="family" value="{"inet" if firewall.family == "ipv4" else "inet6"}"/>'
    return {
        SET_FILES[source]: _element("ipset", 'type="hash:net"', [option, *(f"<entry>{n}</entry>" for n in networks)])
        for source, networks in firewall.sets.items()
    }


def _opening(opening: Opening, family: str) -> str:
    ports = f"{opening.first}-{opening.last}" if opening.last > opening.first else opening.first
    if opening.protocol == "icmp":
        what = f'<protocol value="{"icmp" if family == "ipv4" else "ipv6-icmp"}"/>'
    else:
        what = f'<port port="{ports}" protocol="{opening.protocol}"/>'
    return what if opening.source == "clients" else _accept(family, f'<source ipset="gpuyard-{opening.source}"/>{what}')


def _accept(family: str, matches: str) -> str:
    return f'<rule family="{family}">{matches}<accept/></rule>'


def _policy(towards: str, rules: Iterable[str]) -> str:
    zones = ['<ingress-zone name="ANY"/>', f'<egress-zone name="{towards}"/>']
    return _element("policy", 'priority="-100" target="CONTINUE"', [*zones, *rules])


def _element(name: str, attributes: str, children: Iterable[str]) -> str:
    return "".join([f"<{name} {attributes}>\n", *(f"  {child}\n" for child in children), f"</{name}>\n"])
