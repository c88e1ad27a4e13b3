"""Which machines a group has: it keeps those that there are, fills up in order, and lets the last go first."""

from collections import Counter
from collections.abc import Collection, Mapping

from gpuyard.site.findings import Finding, some_of
from gpuyard.site.gpus import implied_arch
from gpuyard.site.machine_plan import Built, Group, MachinePlan, place_of
from gpuyard.site.machines import Blueprint, Machine, MachineProvider
from gpuyard.site.model import Site

_DEFAULT_USER = "gpuyard"
_STEPS = (
    "Replace them one at a time: give one state: absent under nodes and run, which makes its successor first; "
    "then the next"
)


class MachineSelection:
    def __init__(self, site: Site, built: Mapping[str, Built], members: Collection[str]) -> None:
        self._site, self._built, self._members = site, built, members
        self.plan = MachinePlan()
        # For each group, those that are to be nodes.
        self.chosen: dict[str | None, list[str]] = {}
        # Live nodes whose group has disappeared. They are in no catalogue, so the change is refused.
        self.orphans: set[str] = set()
        self._existing = {name: each.machine for name, each in built.items() if each.stage not in ("released", "gone")}
        self._taken = {each.machine.address: name for name, each in built.items() if each.stage != "gone"}
        groups = {group.pool: group for group in site.machine_groups}
        for group in groups.values():
            self._choose(group)
        for name, each in built.items():
            if name not in self.plan.kept:
                self._let_go(name, each, groups.get(each.machine.pool))

    def _choose(self, group: Group) -> None:
        slots, wanted = group.slots, 0 if group.absent else group.source.replicas
        provider = self._site.machine_providers.get(group.source.provider)
        present = [name for name in slots if group.override(name).state == "present"]
        ours = [name for name in present if name in self._existing and self._existing[name].pool == group.pool]
        usable = [name for name in ours if self._is_usable(group, name, slots[name])]
        differing = self._differing(group, provider, usable)
        # Until some node has joined, a machine is made again in place.
        remade = set() if self._members else set(differing)
        differing = {name: keys for name, keys in differing.items() if name not in remade}
        if moved := sorted(name for name in remade if self._is_elsewhere(group, name)):
            reason = f"{some_of(moved)} booted on {self._existing[moved[0]].provider}, and would be left there"
            remedy = "Put it back; or give them state: absent under nodes, for successors"
            self.plan.findings.append(Finding((*group.place, "provider"), reason, remedy, group.source.provider))
        rolled = {name: keys for name, keys in differing.items() if _rolls(group) or name not in self._members}
        # A node goes before a machine that is none yet.
        staying = sorted((name for name in usable if name not in rolled), key=lambda name: name not in self._members)
        free = [name for name in present if self._is_free(name, slots[name]) and not group.override(name).hold]
        chosen = self.chosen[group.pool] = [*staying, *free][:wanted]
        if wanted:
            self.plan.outdated |= {name: ", ".join(keys) for name, keys in rolled.items()}
        if len(chosen) < wanted:
            self.plan.findings.append(_shortage(group, wanted - len(chosen), sorted(rolled), len(slots)))
        self._judge_outdated(group, chosen, differing)
        for name in chosen:
            if name in self._members and name not in self._existing and name not in self._site.hosts:
                reason = f"the live node {name} is no VM of this group"
                remedy = "Put it back under hosts, and give the machines another namePrefix"
                self.plan.findings.append(Finding(group.place, reason, remedy))
            if self._is_settled(name) and name not in remade:
                self._keep(self._existing[name])
            elif provider:
                self.plan.kept[name] = self._new(group, provider, name, slots[name])

    def _is_settled(self, name: str) -> bool:
        return name in self._existing and (name in self._members or self._built[name].stage == "booted")

    def _is_usable(self, group: Group, name: str, address: str) -> bool:
        if name in self._members:
            return True
        if self._built[name].spent or (self._is_elsewhere(group, name) and not self._is_settled(name)):
            return False
        return self._existing[name].address == address or not (self._is_settled(name) or address in self._taken)

    def _is_elsewhere(self, group: Group, name: str) -> bool:
        """Made again on its group's provider, it would leave a VM behind that has the same address and host key."""
        provider = self._existing[name].provider
        return provider != group.source.provider and provider in self._site.machine_providers

    def _is_free(self, name: str, address: str) -> bool:
        return address not in self._taken and (name not in self._built or self._built[name].stage == "gone")

    def _differing(self, group: Group, provider: MachineProvider | None, names: list[str]) -> dict[str, list[str]]:
        if provider is None:
            return {}
        blueprint = _blueprint(group, provider)
        judged = (name for name in names if self._is_settled(name) and not group.override(name).hold)
        return {name: keys for name in judged if (keys := blueprint.differences(self._existing[name]))}

    def _judge_outdated(self, group: Group, chosen: list[str], differing: Mapping[str, list[str]]) -> None:
        if old := [name for name in chosen if name in differing]:
            begun = any(name not in differing and not group.override(name).hold for name in chosen)
            keys = " and ".join(sorted({key for name in old for key in differing[name]}))
            what = "machines with GPUs" if group.pool else "servers"
            reason = f"{some_of(old)} would need a new VM for another {keys}, and {what} are not replaced unasked"
            self.plan.findings.append(Finding(group.place, reason, _STEPS, severity="warning" if begun else "error"))

    def _keep(self, machine: Machine) -> None:
        self.plan.kept[machine.name] = machine
        self.plan.settled.add(machine.name)

    def _new(self, group: Group, provider: MachineProvider, name: str, address: str) -> Machine:
        before = self._built.get(name)
        return Machine(
            **dict(_blueprint(group, provider)),
            cluster=self._site.name,
            name=name,
            pool=group.pool,
            address=address,
            user=group.source.ssh.user or self._site.ssh.user or _DEFAULT_USER,
            home=provider.home,
            hypervisor=self._hypervisor(group, provider, name),
            generation=before.machine.generation + (before.stage == "gone") if before else 0,
        )

    def _hypervisor(self, group: Group, provider: MachineProvider, name: str) -> str | None:
        if provider.libvirt is None:
            return None
        if name in self._existing and self._existing[name].hypervisor in provider.libvirt.hypervisors:
            return self._existing[name].hypervisor
        others = [each for each in self.plan.kept.values() if each.provider == group.source.provider]
        fellows = Counter(each.hypervisor for each in others if each.pool == group.pool)
        load = Counter(each.hypervisor for each in others)
        return min(sorted(provider.libvirt.hypervisors), key=lambda each: (fellows[each], load[each]))

    def _let_go(self, name: str, built: Built, group: Group | None) -> None:
        machine, pool = built.machine, self._site.node_pools.get(built.machine.pool or "")
        provider = self._site.machine_providers.get(machine.provider)
        lost = group is not None and group.override(name).state == "lost"
        if built.stage == "gone":
            if group and name in group.slots:
                self.plan.gone[name] = machine
        elif name in self._members and group is None and not (pool and pool.state == "absent"):
            self.orphans.add(name)
            self._keep(machine)
            reason = f"{name} is a live machine of this group"
            remedy = "Put it back with replicas: 0, or its pool with state: absent, until its machines have left"
            self.plan.findings.append(Finding(place_of(machine.pool), reason, remedy))
        elif lost and built.stage == "booted" and provider and is_reachable(machine, provider):
            self._keep(machine)
        else:
            self.plan.released[name] = machine


def is_reachable(machine: Machine, provider: MachineProvider) -> bool:
    return provider.libvirt is None or machine.hypervisor in provider.libvirt.hypervisors


def _rolls(group: Group) -> bool:
    """A successor's GPUs come up only after the old node would have left, and a balancer knows only the old servers."""
    return group.pool is not None and not group.source.gpus


def _blueprint(group: Group, provider: MachineProvider) -> Blueprint:
    source = group.source
    return Blueprint(
        provider=source.provider,
        image=source.image,
        size=source.size,
        arch=source.arch or implied_arch(source.gpus) or "amd64",
        network=provider.network,
        options=source.options,
    )


def _shortage(group: Group, short: int, replaced: list[str], slots: int) -> Finding:
    if replaced:
        reason = f"{some_of(replaced)} must be replaced, and a successor joins before the old machine leaves"
        remedy = f"Add {short} more at the end; or give some of them hold: true under nodes, for a later run"
    else:
        reason = f"{group.source.replicas} machines are wanted, and {group.source.replicas - short} of {slots} can be"
        remedy = f"Add {short} more at the end, or lower replicas. An address is free once its VM has been deleted"
    return Finding((*group.place, "addresses"), reason, remedy)
