"""What a change of the operator's drivers does to nodes that run."""

from collections.abc import Iterator, Mapping

from gpuyard.change.warnings import WHEN
from gpuyard.render.drivers import uses_operators_driver
from gpuyard.render.gpu_plan import GpuPlan, LiveGpus
from gpuyard.render.modes import agrees_to_own_drivers
from gpuyard.render.values import given_value
from gpuyard.site import Finding, GpuOperatorSettings, NodePool
from gpuyard.site.findings import some_of
from gpuyard.site.rke2 import release_of

# Earlier operators delete all of the one driver's pods at once.
HANDS_OVER_GENTLY = (26, 7)
# Earlier ones look only for GPU limits, and drain a node only if they find such a pod and cannot evict it.
_EVICTS_CLAIMS = (26, 7)
_BY_OPERATOR = "the operator replaces the driver of {} node by node, outside rollout, and evicts GPU pods for it"


def judge_drivers(
    live: LiveGpus, wanted: GpuPlan, pools: Mapping[str, NodePool], settings: GpuOperatorSettings
) -> Iterator[Finding]:
    yield from _moves(live, wanted)
    running = {pool for pool, _, _ in live.origins(wanted.sharing)} | live.layouts.keys()
    if served := [name for name in sorted(running) if name in pools and uses_operators_driver(pools[name])]:
        yield from _switch(live, wanted, some_of(served, 20), settings)
        yield from _replacements(live, wanted, served, settings)


def judge_sources(live: LiveGpus, wanted: GpuPlan, settings: GpuOperatorSettings) -> Iterator[Finding]:
    """For pools of existing nodes. Someone else's operator may run no driver at all, so there it is a warning."""
    for name, source in sorted(wanted.modes.node_sources.items()):
        if name in live.layouts and (former := live.modes.node_sources.get(name, source)) != source:
            reason = f"its live nodes have the source {former}, and changing that would take the GPUs from running jobs"
            remedy = "Put it back; or drain the nodes, apply state: absent, and then add the pool anew"
            place = ("nodePools", name, "gpu", "driver", "source")
            yield Finding(place, reason, remedy, source, "error" if settings.mode == "install" else "warning")


def _moves(live: LiveGpus, wanted: GpuPlan) -> Iterator[Finding]:
    moved: dict[tuple[str, str], list[str]] = {}
    for pool, unit, former in live.origins(wanted.sharing):
        if former != pool and former in (live.modes.drivers or {}):
            moved.setdefault((former, pool), []).append(unit)
    for (former, pool), hosts in sorted(moved.items()):
        reason = (
            f"{some_of(hosts)} would leave the pool {former}, which has a driver of its own, "
            "and lose that driver's pod under running jobs"
        )
        remedy = "Put it back, let the host leave with state: absent, and then join it to the new pool"
        yield Finding(("nodePools", pool, "hosts"), reason, remedy)


def _switch(live: LiveGpus, wanted: GpuPlan, names: str, settings: GpuOperatorSettings) -> Iterator[Finding]:
    old, new = live.modes, wanted.modes
    if old.drivers is None and new.drivers is not None and release_of(live.operator_version) < HANDS_OVER_GENTLY:
        reason = f"with the first driver for one pool, the operator takes the driver off all nodes of {names} at once"
        remedy = (
            "Upgrade the operator to v26.7 first; or set gpuOperator.values.driver.version, for all pools; or, when "
            "those are idle, agree with gpuOperator.values.driver.nvidiaDriverCRD.enabled: true"
        )
        if agrees_to_own_drivers(settings):
            yield Finding(("nodePools",), reason, WHEN, severity="warning")
        else:
            yield Finding(("nodePools",), reason, remedy)
    elif (old.drivers is None, old.shared_driver_stops_dra) != (new.drivers is None, new.shared_driver_stops_dra):
        yield Finding(("nodePools",), _BY_OPERATOR.format(names), WHEN, severity="warning")
    if new.sandbox and not old.sandbox:
        reason = f"passthrough turns the operator's driver upgrades off, for {names} too"
        remedy = "From then on, a new driver comes when you drain a node and delete its driver's pod"
        yield Finding(("nodePools",), reason, remedy, severity="warning")


def _replacements(
    live: LiveGpus, wanted: GpuPlan, served: list[str], settings: GpuOperatorSettings
) -> Iterator[Finding]:
    old, new = live.modes, wanted.modes
    by_hand = new.sandbox or given_value(settings, "driver", "upgradePolicy", "autoUpgrade") is False
    shared = None not in (old.shared_driver, new.shared_driver) and old.shared_driver != new.shared_driver
    stuck = () if by_hand or release_of(settings.version) >= _EVICTS_CLAIMS else live.pools_with("dra")
    for name in served:
        place = ("nodePools", name, "gpu", "driver")
        own = bool(new.drivers) and (old.drivers or {}).get(name) not in (None, (new.drivers or {}).get(name))
        if (own or shared) and name in stuck:
            reason = "its driver's pods would be replaced, and before v26.7 the operator evicts no pod with a DRA claim"
            remedy = (
                "Upgrade the operator to v26.7; or set gpuOperator.values.driver.upgradePolicy.autoUpgrade: false, "
                "and then drain each node and delete its driver's pod"
            )
            yield Finding(place, reason, remedy)
        elif own and by_hand:
            cause = "beside passthrough" if new.sandbox else "without autoUpgrade"
            reason = f"{cause} the operator replaces no driver, and this run waits for it"
            yield Finding(place, reason, "Drain each node and delete its driver's pod", severity="warning")
        elif own:
            yield Finding(place, _BY_OPERATOR.format("this pool"), WHEN, severity="warning")
