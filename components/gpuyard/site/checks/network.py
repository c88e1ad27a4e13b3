"""Checks of addresses and ranges."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network

from gpuyard.site.findings import Finding
from gpuyard.site.model import Site
from gpuyard.site.rke2 import Endpoint, Rke2


def addresses(site: Site) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    logins: dict[object, str] = {}
    for name, host in site.hosts.items():
        if host.state == "lost":
            continue  # its replacement may take its address
        login = host.login(site.ssh)
        if (other := owners.setdefault(host.address, name)) != name:
            remedy = "Give each host its own"
            yield Finding(("hosts", name, "address"), f"{other} has the same address", remedy, host.address)
        elif (other := logins.setdefault((login.address, login.port or 22, login.jump_hosts), name)) != name:
            remedy = "Give each host its own SSH address or port"
            yield Finding(("hosts", name, "ssh", "address"), f"SSH reaches {other} there too", remedy, login.address)
    if site.rke2 and site.rke2.endpoint:
        yield from _endpoint(site, site.rke2.endpoint)


def _endpoint(site: Site, endpoint: Endpoint) -> Iterator[Finding]:
    place, address = ("rke2", "endpoint", "address"), endpoint.address
    owners = [name for name, host in site.hosts.items() if host.address == address]
    staying = [name for name in owners if site.hosts[name].state == "present"]
    if endpoint.vip:
        if taken := [name for name in owners if site.hosts[name].state != "lost"]:
            remedy = "Use a free address on the servers' network"
            yield Finding(place, f"a virtual IP moves between servers, and this is {taken[0]}'s own", remedy, address)
        if not re.fullmatch(r"[\d.]+|.*:.*", address):
            yield Finding(place, "a virtual IP is an IP address", "Put the name under aliases", address)
    elif owners and not staying:
        reason = f"every node reaches the cluster through {owners[0]}, which leaves"
        yield Finding(place, reason, "Move the endpoint to another server, a balancer or a virtual IP", address)
    elif staying and (site.servers or site.existing_cluster) and not set(staying) & set(site.servers):
        reason = f"it belongs to {staying[0]}, which is not a server"
        yield Finding(place, reason, "Use your balancer or a server's address", address)


def ranges(site: Site, nodes: int) -> Iterator[Finding]:
    if site.rke2 is None or site.existing_cluster:
        return
    pods, services = ip_network(site.rke2.pod_cidr), ip_network(site.rke2.service_cidr)
    if pods.version != services.version:
        yield Finding(("rke2", "serviceCidr"), f"podCidr is IPv{pods.version}", "Use one IP version", str(services))
    elif pods.overlaps(services):
        yield Finding(("rke2", "serviceCidr"), f"it overlaps podCidr, {pods}", "Choose separate ranges", str(services))

    yield from _room(site.rke2, nodes)

    taken = {name: ip_address(host.address) for name, host in site.hosts.items()}
    for name, address in taken.items():
        if address.version != pods.version:
            remedy = "Use one IP version for hosts, podCidr and serviceCidr"
            yield Finding(("hosts", name, "address"), f"podCidr is IPv{pods.version}", remedy, str(address))
    if site.rke2.endpoint:
        with suppress(ValueError):  # a DNS name is in no range
            taken["the endpoint"] = ip_address(site.rke2.endpoint.address)
    for key, network in (("podCidr", pods), ("serviceCidr", services)):
        if inside := [f"{name} ({address})" for name, address in taken.items() if address in network]:
            reason = f"the range contains {inside[0]}" + (f" and {len(inside) - 1} more" if inside[1:] else "")
            yield Finding(("rke2", key), reason, f"Set {key} to a range that your network does not use", str(network))


def _room(rke2: Rke2, nodes: int) -> Iterator[Finding]:
    pods = ip_network(rke2.pod_cidr)
    own_size = "node-cidr-mask-size" in str(rke2.config.get("kube-controller-manager-arg"))
    if pods.version == 4 and not own_size and (fit := pods.num_addresses // 256) < nodes:
        reason = f"each node takes a /24 of it, so {fit} of the {nodes} nodes fit"
        yield Finding(("rke2", "podCidr"), reason, "Use a larger range, such as a /16", rke2.pod_cidr)
    with suppress(ValueError):
        if ip_address(dns := str(rke2.config.get("cluster-dns"))) not in ip_network(rke2.service_cidr):
            remedy = "Remove it: RKE2 takes the range's tenth address"
            yield Finding(
                ("rke2", "config", "cluster-dns"), f"it is outside serviceCidr, {rke2.service_cidr}", remedy, dns
            )
