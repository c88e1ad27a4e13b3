"""What a change does to running nodes and their GPUs, worked out from the state alone."""

from dataclasses import dataclass, field

from gpuyard.change.disruption.capacity import PoolCapacity, capacities
from gpuyard.change.disruption.effect import SideEffect
from gpuyard.change.disruption.live import Live
from gpuyard.change.disruption.others import side_effects
from gpuyard.change.disruption.quorum import Quorum, quorum_through
from gpuyard.change.disruption.waves import NodeChange, Wave, in_place, waves_of
from gpuyard.change.plan import Plan
from gpuyard.render.rendering import Rendering

__all__ = ["Disruption", "Live", "foresee"]


@dataclass(frozen=True)
class Disruption:
    waves: list[Wave]
    # Changes that stop nothing.
    in_place: list[NodeChange]
    held: list[str]
    side_effects: list[SideEffect]
    pools: list[PoolCapacity]
    # None where the servers are someone else's.
    quorum: Quorum | None
    # Where the servers' and each pool's nodes come from.
    sources: dict[str, dict[str, str]] = field(default_factory=dict)


def foresee(live: Live, rendering: Rendering, plan: Plan) -> Disruption:
    waves, effects = waves_of(live, rendering, plan), list(side_effects(live, rendering, plan))
    return Disruption(
        waves=waves,
        in_place=in_place(live, plan, waves),
        held=sorted(plan.held),
        side_effects=effects,
        pools=capacities(live, rendering, plan, waves, effects),
        quorum=quorum_through(live, plan, waves, effects),
        sources=rendering.sources,
    )
