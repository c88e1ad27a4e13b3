"""All that follows from the pools' GPU settings, for the operator and for each node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpuyard.render.dra import class_faults, dra_path, feature_gates
from gpuyard.render.driver_values import uncarried_values
from gpuyard.render.drivers import (
    driver_digest,
    driver_faults,
    driver_manifest,
    driver_version,
    uses_operators_driver,
    wants_its_own,
)
from gpuyard.render.merging import merge
from gpuyard.render.mig_layouts import cuts_of
from gpuyard.render.modes import OPERATOR_DRIVER_ROOT, Modes, agrees_to_own_drivers
from gpuyard.render.shared_driver import Systems, may_mix_systems, shared_digest, system_faults
from gpuyard.render.sharing import EACH_NODE, Configs, Hardware, Layout, Sharing, plan_sharing
from gpuyard.render.values import given_value
from gpuyard.site import Driver, Finding, Gpu, GpuClass, GpuOperatorSettings, NodePool
from gpuyard.site.findings import errors_in, some_of
from gpuyard.site.gpu_catalog import GpuModel
from gpuyard.site.gpus import models_by_index

# By pool, and then by host or instance type.
Layouts = Mapping[str, Mapping[str, Layout]]


@dataclass(frozen=True)
class LiveGpus:
    """What earlier runs have made of the GPUs."""

    configs: Configs = field(default_factory=Configs)
    modes: Modes = field(default_factory=Modes)
    # Of the nodes that have been given their GPUs.
    layouts: Layouts = field(default_factory=dict)
    operator_version: str = ""
    # By pool and node: the allocation that it had before its last change of that.
    formers: Mapping[tuple[str, str], str] = field(default_factory=dict)
    # The pools and nodes whose last GPU step failed.
    failed: frozenset[tuple[str, str]] = frozenset()

    def origins(self, wanted: Sharing) -> Iterator[tuple[str, str, str]]:
        """For each live node of `wanted`: its pool, its name, and the pool that it is in now."""
        for pool, units in sorted(wanted.layouts.items()):
            for unit in units:
                homes = [name for name, its in self.layouts.items() if unit in its]
                if pool in homes or (homes and unit != EACH_NODE and pool not in wanted.launched):
                    yield pool, unit, pool if pool in homes else homes[0]

    def pools_with(self, allocation: str) -> list[str]:
        return sorted(
            pool for pool, its in self.layouts.items() if any(e.allocation == allocation for e in its.values())
        )


@dataclass(frozen=True)
class GpuPlan:
    sharing: Sharing
    modes: Modes
    # NVIDIADrivers, by pool.
    drivers: dict[str, dict[str, Any]]
    findings: list[Finding]

    def chart_values(self) -> dict[str, Any]:
        return dict(merge(self.sharing.configs.chart_values(), self.modes.chart_values(), (), str, []))


def plan_gpus(
    pools: Mapping[str, NodePool],
    hardware: Hardware,
    settings: GpuOperatorSettings,
    classes: Mapping[str, GpuClass],
    systems: Systems,
    live: LiveGpus | None = None,
) -> GpuPlan:
    live = live if live and settings.mode == "install" else LiveGpus()
    mig_is_live = any(layout.has_mig for its in live.layouts.values() for layout in its.values())
    sharing = plan_sharing(pools, hardware, settings, live.configs, mig_is_live)
    gpus = {name: gpu for name in sorted(hardware) if (gpu := pools[name].gpu)}
    per_pool = live.modes.drivers is not None or any(wants_its_own(pools[name]) for name in gpus)
    # Only at first: the switch takes the one driver off the nodes that run it.
    if not (live.layouts or live.operator_version) and may_mix_systems(pools, hardware, systems):
        per_pool = per_pool or _may_have_own_drivers(settings)
    per_pool = per_pool and settings.mode == "install"
    drivers = {
        name: driver_manifest(name, pools[name], gpu.driver, settings)
        for name, gpu in gpus.items()
        if per_pool and uses_operators_driver(pools[name])
    }
    findings = [*sharing.findings, *(uncarried_values(settings) if per_pool else ())]
    for name, gpu in gpus.items():
        findings += driver_faults(name, gpu, hardware[name], settings, per_pool)
    if settings.mode == "install" and not (per_pool or agrees_to_own_drivers(settings)):
        findings += system_faults(pools, hardware, systems, {unit for its in live.layouts.values() for unit in its})
    if not errors_in(sharing.findings):
        findings += class_faults(classes, set(_dra_devices(gpus, hardware)))
    switched_off = given_value(settings, "sandboxWorkloads", "enabled") is False and not live.pools_with("vfio")
    root = _dra_root(gpus, findings) or live.modes.dra_root
    shares_with_dra = root == OPERATOR_DRIVER_ROOT and not per_pool
    modes = Modes(
        dra_root=root,
        dra_path=dra_path(root, settings),
        dra_gates=feature_gates(classes.values(), live.modes.dra_gates, settings),
        classes=dict(classes),
        sandbox=any(gpu.allocation == "vfio" for gpu in gpus.values()) or (live.modes.sandbox and not switched_off),
        drivers={name: driver_digest(manifest) for name, manifest in drivers.items()} if per_pool else None,
        shared_driver=shared_digest(pools.values(), settings) if shares_with_dra else None,
        driver_on=_driver_on(pools, live),
        node_sources={name: gpu.driver.source for name, gpu in gpus.items() if pools[name].nodes},
    )
    return GpuPlan(sharing, modes, drivers, findings)


def _may_have_own_drivers(settings: GpuOperatorSettings) -> bool:
    decided = given_value(settings, "driver", "nvidiaDriverCRD", "enabled") is not None
    return not (decided or any(uncarried_values(settings))) and driver_version(Driver(), settings) is not None


def _driver_on(pools: Mapping[str, NodePool], live: LiveGpus) -> bool | None:
    """Passthrough needs none, but a pool that goes there from the operator's keeps it until its nodes are drained."""
    allocations = [pool.gpu.allocation for pool in pools.values() if pool.gpu]
    kept = "vfio" in allocations and bool(live.modes.driver_on)
    return kept or any(map(uses_operators_driver, pools.values())) if allocations else None


def _dra_root(gpus: Mapping[str, Gpu], findings: list[Finding]) -> str | None:
    sources = {name: gpu.driver.source for name, gpu in gpus.items() if gpu.allocation == "dra"}
    by_operator = [name for name, source in sources.items() if source == "operator"]
    for name in sorted(sources.keys() - set(by_operator)) if by_operator else ():
        reason = (
            f"the DRA plugin looks for every node's driver in one place, and {some_of(by_operator)} has the operator's"
        )
        remedy = "Give all DRA pools the operator's driver, or none of them"
        findings.append(Finding(("nodePools", name, "gpu", "driver", "source"), reason, remedy, sources[name]))
    return OPERATOR_DRIVER_ROOT if by_operator else "/" if sources else None


def _dra_devices(gpus: Mapping[str, Gpu], hardware: Hardware) -> Iterator[tuple[GpuModel, str | None]]:
    for name, gpu in gpus.items():
        for cards in map(models_by_index, hardware[name].values() if gpu.allocation == "dra" else ()):
            for card, cut in zip(cards, cuts_of(gpu.mig, cards, (), []), strict=True):
                yield from ((card, profile or None) for profile in cut or [""])
