"""Makes a site's machines into hosts, so that all that is built on hosts holds for them too."""

from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address, ip_network
from typing import Any

from gpuyard.site.fields import SecretRef
from gpuyard.site.findings import Finding
from gpuyard.site.hosts import Host, HostSsh, NodeState
from gpuyard.site.machine_plan import HOST_KEYS, Built, Group, MachinePlan, place_of
from gpuyard.site.machine_selection import MachineSelection, is_reachable
from gpuyard.site.machines import Machine
from gpuyard.site.model import ServerHosts, Site
from gpuyard.site.pools import MachineHosts


def with_machines(site: Site, built: Mapping[str, Built] | None = None, members: Collection[str] = ()) -> Site:
    """Its `machines` say what becomes of each VM."""
    site, built = site.as_written, built or {}
    groups = {group.pool: group for group in site.machine_groups}
    if not (groups or built):
        return site
    selection = MachineSelection(site, built, members)
    plan, hosts = selection.plan, dict[str, Host]()
    for pool, names in selection.chosen.items():
        for name in names:
            hosts[name] = _host(groups[pool], name, plan.kept.get(name), "present")
            plan.pool_of[name] = pool
    for name, each in built.items():
        had_a_node = each.stage in ("booted", "vanished") or name in members
        if had_a_node and name not in hosts and name not in selection.orphans:
            group = groups.get(each.machine.pool)
            hosts[name] = _host(group, name, each.machine, _state_of_leaver(site, group, each, members, plan))
            plan.pool_of[name] = each.machine.pool
    plan.findings += [*_refusals(site, groups, built, members, hosts, plan), *_left_behind(site, built, plan)]

    pools, control_plane = dict(site.node_pools), site.control_plane
    for pool, names in selection.chosen.items():
        if pool and not pools[pool].hosts:
            source = MachineHosts(names=tuple(names), replicas=groups[pool].source.replicas)
            pools[pool] = pools[pool].model_copy(update={"hosts": source})
            plan.groups.add(pool)
    if control_plane and None in groups:
        servers = [name for name, pool in plan.pool_of.items() if pool is None]
        plan.groups |= set() if control_plane.hosts else {None}
        named = ServerHosts.model_construct(names=(*site.named_servers, *servers))
        control_plane = control_plane.model_copy(update={"hosts": named})
    return site.expanded(plan, hosts=hosts | site.hosts, node_pools=pools, control_plane=control_plane)


def _state_of_leaver(
    site: Site, group: Group | None, built: Built, members: Collection[str], plan: MachinePlan
) -> NodeState:
    name = built.machine.name
    if group and group.override(name).state != "present":
        return group.override(name).state
    if built.stage == "vanished" and name not in members:
        return "lost"
    # Like a host that its pool lets go, which is refused unless `replicas` has been lowered.
    by_its_pool = built.machine.pool in site.node_pools and name in members and name not in plan.outdated
    return "present" if by_its_pool else "absent"


def _host(group: Group | None, name: str, machine: Machine | None, state: NodeState) -> Host:
    """Without a `machine` its provider is unknown, which is refused elsewhere."""
    own = group.source.ssh if group else HostSsh()
    login = HostSsh(**{"port": 22} | {key: getattr(own, key) for key in own.model_fields_set}).model_copy(
        update={"host_key": SecretRef(secret=HOST_KEYS + name), "password": None, "sudo_password": None}
        | ({"user": machine.user} if machine else {})
    )
    given: dict[str, Any] = {}
    if group:
        given = dict(group.override(name)) | {"os": group.source.os, "gpus": group.source.gpus}
    address = machine.address if machine else group.slots[name] if group else ""
    given |= {"address": address, "kind": "vm", "arch": machine and machine.arch, "ssh": login, "state": state}
    return Host.model_construct(None, **given)


def _refusals(
    site: Site,
    groups: Mapping[str | None, Group],
    built: Mapping[str, Built],
    members: Collection[str],
    hosts: Mapping[str, Host],
    plan: MachinePlan,
) -> Iterator[Finding]:
    slots = {pool: group.slots for pool, group in groups.items()}
    for name, machine in (plan.kept | plan.released).items():
        if name not in built or built[name].stage in ("asked", "gone"):
            continue
        if built[name].machine.provider in site.machine_providers.keys() - {machine.provider}:
            continue  # its group refuses that
        provider, at = site.machine_providers.get(machine.provider), ("machineProviders", machine.provider)
        alive = name in members and name in hosts and hosts[name].state != "lost"
        if provider is None:
            yield Finding(at, "it still has machines", "Put it back until they have been deleted")
        elif provider.home != built[name].machine.home:
            remedy = "Put it back. To move, add a second provider, and name that in the groups"
            yield Finding(at, f"its machines are on {built[name].machine.home}", remedy)
        elif alive and not is_reachable(machine, provider):
            remedy = "Put it back; if it is dead, give its machines state: lost"
            yield Finding((*at, "libvirt", "hypervisors", str(machine.hypervisor)), "it has live machines", remedy)
        if alive and built[name].stage == "vanished":
            reason = "its VM has been deleted behind this stack's back"
            yield Finding((*place_of(machine.pool), "nodes", name), reason, "Give it state: lost, to get a successor")
        if (
            alive
            and (group := groups.get(machine.pool))
            and not _has_its_place(site, group, slots[group.pool], machine)
        ):
            reason = f"the live machine {name} has the address {machine.address}, and would lose its place"
            remedy = "Put addresses and namePrefix back; new addresses go at the end, as a second range if need be"
            yield Finding(place_of(machine.pool), reason, remedy)


def _has_its_place(site: Site, group: Group, slots: Mapping[str, str], machine: Machine) -> bool:
    """A group that moves to another network cannot go on listing the old addresses."""
    provider = site.machine_providers.get(group.source.provider)
    moves = provider is not None and ip_address(machine.address) not in ip_network(provider.network.cidr)
    return machine.name in slots and (moves or slots[machine.name] == machine.address)


def _left_behind(site: Site, built: Mapping[str, Built], plan: MachinePlan) -> Iterator[Finding]:
    """A domain is deleted through its hypervisor's login, which is in the site."""
    for name, machine in sorted((plan.kept | plan.released).items()):
        if name in plan.settled or name not in built or built[name].stage in ("released", "gone"):
            continue
        before = built[name].machine
        provider = site.machine_providers.get(before.provider) or site.machine_providers.get(machine.provider)
        if before.hypervisor and not (provider and provider.libvirt and is_reachable(before, provider)):
            reason = f"{before.hypervisor} is no longer in the site, so the VM {before.vm_name} would stay on it"
            remedy = f"Delete it there, or keep that off: another machine may get {before.address}"
            yield Finding(("machineProviders", before.provider), reason, remedy, severity="warning")
