"""What a service's pods ask their pool for, and how many of them it holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpuyard.render.allocation import dra_device
from gpuyard.render.dra import claim_of
from gpuyard.render.gpu_plan import Layouts
from gpuyard.render.sharing import Layout
from gpuyard.site import Finding, Gpu, GpuClass, InstanceType, MonitoringSettings, NodePool, ServiceSettings
from gpuyard.site.fields import amount
from gpuyard.site.findings import Place, some_of, suggest
from gpuyard.site.labels import GPU_RESOURCE
from gpuyard.site.mig import dotted

_MIG = "nvidia.com/mig-"


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    pools: Mapping[str, NodePool]
    layouts: Layouts
    monitoring: MonitoringSettings
    classes: Mapping[str, GpuClass] = field(default_factory=dict)
    instance_types: Mapping[str, InstanceType] = field(default_factory=dict)
    has_exporter: bool = True


@dataclass(frozen=True)
class Supply:
    resource: str
    # An entry for the pod's resourceClaims, which then takes the resource's place.
    claim: dict[str, str] | None
    is_mig: bool
    # How its GPUs are handed out, if that hides which pod uses them.
    blurred_by: str | None
    # Each is None where it is not known or has no bound: the pool's devices, the pods that it holds, and both
    # while as many nodes are out as may be.
    devices: int | None = None
    pods: int | None = None
    pods_in_a_drain: int | None = None
    devices_in_a_drain: int | None = None


def supply_of(place: Place, service: ServiceSettings, around: Surroundings, findings: list[Finding]) -> Supply | None:
    usable = {
        name: pool.gpu
        for name, pool in around.pools.items()
        if pool.gpu and pool.gpu.allocation != "vfio" and pool.state == "present"
    }
    if (gpu := usable.get(service.pool)) is None:
        reason = "this pool has no GPUs for pods" if service.pool in around.pools else "there is no such pool"
        remedy = suggest(service.pool, usable) if usable else "Add a pool with gpu"
        findings.append(Finding((*place, "pool"), reason, remedy, service.pool))
        return None
    layouts = around.layouts.get(service.pool, {})
    choose = _by_claim if gpu.allocation == "dra" else _by_resource
    supply = choose((*place, "gpu"), service, gpu, layouts, around)
    if isinstance(supply, Supply):
        supply = _with_room(place, service, supply, around)
    if isinstance(supply, Finding):
        findings.append(supply)
        return None
    return supply


def _by_resource(
    place: Place, service: ServiceSettings, gpu: Gpu, layouts: Mapping[str, Layout], _: Surroundings
) -> Supply | Finding:
    wanted, offered = service.gpu, {name for layout in layouts.values() for name in layout.resources}
    if wanted.gpu_class:
        reason = f"{service.pool} uses the device plugin, and classes are for DRA"
        return Finding((*place, "class"), reason, "Remove it, or name a DRA pool", wanted.gpu_class)
    blurred_by = "MPS" if gpu.mps else "time-slicing" if gpu.time_slicing else None
    if blurred_by and wanted.count > 1:
        shares = "MPS shares" if gpu.mps else "time slices"
        reason = f"{service.pool} shares its GPUs, and two {shares} are not two GPUs"
        return Finding((*place, "count"), reason, "Ask for 1, or name a pool of whole GPUs", wanted.count)
    profiles = sorted(name.removeprefix(_MIG) for name in offered if name.startswith(_MIG))
    # Under the strategy single, the devices of the pool's one profile go by the name of whole GPUs.
    single = not profiles and any(layout.has_mig for layout in layouts.values())
    if single and gpu.mig:
        cuts = [gpu.mig.removeprefix("all-")] if isinstance(gpu.mig, str) else [p for e in gpu.mig for p in e.profiles]
        profiles = sorted(set(map(dotted, cuts)))
    resource = _MIG + dotted(wanted.profile) if wanted.profile and not single else GPU_RESOURCE
    remedy = f"Set gpu.profile to one of: {some_of(profiles, 12)}" if profiles else "Remove it"
    if wanted.profile and dotted(wanted.profile) not in profiles:
        return Finding((*place, "profile"), f"{service.pool} has no such MIG device", remedy, wanted.profile)
    if profiles and resource not in offered:
        return Finding(place, f"all GPUs of {service.pool} are cut into MIG devices", remedy)
    return Supply(resource, None, single or bool(wanted.profile), blurred_by)


def _by_claim(
    place: Place, service: ServiceSettings, _: Gpu, layouts: Mapping[str, Layout], around: Surroundings
) -> Supply | Finding:
    wanted, offered = service.gpu, {name for layout in layouts.values() for name in layout.resources}
    fitting = [name for name, each in around.classes.items() if dra_device(each.profile) in offered]
    if wanted.profile:
        return Finding((*place, "profile"), "on a DRA pool, the class says that", "Use gpu.class", wanted.profile)
    if wanted.gpu_class is None or wanted.gpu_class not in fitting:
        reason = f"{service.pool} hands its GPUs out by class" + (", and has none of this" if wanted.gpu_class else "")
        remedy = suggest(wanted.gpu_class or "", fitting) if fitting else "Add one under gpuClasses"
        return Finding((*place, "class"), reason, remedy, wanted.gpu_class)
    its = around.classes[wanted.gpu_class]
    if service.namespace not in its.namespaces:
        reason, remedy = f"it has no claim in {service.namespace}", "Add that to the class's namespaces"
        return Finding((*place, "class"), reason, remedy, wanted.gpu_class)
    if its.sharing and wanted.count > 1:
        reason = "the pods of a shared class have one device between them"
        return Finding((*place, "count"), reason, "Ask for 1, or name a class without sharing", wanted.count)
    return Supply(dra_device(its.profile), claim_of(wanted.gpu_class, its), bool(its.profile), "DRA")


def _with_room(place: Place, service: ServiceSettings, supply: Supply, around: Surroundings) -> Supply | Finding:
    pool, count, layouts = around.pools[service.pool], service.gpu.count, around.layouts.get(service.pool, {})
    if supply.claim and "resourceClaimName" in supply.claim:
        return replace(supply, pods_in_a_drain=0)  # any number of pods, all on one node
    each = {unit: layout.resources.get(supply.resource, 0) for unit, layout in layouts.items()}
    known = bool(layouts) and all(layout.resources for layout in layouts.values())
    if known and count > max(each.values()):
        reason = f"the largest node of {service.pool} has {max(each.values())} {supply.resource}"
        return Finding((*place, "gpu", "count"), reason, "Ask for fewer, or name another pool", count)
    if pool.has_hosts:
        left = sorted(each.values())[: -pool.rollout.batch_size(len(each))]
        return replace(
            supply,
            devices=sum(each.values()),
            pods=sum(devices // count for devices in each.values()),
            pods_in_a_drain=sum(devices // count for devices in left),
            devices_in_a_drain=sum(left),
        )
    if not pool.karpenter:
        return supply
    limits = {key: amount(value) for key, value in pool.karpenter.limits.items()}
    if not (known and layouts.keys() <= around.instance_types.keys()):
        limit = int(limits[supply.resource]) if supply.resource in limits else None
        return replace(supply, devices=limit, pods=limit and limit // count)
    sizes = {unit: _size(around.instance_types[unit], layout) for unit, layout in layouts.items()}
    needs = service.resources.reserved | {supply.resource: count}
    held = {unit: int(min(size.get(key, 0) // need for key, need in needs.items())) for unit, size in sizes.items()}
    if not any(held.values()):
        reason = f"no instance type of {service.pool} has its GPUs, CPUs and memory together"
        return Finding((*place, "resources"), reason, "Ask for less, or list a larger type")

    def most(per_node: Mapping[str, int]) -> int | None:
        """Types can be mixed, so with several even a part of a node counts."""
        totals = []
        for unit in (unit for unit in sizes if per_node[unit]):
            if not (bounds := [limit / sizes[unit][key] for key, limit in limits.items() if sizes[unit].get(key)]):
                return None
            totals.append(int((min(bounds) if len(sizes) > 1 else int(min(bounds))) * per_node[unit]))
        return max(totals)

    total = most(held)
    in_a_drain = service.fewest if total is None else max(total - max(held.values()), 0)
    return replace(supply, devices=most(each), pods=total, pods_in_a_drain=in_a_drain)


def _size(kind: InstanceType, layout: Layout) -> dict[str, float]:
    return {**layout.resources, "cpu": amount(kind.cpu), "memory": amount(kind.memory), "nodes": 1}
