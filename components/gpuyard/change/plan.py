"""From the nodes that run and the nodes that are wanted: who restarts, who leaves, and in which order."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gpuyard.change.ledger import LEAVING, Asked, Ledger, restart_digest
from gpuyard.change.membership import departures, refuse_losing_quorum
from gpuyard.change.refusals import refuse_node_changes, refuse_version_changes
from gpuyard.change.warnings import evictions
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, Site

Waves = list[list[str]]


@dataclass(frozen=True)
class Plan:
    """To be carried out only if `findings` holds no error. Nodes in no wave are not disturbed."""

    findings: list[Finding]
    ledger: Ledger
    nodes: dict[str, WantedNode]
    held: frozenset[str]
    leaving: dict[str, WantedNode]
    # In this order. New nodes join after the last server's wave, and before anyone is `absent`.
    lost: Waves
    roll: Waves
    absent: Waves


def plan_change(
    site: Site,
    members: Mapping[str, WantedNode],
    wanted: Mapping[str, WantedNode],
    ledger: Ledger | None = None,
    ended_lives: Mapping[str, int] | None = None,
) -> Plan:
    """`members` are as they last finished a change. `ended_lives` has the last life of each host that has left."""
    ledger = ledger or Ledger()
    held = frozenset(name for name in members if name in site.hosts and site.hosts[name].hold)
    leaving, findings = departures(site, members, wanted)
    # A held host that is no member does not join.
    wanted = {name: node for name, node in wanted.items() if name in held or not site.hosts[name].hold}
    rejoining = {name: life for name, life in (ended_lives or {}).items() if name in wanted.keys() - members.keys()}
    before = _asked_before(site, members, ledger, rejoining)
    digests = {name: restart_digest(node) for name, node in wanted.items() if name not in held}
    digests |= dict.fromkeys(leaving, LEAVING)
    asked = before | {name: before.get(name, Asked(digest=new)).then(new) for name, new in digests.items()}
    nodes = {
        name: node.model_copy(update={"revision": asked[name].revision, "life": asked[name].life})
        for name, node in wanted.items()
    }

    # What the last roll left half done goes first, in that roll's order: one of those nodes may be down.
    active = members.keys() - held
    unfinished = [name for name in ledger.order if name in active and members[name].revision != before[name].revision]
    pending = [name for name in active & nodes.keys() if members[name].revision != nodes[name].revision]
    lost = _in_order((name for name in leaving if site.hosts[name].state == "lost"), members)
    order = [name for name in unfinished if name in digests and name not in lost]
    order += _in_order(set(pending) - set(order), members)
    absent = _in_order(leaving.keys() - {*lost, *order}, members, servers_first=False)

    findings += [*refuse_node_changes(members, wanted), *refuse_losing_quorum(members, leaving, lost)]
    findings += [*refuse_version_changes(members, wanted, unfinished), *evictions(members, wanted)]
    everyone = leaving | nodes
    return Plan(
        findings=findings,
        ledger=Ledger(
            asked=asked,
            order=tuple(order or (name for name in ledger.order if name not in leaving)),
            rolls=ledger.rolls + bool(pending and not unfinished),
        ),
        nodes=nodes,
        held=held,
        leaving=leaving,
        lost=[[name] for name in lost],
        roll=_waves(order, everyone, members),
        absent=_waves(absent, everyone, members),
    )


def _asked_before(
    site: Site, members: Mapping[str, WantedNode], ledger: Ledger, ended_lives: Mapping[str, int]
) -> dict[str, Asked]:
    asked = {name: entry for name, entry in ledger.asked.items() if name in site.hosts}
    for name, member in members.items():
        asked.setdefault(name, Asked(digest=restart_digest(member), revision=member.revision, life=member.life))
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
