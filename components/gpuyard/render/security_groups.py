"""The table of ports as a cloud's security groups: one for all of a provider's machines, and one for each group."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import collapse_addresses, ip_network
from typing import Any

from gpuyard.site import Site
from gpuyard.site.platforms import OpenStack
from gpuyard.site.ports import Opening, ingress_openings, openings

NODES = "nodes"


@dataclass(frozen=True)
class Rule:
    opening: Opening
    ip_version: int
    # It admits either the members of a security group, or a network.
    members_of: str | None = None
    network: str | None = None

    @property
    def name(self) -> str:
        """All that makes it a duplicate for the cloud."""
        first, last = self.opening.first, self.opening.last
        return f"{self.opening.protocol}{self.ip_version}-{first}-{last}-from-{self.members_of or self.network}"


def security_group_of(pool: str | None) -> str:
    return f"pool-{pool}" if pool else "servers"


def security_groups(site: Site, provider: str, cloud: OpenStack) -> dict[str, list[Rule]]:
    """A machine that is leaving still needs its rules."""
    ours = {
        name: each for name, each in (site.machines.kept | site.machines.released).items() if each.provider == provider
    }
    if not ours:
        return {}
    common = [each for each in openings("agent", site.cni) if each.purpose != "ssh"]
    wanted, ingress = {NODES: common}, site.rke2.ingress if site.rke2 else None
    for name, machine in sorted(ours.items()):
        port = site.hosts[name].login(site.ssh).port if name in site.hosts else None
        own = [each for each in openings("agent" if machine.pool else "server", site.cni, port) if each not in common]
        wanted.setdefault(security_group_of(machine.pool), []).extend([*own, *ingress_openings(ingress, machine.pool)])

    others = {name: host.address for name, host in site.hosts.items() if name not in ours and host.state != "lost"}
    outside = {
        "servers": [others[name] for name in site.named_servers if name in others],
        "nodes": [*others.values(), *cloud.node_networks],
    }
    outside["clients"] = [*outside["nodes"], *cloud.client_networks]

    def rules(opening: Opening, version: int) -> Iterator[Rule]:
        if opening.source == "clients" and not cloud.client_networks:
            yield Rule(opening, version, network="0.0.0.0/0" if version == 4 else "::/0")
            return
        yield Rule(opening, version, members_of=security_group_of(None) if opening.source == "servers" else NODES)
        yield from (Rule(opening, version, network=each) for each in _fewest(outside[opening.source], version))

    versions = sorted({ip_network(each.address).version for each in ours.values()})
    return {
        group: list(
            {rule.name: rule for each in listed for version in versions for rule in rules(each, version)}.values()
        )
        for group, listed in wanted.items()
    }


def _fewest(addresses: Iterable[str], version: int) -> list[str]:
    networks: list[Any] = [network for network in map(ip_network, addresses) if network.version == version]
    return list(map(str, collapse_addresses(networks)))
