"""Checks of addresses and ranges."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network

from gpuyard.site.findings import Finding
from gpuyard.site.model import Site
from gpuyard.site.rke2 import Rke2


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
    if site.rke2 and site.rke2.endpoint and site.servers:
        address = site.rke2.endpoint.address
        leaving = [n for n, host in site.hosts.items() if host.address == address and host.state != "present"]
        if leaving:
            reason = f"every node reaches the cluster through {leaving[0]}, so that host cannot leave"
            yield Finding(("hosts", leaving[0], "state"), reason, "Keep it: moving the endpoint is not supported yet")
        elif address in owners and not any(site.hosts[s].address == address for s in site.servers if s in site.hosts):
            reason = f"it belongs to {owners[address]}, which is not a server"
            yield Finding(("rke2", "endpoint", "address"), reason, "Use your balancer or a server's address", address)


def ranges(site: Site, nodes: int) -> Iterator[Finding]:
    if site.rke2 is None:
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
