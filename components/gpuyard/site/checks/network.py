"""Checks of addresses and ranges."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address, ip_network

from gpuyard.site.checks.passthrough import rke2_configs
from gpuyard.site.findings import Finding
from gpuyard.site.model import Site
from gpuyard.site.rke2 import API_PORT, Endpoint, Rke2


def addresses(site: Site) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    logins: dict[object, str] = {}
    for name, host in site.hosts.items():
        if host.state == "lost" or name in site.machines.pool_of:
            continue  # its replacement may take its address; a machine's is checked with its group's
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
        if "service_cidr" in site.rke2.model_fields_set:
            reason, key, given = f"it overlaps podCidr, {pods}", "serviceCidr", services
        else:
            reason, key, given = f"it overlaps the default serviceCidr, {services}", "podCidr", pods
        yield Finding(("rke2", key), reason, "Choose separate ranges", str(given))

    yield from _room(site.rke2, nodes)
    yield from _overruled(site, site.rke2)

    taken = {name: ip_address(host.address) for name, host in site.hosts.items()}
    for name, address in taken.items():
        if address.version != pods.version:
            remedy = "Use one IP version for hosts, podCidr and serviceCidr"
            yield Finding(("hosts", name, "address"), f"podCidr is IPv{pods.version}", remedy, str(address))
    for name, other in _other_addresses(site, site.rke2):
        with suppress(ValueError):  # a DNS name is in no range
            taken[name] = ip_address(other)
    for key, network in (("podCidr", pods), ("serviceCidr", services)):
        if inside := [f"{name} ({address})" for name, address in taken.items() if address in network]:
            reason = f"the range contains {inside[0]}" + (f" and {len(inside) - 1} more" if inside[1:] else "")
            yield Finding(("rke2", key), reason, f"Set {key} to a range that your network does not use", str(network))


def _other_addresses(site: Site, rke2: Rke2) -> Iterator[tuple[str, str]]:
    """A node would route what it sends to these into the cluster."""
    if rke2.endpoint:
        yield "the endpoint", rke2.endpoint.address
    for name, host in site.hosts.items():
        login = host.login(site.ssh)
        if login.address and login.address != host.address:
            yield f"{name}'s SSH address", login.address
        if login.jump_hosts:
            yield f"the jump host {login.jump_hosts[-1].address}", login.jump_hosts[-1].address
        for key in ("node-external-ip", "advertise-address"):
            yield from ((f"{name}'s {key}", each) for each in _items(host.rke2.config.get(key)) if each != host.address)


def _items(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _overruled(site: Site, rke2: Rke2) -> Iterator[Finding]:
    """A component's own flag wins over what RKE2 gives it."""
    flags: dict[str, tuple[str, str | None]] = {
        "service-cluster-ip-range": ("rke2.serviceCidr", rke2.service_cidr),
        "cluster-cidr": ("rke2.podCidr", rke2.pod_cidr),
    }
    configs = rke2_configs(site)
    written = [(at, key, item) for at in configs for key, value in configs[at].items() for item in _items(value)]
    for owner, key, item in written:
        place, name = (*owner, key), key.removesuffix("+")
        flag, _, given = item.removeprefix("--").partition("=")
        address = site.hosts[str(owner[1])].address if owner[0] == "hosts" else None
        home, derived = (flags | {"node-ip": ("the host's address", address)}).get(flag, ("", ""))
        if name.endswith("-arg") and home and derived not in given.split(","):
            yield Finding(place, f"it contradicts {home}", f"Remove it, and set {home}", item)
        elif name == "kube-apiserver-arg" and flag == "secure-port" and given != str(API_PORT):
            yield Finding(place, f"nodes and clients reach the API on port {API_PORT}", "Remove it", item)
        elif name == "disable" and f"rke2-{rke2.cni}" in item.split(","):
            reason = "it contradicts rke2.cni, and no node would become Ready"
            yield Finding(place, reason, "Remove it, and set rke2.cni", item)


def _room(rke2: Rke2, nodes: int) -> Iterator[Finding]:
    pods = ip_network(rke2.pod_cidr)
    own_size = "node-cidr-mask-size" in str(rke2.config.get("kube-controller-manager-arg"))
    if pods.version == 4 and not own_size and (fit := pods.num_addresses // 256) < nodes:
        reason = f"each node takes a /24 of it, so {fit} of the {nodes} nodes fit"
        remedy = f"Use a larger range, such as a /{min(16, 24 - (nodes - 1).bit_length())}"
        yield Finding(("rke2", "podCidr"), reason, remedy, rke2.pod_cidr)
    if ip_network(rke2.service_cidr).num_addresses < 16:
        reason = "the cluster's DNS takes its tenth address, and it has none"
        yield Finding(("rke2", "serviceCidr"), reason, "Use a larger range, such as a /16", rke2.service_cidr)
    with suppress(ValueError):
        if ip_address(dns := str(rke2.config.get("cluster-dns"))) not in ip_network(rke2.service_cidr):
            remedy = "Remove it: RKE2 takes the range's tenth address"
            yield Finding(
                ("rke2", "config", "cluster-dns"), f"it is outside serviceCidr, {rke2.service_cidr}", remedy, dns
            )
