"""Checks of machine providers, and of the groups that use them."""

from collections.abc import Iterator
from ipaddress import ip_address, ip_network

from gpuyard.site.checks.platforms import platform_faults
from gpuyard.site.fields import gibibytes
from gpuyard.site.findings import Finding, some_of, suggest
from gpuyard.site.machine_plan import Group
from gpuyard.site.machines import MachineProvider, Size
from gpuyard.site.model import Site

_LONGEST_NAME = 63


def providers(site: Site) -> Iterator[Finding]:
    for name, provider in site.machine_providers.items():
        place, network = ("machineProviders", name), provider.network
        if ip_address(network.gateway) not in ip_network(network.cidr):
            reason = f"it is outside {network.cidr}"
            yield Finding((*place, "network", "gateway"), reason, "Use that network's router", network.gateway)
        for key, login in provider.libvirt.hypervisors.items() if provider.libvirt else ():
            if login.address is None:
                at = (*place, "libvirt", "hypervisors", key, "address")
                yield Finding(at, "it is required", "Add the hypervisor's address or name")


def groups(site: Site) -> Iterator[Finding]:
    for group in site.machine_groups:
        source = group.source
        if (provider := site.machine_providers.get(source.provider)) is None:
            remedy = suggest(source.provider, site.machine_providers, "Add it under machineProviders")
            yield Finding((*group.place, "provider"), "no such provider", remedy, source.provider)
            continue
        yield from _on_its_network(group, provider)
        yield from _beside_the_endpoint(site, provider) if group.pool is None and source.replicas else ()
        yield from _on_libvirt(group) if provider.libvirt else platform_faults(provider, source, group.place)
        if not (provider.authorized_keys or source.ssh.key_file or site.ssh.key_file):
            remedy = "List the public keys of all who run `pulumi up`, or set ssh.keyFile"
            at = ("machineProviders", source.provider, "authorizedKeys")
            yield Finding(at, "nobody could log in to its machines", remedy)
        for key in sorted(source.ssh.model_fields_set & {"password", "sudo_password"}):
            reason = "a machine's user has a key, and no password"
            yield Finding(
                (*group.place, "ssh", "password" if key == "password" else "sudoPassword"), reason, "Remove it"
            )
        if (
            group.pool is None
            and isinstance(size := source.size, Size)
            and (size.cpu < 2 or gibibytes(size.memory) < 4)
        ):
            reason = "RKE2 asks for 2 CPUs and 4Gi of memory"
            yield Finding((*group.place, "size"), reason, "Give the servers that much", severity="warning")


def names_and_addresses(site: Site) -> Iterator[Finding]:
    """Of every machine that a group could get, since it may need any of them for a replacement."""
    owners = {host.address: f"the host {name}" for name, host in site.hosts.items() if host.state != "lost"}
    for provider in site.machine_providers.values():
        hypervisors = provider.libvirt.hypervisors if provider.libvirt else {}
        owners |= dict.fromkeys(set(provider.network.dns) - {provider.network.gateway}, "a name server")
        owners |= {str(login.address): f"the hypervisor {name}" for name, login in hypervisors.items()}
    prefixes: dict[str, Group] = {}
    endpoint = site.rke2.endpoint if site.rke2 else None
    for group in site.machine_groups:
        slots, at = group.slots, (*group.place, "namePrefix")
        if prefixes.setdefault(group.prefix, group) is not group:
            yield Finding(at, "two groups have this prefix", "Give each its own", group.prefix)
        elif twins := [name for name in slots if name in site.hosts]:
            yield Finding(at, f"{some_of(twins)} is under hosts too", "Give the machines another prefix", group.prefix)
        elif len(f"{site.name}-{list(slots)[-1]}") > _LONGEST_NAME:
            reason = f"with the site's name, its VMs' names would have over {_LONGEST_NAME} characters"
            yield Finding(at, reason, "Give a shorter prefix", group.prefix)
        for name in (name for name in group.source.nodes if name not in slots):
            remedy = suggest(name, slots, f"Use one of {next(iter(slots))} to {list(slots)[-1]}")
            yield Finding((*group.place, "nodes", name), "no such machine", remedy)
        clashes = []
        for name, address in slots.items():
            if endpoint and address == endpoint.address and (endpoint.vip or group.pool):
                clashes.append(f"{address} is the endpoint")
            elif (owner := owners.setdefault(address, name)) != name:
                clashes.append(f"{address} is for {owner}")
        if clashes:
            remedy = "Give the group addresses of its own; a list of ranges can leave gaps"
            yield Finding((*group.place, "addresses"), some_of(clashes, 3), remedy)


def _on_its_network(group: Group, provider: MachineProvider) -> Iterator[Finding]:
    network, at = ip_network(provider.network.cidr), (*group.place, "addresses")
    reserved = {provider.network.gateway, str(network.network_address), str(network.broadcast_address)}
    addresses = group.source.all_addresses
    if outside := [each for each in addresses if ip_address(each) not in network]:
        yield Finding(at, f"{some_of(outside, 2)} is outside its provider's network, {network}", "Keep within that")
    if special := [each for each in addresses if each in reserved]:
        yield Finding(at, f"{some_of(special)} is the gateway, or an end of the network", "Leave that out")


def _beside_the_endpoint(site: Site, provider: MachineProvider) -> Iterator[Finding]:
    endpoint, cidr = site.rke2.endpoint if site.rke2 else None, provider.network.cidr
    if endpoint and endpoint.vip and not _may_hold(cidr, endpoint.address):
        reason = f"the servers' machines are on {cidr}, where nobody looks for this address once one of them holds it"
        remedy = "Use an address of that network, or a balancer in place of vip"
        yield Finding(("rke2", "endpoint", "address"), reason, remedy, endpoint.address, "warning")


def _may_hold(cidr: str, address: str) -> bool:
    try:
        return ip_address(address) in ip_network(cidr)
    except ValueError:  # a name, which is refused elsewhere
        return True


def _on_libvirt(group: Group) -> Iterator[Finding]:
    source = group.source
    if isinstance(source.size, str):
        yield Finding((*group.place, "size"), "libvirt has no flavours", "Write {cpu, memory, disk}", source.size)
    for key in (key for key in ("gpus", "options") if getattr(source, key)):
        remedy = "Remove it; a VM that you define yourself can join as a host"
        yield Finding(
            (*group.place, key), "gpuyard gives a libvirt machine one disk, one interface and no more", remedy
        )
