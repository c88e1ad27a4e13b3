"""What the GPU Operator does to running nodes when its release or its drivers change."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from gpuyard.change.disruption.effect import RunningNodes, SideEffect, share
from gpuyard.change.disruption.live import Live
from gpuyard.change.disruption.reasons import changed_keys
from gpuyard.change.drivers import HANDS_OVER_GENTLY
from gpuyard.render.drivers import uses_operators_driver
from gpuyard.render.modes import VALIDATOR_FOR_DRA
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.rendering import Rendering
from gpuyard.render.values import value_at
from gpuyard.site.rke2 import release_of

# The sections of the chart's values that reach each DaemonSet's pods. The validator is the toolkit's init container.
_OF_THE_DRIVER = ("driver", "gdrcopy", "gds", "hostPaths")
_OF_THE_TOOLKIT = ("cdi", "daemonsets", "hostPaths", "operator.runtimeClass", "toolkit", "validator")
# These say how pods are replaced, and replace none.
_PACING = ("upgradePolicy", "updateStrategy", "rollingUpdate")
# From this release on, a driver's pod that changes only in where it may run restarts with the driver left loaded.
_RESTARTS_IN_PLACE = (26, 7)


class OperatorChange:
    def __init__(self, live: Live, rendering: Rendering, nodes: RunningNodes) -> None:
        site, stored = rendering.site, live.operator or {}
        release = next(each for each in rendering.releases if each.name == RELEASE_NAME)
        self._live, self._rendering = live, rendering
        self._old, self._new = stored.get("values") or {}, release.values
        self._versions = live.gpus.operator_version, site.operator.version
        # A chart that is a folder may say any version, so the release's inputs must differ too.
        moved = (stored.get("chart"), stored.get("version")) != (release.chart, release.version)
        self._upgraded = moved and self._versions[0].lstrip("v") != self._versions[1].lstrip("v")
        self._pools = {
            name: pool
            for name, pool in sorted(site.node_pools.items())
            if pool.gpu and pool.gpu.allocation != "vfio" and pool.state == "present"
        }
        self._running = {name: names for name in self._pools if (names := nodes.of(name)) != []}

    def effects(self) -> Iterator[SideEffect]:
        evictions = list(self._drivers()) if self._live.operator else []
        yield from evictions
        # A toolkit that goes puts containerd's config back, which is a restart too.
        were = [self._old, self._new] if self._live.operator else [self._new]
        if self._rendering.site.distribution != "other" and any(map(_configures_containerd, were)):
            yield from self._toolkits({each.pool for each in evictions})

    def _drivers(self) -> Iterator[SideEffect]:
        served = {name: names for name, names in self._running.items() if uses_operators_driver(self._pools[name])}
        switches = bool(self._rendering.gpus.drivers) and not value_at(
            self._old, "driver", "nvidiaDriverCRD", "enabled"
        )
        abrupt = switches and release_of(self._versions[0]) < HANDS_OVER_GENTLY
        policy = value_at(self._new, "driver", "upgradePolicy")
        if not abrupt and (self._rendering.gpus.modes.sandbox or value_at(policy, "autoUpgrade") is False):
            return
        at_once = None if abrupt else _upgrades_at_once(policy, _count(served))
        for name, names in served.items():
            if why := "each pool gets a driver of its own" if switches else self._new_driver(name):
                yield SideEffect("operator", "evict", name, names, at_once, f"the driver is replaced: {why}")

    def _new_driver(self, pool: str) -> str:
        in_place = release_of(self._versions[1]) >= _RESTARTS_IN_PLACE
        if (own := self._rendering.gpus.drivers.get(pool)) is None:
            return self._cause((*_OF_THE_DRIVER, *(() if in_place else ("daemonsets",))))
        before, after = (
            {key: item for key, item in spec.items() if key not in _PACING and not (in_place and key == "tolerations")}
            for spec in (self._live.specs.get(("NVIDIADriver", pool)) or own["spec"], own["spec"])
        )
        changed = self._live.differs(before, after) and f"its NVIDIADriver changes: {changed_keys(before, after)}"
        return self._cause(["hostPaths"]) or changed or ""

    def _toolkits(self, with_new_drivers: set[str]) -> Iterator[SideEffect]:
        pacing = value_at(self._new, "daemonsets", "rollingUpdate", "maxUnavailable") or 1
        by_hand = value_at(self._new, "daemonsets", "updateStrategy") == "OnDelete"
        cause, at_once = "" if by_hand else self._cause(_OF_THE_TOOLKIT), share(pacing, _count(self._running))
        for name, names in self._running.items():
            if self._live.operator is None:
                yield SideEffect("toolkit", "restart", name, names, None, "the toolkit is installed")
            elif why := cause or (name in with_new_drivers and "it follows the driver"):
                yield SideEffect("toolkit", "restart", name, names, at_once, f"the toolkit's pod is replaced: {why}")

    def _cause(self, sections: Iterable[str]) -> str:
        if self._upgraded:
            return "the operator goes from {} to {}".format(*self._versions)
        changed = [key for key in sections if self._live.differs(_of_pods(self._old, key), _of_pods(self._new, key))]
        return f"the operator's values change: {', '.join(changed)}" if changed else ""


def _configures_containerd(values: Mapping[str, Any]) -> bool:
    return value_at(values, "toolkit", "enabled") is not False and not value_at(values, "cdi", "nriPluginEnabled")


def _count(pools: Mapping[str, list[str] | None]) -> int:
    return sum(len(names or ()) for names in pools.values())


def _of_pods(values: Mapping[str, Any], section: str) -> Any:
    given = value_at(values, *section.split("."))
    if given == VALIDATOR_FOR_DRA:
        return None
    if isinstance(given, dict):
        unset = ("enabled", True) if section in ("cdi", "driver", "toolkit") else None
        return {key: item for key, item in given.items() if key not in _PACING and (key, item) != unset}
    return given


def _upgrades_at_once(policy: Any, nodes: int) -> int:
    parallel = value_at(policy, "maxParallelUpgrades")
    most = share(value_at(policy, "maxUnavailable") or "25%", nodes)
    return most if parallel == 0 else min(share(parallel or 1, nodes), most)
