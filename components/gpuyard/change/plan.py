"""From the nodes that run and the nodes that are wanted: who restarts, who leaves, and in which order."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpuyard.change.jobs import Job, as_restored, note_restore, refuse_rotation, rotations_after
from gpuyard.change.ledger import LEAVING, Asked, Ledger
from gpuyard.change.membership import (
    departures,
    half_joined_departures,
    refuse_deleting_their_vms,
    refuse_losing_quorum,
)
from gpuyard.change.refusals import refuse_early_move, refuse_node_changes, refuse_version_changes, refuse_workers_ahead
from gpuyard.change.warnings import evictions
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, Site
from gpuyard.site.machine_plan import MachinePlan
from gpuyard.site.rke2 import release_of

Waves = list[list[str]]


@dataclass(frozen=True)
class Plan:
    """To be carried out only if `findings` holds no error. Nodes in no wave are not disturbed."""

    findings: list[Finding]
    ledger: Ledger
    nodes: dict[str, WantedNode]
    held: frozenset[str]
    leaving: dict[str, WantedNode]
    # Those that leave without their hosts.
    dead: frozenset[str]
    # In this order. New nodes join after the last server's wave, and before anyone is `absent`.
    lost: Waves
    roll: Waves
    absent: Waves
    # Those of the roll that get packages, kernel arguments or scripts, and so may be rebooted.
    prepared: frozenset[str] = frozenset()
    machines: MachinePlan = field(default_factory=MachinePlan)
    # The new machines of the pools that live workers leave. Nobody is `absent` unless all of them have joined.
    successors: frozenset[str] = frozenset()


def plan_change(
    site: Site,
    members: Mapping[str, WantedNode],
    wanted: Mapping[str, WantedNode],
    ledger: Ledger | None = None,
    ended_lives: Mapping[str, int] | None = None,
    job: Job | None = None,
) -> Plan:
    """`members` are as they last finished a change. `ended_lives` has the last life of each host that has left."""
    ledger, ended_lives = ledger or Ledger(), ended_lives or {}
    held = frozenset(name for name in members if name in site.hosts and site.hosts[name].hold)
    leaving, findings = departures(site, members, wanted, ledger)
    leaving |= half_joined_departures(site, members, wanted, ledger, ended_lives)
    dead = frozenset(name for name in leaving if site.hosts[name].state == "lost")
    # A held host that is no member does not join.
    wanted = {name: node for name, node in wanted.items() if name in held or not site.hosts[name].hold}
    staying = [member for name, member in members.items() if name in wanted and name not in held]
    rotations = rotations_after(job, ledger.rotations, staying)
    wanted = {name: node.model_copy(update={"rotations": rotations}) for name, node in wanted.items()}
    rejoining = {name: life for name, life in ended_lives.items() if name in wanted.keys() - members.keys()}
    before = _asked_before(site, members, ledger, rejoining)
    if job in ("machines", "restored"):
        gone = [name for name in members.keys() & leaving.keys() if name in dead or members[name].role == "agent"]
        versions = {member.name: wanted[member.name].version for member in staying}
        before = note_restore(before, members, dict.fromkeys(gone) | versions)
    asked = dict(before)
    for name, node in (wanted | leaving).items():
        if name not in held:
            earlier = before[name] if name in before else Asked.of(node)
            asked[name] = earlier.then(node, leaves=name in leaving)
    nodes = {
        name: _numbered(node, asked[name], (wanted[other] for other in held & wanted.keys()))
        for name, node in wanted.items()
    }
    everyone = leaving | nodes

    # What the last run left half done goes first, in that run's order: one of those nodes may be down.
    behind = [name for name in ledger.order if name in members and members[name].revision != before[name].revision]
    behind = [name for name in behind if before[name].digest != LEAVING]
    unfinished = [name for name in behind if name not in held]
    pending = {name for name in members.keys() & nodes.keys() - held if members[name].revision != nodes[name].revision}
    # Until a cluster runs, nothing can be removed from it.
    lost = _in_order(dead if members else (), everyone)
    left_pools = {node.pool for name, node in leaving.items() if node.role == "agent" and name not in dead} - {None}
    coming = site.machines.kept.keys() & nodes.keys() - members.keys()
    successors = frozenset(name for name in coming if nodes[name].pool in left_pools)
    # A worker that is being replaced waits for its successor, however often that fails to join.
    replaced = {name for name, node in leaving.items() if node.pool in {nodes[each].pool for each in successors}}
    first = [*unfinished, *(name for name in _half_left(members, nodes, before) if name not in replaced)]
    order = [name for name in dict.fromkeys(first) if name in pending or (name in leaving and name not in lost)]
    order += _in_order(pending - set(order), everyone)
    absent = _in_order(leaving.keys() - {*lost, *order}, everyone, servers_first=False)

    real = as_restored(members, before)
    findings += [*refuse_node_changes(members, wanted), *refuse_losing_quorum(real, wanted, leaving, lost)]
    findings += [
        *refuse_version_changes(real, wanted, bool(unfinished)),
        *refuse_rotation(job, ledger.rotations, staying, held),
    ]
    findings += [*refuse_workers_ahead(real, wanted, order), *refuse_early_move(members, wanted, order)]
    findings += [*refuse_deleting_their_vms(site, wanted), *evictions(members, wanted)]
    half_prepared = set(unfinished).intersection(ledger.prepared)
    prepared = frozenset(name for name in pending if _may_reboot(members[name], nodes[name], name in half_prepared))
    version = site.rke2.version if site.rke2 else None
    upgrades = bool(version and ledger.version and release_of(version) > release_of(ledger.version))
    counts = {name: pool.hosts.replicas for name, pool in site.node_pools.items() if pool.hosts}
    return Plan(
        findings=site.machines.as_written(findings),
        ledger=Ledger(
            asked=asked,
            order=(*(name for name in behind if name in held), *order) if order else ledger.order,
            rolls=ledger.rolls + bool(pending and (upgrades or not unfinished)),
            prepared=tuple(sorted(prepared.union(held & {*behind} & {*ledger.prepared}))) if order else ledger.prepared,
            version=version,
            replicas={name: count for name, count in counts.items() if count is not None},
            rotations=rotations,
            restores=ledger.restores + (job == "restored"),
        ),
        nodes=nodes,
        held=held,
        leaving=leaving,
        dead=dead,
        lost=[[name] for name in lost],
        roll=_waves(order, everyone, members),
        absent=_waves(absent, everyone, members),
        prepared=prepared,
        machines=site.machines,
        successors=successors,
    )


def _may_reboot(old: WantedNode, new: WantedNode, half_prepared: bool) -> bool:
    repairs = bool(new.setup.record) and old.repairs != new.repairs
    return repairs or half_prepared or old.setup.record != new.setup.record


def _numbered(node: WantedNode, asked: Asked, held: Iterable[WantedNode]) -> WantedNode:
    fellows = sorted(
        other.name for other in held if other.role == node.role and (node.role == "server" or other.pool == node.pool)
    )
    numbers = {"revision": asked.revision, "edition": asked.edition, "life": asked.life}
    return node.model_copy(update=numbers | {"held_fellows": tuple(fellows)})


def _half_left(
    members: Mapping[str, WantedNode], nodes: Mapping[str, WantedNode], before: Mapping[str, Asked]
) -> list[str]:
    """Members that an earlier run was told to remove; but a server waits for the new ones, as it did then."""
    servers_to_come = any(node.role == "server" and name not in members for name, node in nodes.items())
    told = (name for name in sorted(members) if before[name].digest == LEAVING)
    return [name for name in told if not (members[name].role == "server" and servers_to_come)]


def _asked_before(
    site: Site, members: Mapping[str, WantedNode], ledger: Ledger, ended_lives: Mapping[str, int]
) -> dict[str, Asked]:
    known = site.hosts.keys() | site.machines.gone.keys()
    asked = {name: entry for name, entry in ledger.asked.items() if name in known}
    for name, member in members.items():
        asked[name] = asked[name].as_finished_by(member) if name in asked else Asked.of(member)
    for name, life in ended_lives.items():
        entry = asked.get(name, Asked(digest=LEAVING))
        asked[name] = entry.model_copy(update={"life": max(entry.life, life + 1)})
    return asked


def _in_order(names: Iterable[str], members: Mapping[str, WantedNode], servers_first: bool = True) -> list[str]:
    return sorted(
        names, key=lambda name: ((members[name].role == "server") != servers_first, members[name].pool or "", name)
    )


def _waves(order: list[str], nodes: Mapping[str, WantedNode], members: Mapping[str, WantedNode]) -> Waves:
    """Servers go alone; neighbours of one pool go together, up to its maxUnavailable."""
    sizes = Counter(member.pool for member in members.values())
    waves: Waves = []
    for name in order:
        node = nodes[name]
        group = [nodes[other] for other in (waves[-1] if waves else ())] + [node]
        alike = all((each.role, each.pool) == ("agent", node.pool) for each in group)
        if waves and alike and len(group) <= node.rollout.batch_size(sizes[node.pool]):
            waves[-1].append(name)
        else:
            waves.append([name])
    return waves
