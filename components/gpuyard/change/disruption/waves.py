"""What gpuyard itself does to each node, in the order of a run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from gpuyard.change.disruption.live import Live
from gpuyard.change.disruption.reasons import layout_reason, live_reasons, restart_reasons, surely_reboots
from gpuyard.change.plan import Plan
from gpuyard.change.sharing import layout_batches, live_layout, relabels
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import Rendering
from gpuyard.render.sharing import EACH_NODE, Layout

Action = Literal["join", "drain", "restart", "reboot", "may-reboot", "leave", "layout", "update"]


@dataclass(frozen=True)
class NodeChange:
    name: str
    pool: str | None
    role: str
    actions: tuple[Action, ...]
    why: tuple[str, ...]
    # Otherwise it is looked at, and disturbed only if it differs from the site.
    certain: bool = True

    @classmethod
    def of(cls, node: WantedNode, actions: Sequence[Action], *why: str) -> "NodeChange":
        return cls(node.name, node.pool, node.role, tuple(actions), why)


# The nodes that may be out together.
Wave = list[NodeChange]


def waves_of(live: Live, rendering: Rendering, plan: Plan) -> list[Wave]:
    def change(name: str) -> NodeChange:
        return _leaves(name, rendering, plan) if name in plan.leaving else _restarts(name, live, plan)

    new = [_joins(node, plan) for name, node in plan.nodes.items() if name not in live.members]
    workers = [each for each in new if each.role == "agent"]
    waves = [[change(name) for name in wave] for wave in (*plan.lost, *plan.roll)]
    waves += [[each] for each in new if each.role == "server"] + ([workers] if workers else [])
    waves += [[change(name) for name in wave] for wave in plan.absent]
    by_pool = [list(_layout_waves(pool, live, rendering, plan)) for pool in sorted(rendering.sharing.layouts)]
    # Pools do not wait for each other's layouts.
    return waves + [[each for wave in together for each in wave] for together in zip_longest(*by_pool, fillvalue=[])]


def in_place(live: Live, plan: Plan, waves: Sequence[Wave]) -> list[NodeChange]:
    restarted = {each.name for wave in waves for each in wave if "restart" in each.actions}
    return [
        NodeChange.of(node, ["update"], *why)
        for name, node in plan.nodes.items()
        if name in live.members and name not in restarted | plan.held
        if (why := list(live_reasons(live.members[name], node)))
    ]


def _joins(node: WantedNode, plan: Plan) -> NodeChange:
    machine = plan.machines.kept.get(node.name)
    why = f"a new VM on {machine.provider}" if machine else "new"
    return NodeChange.of(node, ["join", "may-reboot"] if node.setup.record else ["join"], why)


def _restarts(name: str, live: Live, plan: Plan) -> NodeChange:
    old, new = live.members[name], plan.nodes[name]
    actions: list[Action] = ["drain", "restart"]
    if name in plan.prepared:
        actions.append("reboot" if surely_reboots(old.setup, new.setup) else "may-reboot")
    why, repairs = list(restart_reasons(old, new)), old.repairs != new.repairs
    certain = bool(why or (repairs and new.setup.record))
    why += ["a new revision"] if repairs else [] if why else ["an earlier run may have left it half changed"]
    return replace(NodeChange.of(new, actions, *why, *live_reasons(old, new)), certain=certain)


def _leaves(name: str, rendering: Rendering, plan: Plan) -> NodeChange:
    node, site = plan.leaving[name], rendering.site
    if name in plan.dead:
        return NodeChange.of(node, ["leave"], "lost, so it is not drained and must stay off")
    pool = site.node_pools.get(node.pool or "")
    by_pool = "its pool is absent" if pool and pool.state == "absent" else "its pool has fewer replicas"
    cause = "absent" if site.hosts[name].state == "absent" else by_pool
    if name not in plan.machines.released:
        return NodeChange.of(node, ["drain", "leave"], f"{cause}, so RKE2 and its data are wiped")
    cause = f"another {plan.machines.outdated[name]}" if name in plan.machines.outdated else cause
    provider = plan.machines.released[name].provider
    return NodeChange.of(node, ["drain", "leave"], f"{cause}, so its VM on {provider} is deleted")


def _layout_waves(pool: str, live: Live, rendering: Rendering, plan: Plan) -> Iterator[Wave]:
    wanted, before = rendering.sharing.layouts[pool], live.gpus.layouts
    if pool in rendering.sharing.launched or rendering.site.operator.mode != "install":
        return

    def change(name: str, unit: str, role: str = "agent") -> NodeChange:
        why = layout_reason(live_layout(before, pool, unit) or Layout(), wanted[unit])
        return NodeChange(name, pool, role, ("drain", "layout"), (why,), (pool, unit) not in live.gpus.failed)

    if EACH_NODE in wanted:
        changes = relabels(live_layout(before, pool, EACH_NODE), wanted[EACH_NODE])
        names = live.relabelled.get(pool, ["(each node in turn)"] if changes else [])
        yield from ([change(name, EACH_NODE)] for name in names)
        return
    hosts = {name: layout for name, layout in wanted.items() if name in plan.nodes}
    size = rendering.site.node_pools[pool].rollout.batch_size(len(hosts))
    staying = {name: hosts[name] for name in hosts.keys() & live.members.keys() - plan.held}
    for batch in layout_batches(live.gpus, pool, staying, size):
        yield [change(name, name, plan.nodes[name].role) for name in batch]
