"""Networks that cover the nodes. A list of their addresses would change every node whenever one joins."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

Net = IPv4Network | IPv6Network


def networks_in(entries: Iterable[str]) -> list[Net]:
    """Names are left out."""
    networks = []
    for entry in entries:
        with suppress(ValueError):
            networks.append(ip_network(entry))
    return networks


def contains(networks: Iterable[Net], other: Net) -> bool:
    return any(other.network_address in each and other.broadcast_address in each for each in networks)


def covering(addresses: Iterable[str], known: Iterable[str]) -> list[str]:
    """For each address, the first `known` network that has it, or else its /24 or /64."""
    candidates, found = networks_in(known), set()
    for address in (ip_address(each.network_address) for each in networks_in(addresses)):
        around = ip_network((address, 24 if address.version == 4 else 64), strict=False)
        found.add(str(next((each for each in candidates if address in each), around)))
    return sorted(found)


def without_overlaps(entries: Iterable[str]) -> tuple[str, ...]:
    networks = set(networks_in(entries))
    return tuple(sorted(str(each) for each in networks if not contains(networks - {each}, each)))
