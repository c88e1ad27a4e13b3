"""Rules for pools: ours, and anyone's Karpenter NodePools."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.render.karpenter import GPU_ONLY_ANNOTATION
from gpuyard.render.resource_types import NODE_POOL_TYPE, POOL_TYPE
from gpuyard.site.gpus import implied_arch
from gpuyard.site.labels import ARCH_LABEL, GPU_RESOURCE, INSTANCE_TYPE_LABEL
from gpuyard_policies.machines import launches_gpus, taints_in
from gpuyard_policies.resource import Resource, at, entries, items, text
from gpuyard_policies.rule import Breach, Rule, World
from gpuyard_policies.selectors import allows, candidates, quantity

_NODE = ("spec", "template", "spec")
_REQUIREMENTS = (*_NODE, "requirements")
_REMOVED_AT_START = re.compile(r"/((\w+-)?not-ready|uninitialized|unregistered)$")
_CHOICES = {
    "karpenter.sh/capacity-type": ("on-demand", "spot", "reserved"),
    ARCH_LABEL: ("amd64", "arm64"),
    "kubernetes.io/os": ("linux", "windows"),
}


def _untainted(resource: Resource, world: World) -> Iterator[Breach]:
    props = resource.props
    if resource.type == POOL_TYPE and props["gpu"]:
        excused, taints = props["gpuOnlySite"], props.get("taints")
    elif _is_gpu_node_pool(resource, world):
        excused = GPU_ONLY_ANNOTATION in entries(at(props, "metadata", "annotations"))
        taints = at(props, "spec", "template", "spec", "taints")
    else:
        return
    if not excused and not any(taint.effect in ("NoSchedule", "NoExecute") for taint in taints_in(taints)):
        yield Breach("this GPU pool has no taint, so pods that need no GPU can fill its nodes")


def _is_gpu_node_pool(resource: Resource, world: World) -> bool:
    if resource.type != NODE_POOL_TYPE:
        return False
    ours = world.rendering and world.rendering.site.node_pools.get(str(resource.place[-1]))
    if ours:
        return ours.gpu is not None
    taints = items(at(resource.props, "spec", "template", "spec", "taints"))
    return launches_gpus(resource.props.get("spec")) or any(at(each, "key") == GPU_RESOURCE for each in taints)


def _misplaced_taints(resource: Resource, world: World) -> Iterator[Breach]:
    node = at(resource.props, *_NODE) if resource.type == NODE_POOL_TYPE else None
    for taint in taints_in(at(node, "taints")):
        if _REMOVED_AT_START.search(taint.key):
            reason = f"{taint.key} is gone once a node has started, but Karpenter launches none for pods that mind it"
            yield Breach(reason, (*_NODE, "taints"), value=str(taint))
    for taint in taints_in(at(node, "startupTaints")):
        if taint.key == GPU_RESOURCE:
            reason = f"nothing removes {taint.key}, so Karpenter would never count the node as initialised"
            yield Breach(reason, (*_NODE, "startupTaints"), value=str(taint))


def _by_label(resource: Resource) -> dict[str, list[Any]]:
    requirements: dict[str, list[Any]] = {}
    for each in items(at(resource.props, *_REQUIREMENTS)):
        requirements.setdefault(text(at(each, "key")), []).append(each)
    return requirements


def _contradictions(resource: Resource, world: World) -> Iterator[Breach]:
    if resource.type != NODE_POOL_TYPE:
        return
    labels, found = entries(at(resource.props, "spec", "template", "metadata", "labels")), False
    for key, requirements in _by_label(resource).items():
        possible = [text(labels[key])] if key in labels else _CHOICES.get(key) or candidates(requirements)
        left = [value for value in possible if all(allows(each, value) for each in requirements)]
        least = max(quantity(at(each, "minValues")) or 1 for each in requirements)
        listed = any(at(each, "operator") == "In" for each in requirements)
        if not left or (listed and len(left) < least):
            choices = f"; it can be {', '.join(map(str, possible))}" if key in labels or key in _CHOICES else ""
            found = True
            reason = (
                f"minValues asks for {least:.0f} values of {key}, and its requirements leave {len(left)}"
                if left
                else f"no value of {key} meets all of its requirements{choices}"
            )
            yield Breach(reason, _REQUIREMENTS)
    if not found and _types(resource, world) == {}:
        yield Breach("none of its instance types has the architecture that it requires", _REQUIREMENTS)


def _types(resource: Resource, world: World) -> dict[str, Mapping[str, float]] | None:
    """What each type that it may launch counts against the limits; None unless all of them are known."""
    rendering, pool, requirements = world.rendering, str(resource.place[-1]), _by_label(resource)
    if rendering is None:
        return None
    machines = {
        each.labels.get(INSTANCE_TYPE_LABEL, ""): each.offers or {} for each in world.machines if each.pool == pool
    }
    if not machines or not machines.keys() <= rendering.site.catalog.instance_types.keys():
        return None

    def is_allowed(name: str) -> bool:
        arch = implied_arch(rendering.site.catalog.instance_types[name].gpus)
        values = {INSTANCE_TYPE_LABEL: name} | ({ARCH_LABEL: arch} if arch else {})
        return all(allows(each, value) for key, value in values.items() for each in requirements.get(key, ()))

    return {name: {**offers, "nodes": 1} for name, offers in machines.items() if is_allowed(name)}


def _limits(resource: Resource) -> dict[str, float]:
    given = entries(at(resource.props, "spec", "limits")) if resource.type == NODE_POOL_TYPE else {}
    return {key: limit for key, value in given.items() if (limit := quantity(value)) is not None}


def _room(limits: Mapping[str, float], size: Mapping[str, float]) -> tuple[float, str]:
    """How many such nodes the limits allow, and the limit that binds."""
    return min(
        ((limit // size[key], key) for key, limit in limits.items() if size.get(key)), default=(float("inf"), "")
    )


def _no_room(resource: Resource, world: World) -> Iterator[Breach]:
    if not (limits := _limits(resource)):
        return
    types = _types(resource, world)
    if not types:
        types = {
            "": {"cpu": 1, "memory": 2**28, "nodes": 1}
            | ({GPU_RESOURCE: 1} if _is_gpu_node_pool(resource, world) else {})
        }
    rooms = {name: _room(limits, size) for name, size in types.items()}
    if all(count < 1 for count, _ in rooms.values()):
        name, (_, key) = min(rooms.items(), key=lambda entry: types[entry[0]][entry[1][1]])
        given = text(resource.props["spec"]["limits"][key])
        reason = (
            f"no listed type fits within {key}: {given}, not even {name}"
            if name
            else f"no node fits within {key}: {given}"
        )
        yield Breach(reason, ("spec", "limits", key), value=given)


def _unlimited(resource: Resource, world: World) -> Iterator[Breach]:
    if not _is_gpu_node_pool(resource, world) or at(resource.props, "spec", "replicas") is not None:
        return
    limits = _limits(resource)
    if not limits:
        yield Breach("it has no limits, so pending pods can launch any number of GPU nodes", ("spec",))
    elif free := [name for name, size in (_types(resource, world) or {}).items() if not _room(limits, size)[1]]:
        yield Breach(f"a {free[0]} advertises none of {', '.join(limits)}, so no limit ever binds", ("spec", "limits"))


def _binds_early(resource: Resource, world: World) -> Iterator[Breach]:
    limits = _limits(resource)
    types = [size for size in (_types(resource, world) or {}).values() if GPU_RESOURCE in size] if limits else []
    if GPU_RESOURCE in limits and types:
        most, key = max((_room(limits, size)[0] * size[GPU_RESOURCE], _room(limits, size)[1]) for size in types)
        alone = max(limits[GPU_RESOURCE] // size[GPU_RESOURCE] * size[GPU_RESOURCE] for size in types)
        if 0 < most < alone:
            yield Breach(f"the limit on {key} stops it at {most:.0f} of its {alone:.0f} GPUs", ("spec", "limits", key))


def _consolidates(resource: Resource, world: World) -> Iterator[Breach]:
    if not _is_gpu_node_pool(resource, world):
        return
    disruption = at(resource.props, "spec", "disruption")
    policy = text(at(disruption, "consolidationPolicy")) or "WhenEmptyOrUnderutilized"
    blocked = any(
        text(at(budget, "nodes")) in ("0", "0%")
        and not at(budget, "schedule")
        and "Underutilized" in (items(at(budget, "reasons")) or ["Underutilized"])
        for budget in items(at(disruption, "budgets"))
    )
    if policy != "WhenEmpty" and not blocked and at(disruption, "consolidateAfter") != "Never":
        yield Breach(f"with {policy}, Karpenter evicts running jobs to save a node", ("spec", "disruption"))


RULES = (
    Rule(
        "gpu-pools-are-tainted",
        "A GPU pool repels pods that need no GPU, unless the site has only GPU nodes.",
        "Give it the taint nvidia.com/gpu:NoSchedule; in a site, remove gpu.taint: false",
        _untainted,
    ),
    Rule(
        "startup-taints-are-apart",
        "A NodePool lists a taint under startupTaints if, and only if, some agent removes it.",
        "Put a taint that an agent removes under startupTaints, and one that stays under taints",
        _misplaced_taints,
    ),
    Rule(
        "pool-requirements-agree",
        "Some node can meet all of a NodePool's requirements and labels.",
        "Remove or widen one of them",
        _contradictions,
    ),
    Rule(
        "pool-limits-allow-a-node",
        "At least one node fits within a NodePool's limits.",
        "Raise the limit; to pause a pool on purpose, waive this rule",
        _no_room,
    ),
    Rule(
        "gpu-pools-have-a-limit",
        "A GPU NodePool has a limit that its nodes count against.",
        "Limit nvidia.com/gpu; for MIG devices, nodes or cpu",
        _unlimited,
        "production",
    ),
    Rule(
        "gpu-limits-can-be-reached",
        "No other limit stops a NodePool short of its GPU limit.",
        "Raise that limit, or lower the one on GPUs",
        _binds_early,
        None,
    ),
    Rule(
        "gpu-jobs-are-not-consolidated",
        "Karpenter takes only empty GPU nodes away.",
        "Use consolidationPolicy: WhenEmpty; for a pool of services that may move, waive this rule",
        _consolidates,
        "production",
    ),
)
