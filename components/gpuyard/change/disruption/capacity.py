"""Each GPU pool before, during and after a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuyard.change.disruption.effect import SideEffect
from gpuyard.change.disruption.live import Live
from gpuyard.change.disruption.waves import Wave
from gpuyard.change.plan import Plan
from gpuyard.change.sharing import live_layout
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import Rendering
from gpuyard.render.sharing import EACH_NODE, Layout
from gpuyard.site import NodePool
from gpuyard.site.gpus import card_count
from gpuyard.site.labels import GPU_RESOURCE


@dataclass(frozen=True)
class Capacity:
    # None where it is not known.
    nodes: int | None
    # Cards, however they are shared.
    gpus: int | None
    resources: dict[str, int]
    # Of a Karpenter pool.
    gpu_limit: str | None = None


@dataclass(frozen=True)
class PoolCapacity:
    name: str
    before: Capacity
    after: Capacity
    most_gpus_offline: int | None


def capacities(
    live: Live, rendering: Rendering, plan: Plan, waves: Sequence[Wave], effects: Sequence[SideEffect]
) -> list[PoolCapacity]:
    pools, found = rendering.site.node_pools, []
    before, after = _with_gpus(live.members), _with_gpus(plan.nodes | {n: live.members[n] for n in plan.held})
    for name in sorted({*before, *after, *(name for name, pool in pools.items() if pool.gpu)}):
        wanted, old = rendering.sharing.layouts.get(name, {}), before.get(name, {})
        cards: Mapping[str, int] | None = old
        # An absent pool need not name its source any more.
        if name in pools and not (pools[name].hosts or old):
            cards, was, becomes = _of_other_nodes(name, pools[name], live, wanted)
        else:
            had = {host: live_layout(live.gpus.layouts, name, host) for host in old}
            was = _total(old, had)
            becomes = _total(after.get(name, {}), {**wanted, **{host: had[host] for host in plan.held & had.keys()}})
        found.append(PoolCapacity(name, was, becomes, _most_offline(name, cards, waves, effects)))
    return found


def _with_gpus(nodes: Mapping[str, WantedNode]) -> dict[str, dict[str, int]]:
    pools: dict[str, dict[str, int]] = {}
    for name, node in nodes.items():
        if node.driver and node.pool:
            pools.setdefault(node.pool, {})[name] = card_count(node.gpus)
    return pools


def _total(cards: Mapping[str, int], layouts: Mapping[str, Layout | None]) -> Capacity:
    resources = Counter[str]()
    for name, count in cards.items():
        layout = layouts.get(name) or Layout()
        resources.update(layout.resources if layout.labels else {GPU_RESOURCE: count})
    return Capacity(len(cards), sum(cards.values()), dict(sorted(resources.items())))


def _of_other_nodes(
    name: str, pool: NodePool, live: Live, wanted: Mapping[str, Layout]
) -> tuple[Mapping[str, int] | None, Capacity, Capacity]:
    """Karpenter chooses the types, and a new pool of existing nodes has yet to find them."""
    is_live, stays, nothing = name in live.sources, pool.state == "present", Capacity(0, 0, {})
    names = [] if not is_live else None if live.nodes is None else live.nodes.get(name, [])
    if pool.nodes and is_live and names is not None:
        cards = dict.fromkeys(names, card_count(pool.nodes.gpus) or 1)
        was = _total(cards, dict.fromkeys(names, live_layout(live.gpus.layouts, name, EACH_NODE)))
        after = dict.fromkeys(live.selected.get(name, names), card_count(pool.nodes.gpus) or 1)
        return cards | after, was, _total(after, dict.fromkeys(after, wanted.get(EACH_NODE))) if stays else nothing
    old = ((live.specs.get(("NodePool", name)) or {}).get("limits") or {}).get(GPU_RESOURCE)
    new = pool.karpenter.limits.get(GPU_RESOURCE) if pool.karpenter else None
    was = Capacity(None if names is None else len(names), None, {}, old) if is_live else nothing
    return None, was, Capacity(None, None, {}, new) if stays else nothing


def _most_offline(
    pool: str, cards: Mapping[str, int] | None, waves: Sequence[Wave], effects: Sequence[SideEffect]
) -> int | None:
    evictions = [each for each in effects if each.action != "restart"]
    if cards is None:
        drained = any(each.pool == pool for wave in waves for each in wave)
        return None if drained or any(each.pool == pool for each in evictions) else 0

    def most(layouts: bool) -> int:
        drains = ([e for e in wave if "drain" in e.actions and ("layout" in e.actions) == layouts] for wave in waves)
        return max((sum(cards.get(each.name, 0) for each in wave) for wave in drains), default=0)

    # Others heed no rollout, and the operator is at work while layouts are applied.
    by_others = sum(
        sum(sorted((cards.get(name, 0) for name in each.nodes or ()), reverse=True)[: each.at_once])
        for each in evictions
    )
    return min(max(most(layouts=False), most(layouts=True) + by_others), sum(cards.values()))
