"""What becomes of each VM in a run."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from gpuyard.site.findings import Finding, Place
from gpuyard.site.machines import Machine, MachineOverride, MachineSource

SERVER_PREFIX = "cp"
HOST_KEYS = "machine-host-key/"

# `asked` may exist in part, and never had a node. `vanished` had booted, and a refresh found its VM deleted.
# `released` has had its node removed, but the run that was to delete it did not finish.
Stage = Literal["asked", "booted", "vanished", "released", "gone"]


@dataclass(frozen=True)
class Built:
    """A machine as the state knows it."""

    machine: Machine
    stage: Stage
    # Its node has left, so it is never one again: it may be dead, half deleted, or full of what that node held.
    spent: bool = False


@dataclass(frozen=True)
class Group:
    """The servers' machines, or those of one pool."""

    pool: str | None
    source: MachineSource
    absent: bool = False

    @property
    def place(self) -> Place:
        return place_of(self.pool)

    @property
    def prefix(self) -> str:
        return self.source.name_prefix or self.pool or SERVER_PREFIX

    @property
    def slots(self) -> dict[str, str]:
        """The address of each machine that there can be, in order."""
        return {f"{self.prefix}-{number}": each for number, each in enumerate(self.source.all_addresses, 1)}

    def override(self, name: str) -> MachineOverride:
        return self.source.nodes.get(name) or _PLAIN


_PLAIN = MachineOverride.model_construct()


def place_of(pool: str | None) -> Place:
    return ("nodePools", pool, "machines") if pool else ("controlPlane", "machines")


@dataclass
class MachinePlan:
    # Their VMs exist after the run.
    kept: dict[str, Machine] = field(default_factory=dict)
    # Those of them that may have a node, and so never change.
    settled: set[str] = field(default_factory=set)
    # Their VMs are deleted in this run, once their nodes have left.
    released: dict[str, Machine] = field(default_factory=dict)
    # Those of them that go only because new ones take their place, and what differs.
    outdated: dict[str, str] = field(default_factory=dict)
    gone: dict[str, Machine] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    # The group of each host that is a machine.
    pool_of: dict[str, str | None] = field(default_factory=dict)
    # Those whose `hosts` are all derived.
    groups: set[str | None] = field(default_factory=set)

    def as_written(self, findings: Iterable[Finding]) -> list[Finding]:
        """The checks know only hosts, which the user never wrote."""
        if not (self.pool_of or self.groups):
            return list(findings)
        moved = (replace(each, place=place) if (place := self._moved(each.place)) else each for each in findings)
        return list({str(each): each for each in moved}.values())

    def _moved(self, place: Place) -> Place | None:
        match place:
            case ("hosts", str(name), *rest) if name in self.pool_of:
                group, key = place_of(self.pool_of[name]), str(rest[0]) if rest else ""
                if key in MachineOverride.spellings():
                    return (*group, "nodes", name, *rest)
                if key in MachineSource.spellings():
                    return (*group, *rest)
                return (*group, "addresses") if key == "address" else group
            case ("nodePools", str(pool), "hosts", *_) if pool in self.groups:
                return (*place_of(pool), "replicas")
            case ("controlPlane", "hosts", *_) if None in self.groups:
                return (*place_of(None), "replicas")
        return None
