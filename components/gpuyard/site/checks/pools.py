"""Checks of node pools."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.labels import (
    ALLOCATION_LABELS,
    ARCH_LABEL,
    DRA_LABEL,
    DRIVER_LABEL,
    GPU_RESOURCE,
    HOSTNAME_LABEL,
    in_domain,
    kubelet_may_set,
)
from gpuyard.site.model import Site
from gpuyard.site.pools import NodePool
from gpuyard.site.selection import Selection

_SET_BY_KUBELET = (HOSTNAME_LABEL, ARCH_LABEL, "kubernetes.io/os")
_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods", "nodes", GPU_RESOURCE)
_MAKE_GPU_POOL = "Add `gpu: {}` to the pool, so that its nodes are tainted and their GPUs are verified"


def each(site: Site, check: Callable[[Place, NodePool], Iterable[Finding]]) -> Iterator[Finding]:
    for name, pool in site.node_pools.items():
        yield from check(("nodePools", name), pool)


def source(place: Place, pool: NodePool) -> Iterator[Finding]:
    if pool.karpenter or pool.nodes:
        for key in sorted(pool.model_fields_set & {"rollout", "revision"}):
            yield Finding((*place, key), "gpuyard restarts only its own hosts", "Remove it")
    if len(pool.sources) != 1 and (pool.sources or pool.state == "present"):
        reason = f"a pool has one source of nodes, and this has {' and '.join(pool.sources) or 'none'}"
        yield Finding(place, reason, "Give exactly one of hosts, machines, karpenter and nodes")
    picked = None if pool.machines else pool.hosts
    if picked and bool(picked.names) == (picked.selector is not None):
        yield Finding((*place, "hosts"), "hosts are picked by names or by a selector", "Give exactly one of them")
    elif picked and picked.names and picked.replicas is not None:
        remedy = "Remove it, or use a selector"
        yield Finding((*place, "hosts", "replicas"), "names already say how many", remedy, picked.replicas)
    if pool.karpenter and (pool.karpenter.node_class is None) == (pool.karpenter.node_class_ref is None):
        remedy = "Give nodeClassRef for someone else's, or nodeClass for one under karpenter.nodeClasses"
        yield Finding((*place, "karpenter"), "a Karpenter pool needs exactly one NodeClass", remedy)
    if pool.rke2.config and pool.nodes:
        yield Finding((*place, "rke2"), "gpuyard does not configure these nodes' RKE2", "Remove it")


def labels_and_taints(place: Place, pool: NodePool) -> Iterator[Finding]:
    yield from reserved_labels(pool.labels, (*place, "labels"))
    yield from _allocation_labels(pool, pool.labels, (*place, "labels"))
    seen = set()
    for taint in pool.taints:
        if pool.gpu and taint.key == GPU_RESOURCE:
            remedy = "Remove it; gpu.taint.value sets its value"
            yield Finding((*place, "taints"), "a GPU pool has this taint already", remedy, str(taint))
        elif taint.identity in seen:
            remedy = "Keep one of them"
            yield Finding((*place, "taints"), "two taints have this key and effect", remedy, str(taint))
        seen.add(taint.identity)
    if pool.karpenter is None:
        return
    for key in (key for key in pool.labels if not kubelet_may_set(key) and key not in _SET_BY_KUBELET):
        reason, remedy = (
            "Karpenter before 1.9 refuses most labels of this domain",
            "Check its version, or use another key",
        )
        yield Finding((*place, "labels", key), reason, remedy, severity="warning")
    for key in pool.karpenter.limits:
        if key not in _RESOURCES and ("/" not in key or key.lower() in (GPU_RESOURCE, f"{GPU_RESOURCE}s")):
            remedy = f"Use {GPU_RESOURCE}" if "gpu" in key.lower() else suggest(key, _RESOURCES)
            yield Finding(
                (*place, "karpenter", "limits", key), "no node has this resource, so it limits nothing", remedy
            )
    for taint in pool.karpenter.startup_taints:
        if taint.key == GPU_RESOURCE or taint.identity in seen:
            reason = "nothing removes this taint, so Karpenter would never count the node as initialised"
            yield Finding((*place, "karpenter", "startupTaints"), reason, "Remove it from startupTaints", str(taint))
    for index, requirement in enumerate(pool.karpenter.requirements):
        if _karpenter_owns(requirement.key) or requirement.key == HOSTNAME_LABEL:
            at = (*place, "karpenter", "requirements", index, "key")
            yield Finding(at, "Karpenter allows no requirement on this label", "Remove it", requirement.key)


def reserved_labels(labels: Mapping[str, str], place: Place) -> Iterator[Finding]:
    for key in labels:
        if key == DRIVER_LABEL:
            yield Finding((*place, key), "this label follows from the pool", "Set gpu.driver.source instead")
        elif key == DRA_LABEL:
            yield Finding((*place, key), "this label follows from the pool", "Set gpu.allocation: dra instead")
        elif key in _SET_BY_KUBELET or in_domain(key, "gpuyard.io") or _karpenter_owns(key):
            yield Finding((*place, key), "this label is set by Kubernetes, Karpenter or gpuyard", "Use another key")


def _allocation_labels(pool: NodePool, labels: Mapping[str, str], place: Place) -> Iterator[Finding]:
    allocation = pool.gpu.allocation if pool.gpu else "devicePlugin"
    for key, value in ALLOCATION_LABELS[allocation].items():
        if key != DRA_LABEL and in_domain(key, "nvidia.com") and labels.get(key, value) != value:
            reason = f"gpu.allocation: {allocation} sets this label to {value!r}"
            yield Finding((*place, key), reason, "Remove it", labels[key])


def _karpenter_owns(key: str) -> bool:
    return in_domain(key, "karpenter.sh") and key != "karpenter.sh/capacity-type"


def members(site: Site, selection: Selection) -> Iterator[Finding]:
    for name, pool_name in sorted(selection.pool_of.items()):
        host, pool = site.hosts[name], site.node_pools[pool_name]
        if pool.gpu and not host.gpus:
            remedy = "Declare its cards, as in gpus: {model: h100-80gb, count: 8}, or move it to another pool"
            yield Finding(("hosts", name, "gpus"), f"it is in the GPU pool {pool_name} but has no GPUs", remedy)
        if host.gpus and not pool.gpu:
            yield Finding(("nodePools", pool_name), f"{name} has GPUs, but this is not a GPU pool", _MAKE_GPU_POOL)
        yield from _allocation_labels(pool, host.labels, ("hosts", name, "labels"))
        for key, value in host.labels.items():
            if pool.labels.get(key, value) != value:
                reason = f"its pool, {pool_name}, sets this label to {pool.labels[key]!r}"
                yield Finding(("hosts", name, "labels", key), reason, "Set it in one place", value)


def shared_nodes(site: Site) -> Iterator[Finding]:
    selectors = {
        name: pool.nodes.selector for name, pool in site.node_pools.items() if pool.nodes and pool.state == "present"
    }
    for name, selector in selectors.items():
        for key, value in site.node_pools[name].labels.items():
            if selector.get(key, value) != value:
                reason = "it would overwrite the label that picks the pool's nodes"
                yield Finding(("nodePools", name, "labels", key), reason, "Use another key", value)
        for other, wider in selectors.items():
            if wider.items() < selector.items() or (wider == selector and other < name):
                reason = f"all of its nodes are in the pool {other} too"
                yield Finding(("nodePools", name, "nodes", "selector"), reason, "Select different nodes")


def instance_types(site: Site) -> Iterator[Finding]:
    for name, pool in site.node_pools.items():
        if pool.nodes and pool.nodes.gpus and not pool.gpu:
            yield Finding(("nodePools", name), "its nodes have GPUs, but this is not a GPU pool", _MAKE_GPU_POOL)
        for type_name in pool.karpenter.instance_types if pool.karpenter else ():
            known = site.catalog.instance_types.get(type_name)
            place = ("nodePools", name, "karpenter", "instanceTypes")
            if known and pool.gpu and not known.gpus:
                yield Finding(place, "the catalog gives this type no GPUs", "Remove it from this GPU pool", type_name)
            if known and known.gpus and not pool.gpu:
                yield Finding(place, "this type has GPUs, but the pool is not a GPU pool", _MAKE_GPU_POOL, type_name)


def room_for_addons(site: Site, selection: Selection) -> Iterator[Finding]:
    if site.existing_cluster or not site.servers or selection.shortages or site.machines.findings:
        return
    if any(len(pool.sources) > 1 for pool in site.node_pools.values()):
        return
    untainted = [(name, pool.hosts) for name, pool in site.node_pools.items() if pool.takes_any_pod and pool.hosts]
    if not any(selection.hosts_of(name) or set(source.names) - site.hosts.keys() for name, source in untainted):
        yield Finding(
            ("nodePools",),
            "every host is tainted, so ingress, metrics-server and the operator have nowhere to run",
            "Add a pool of hosts without taints (it may name a server), or set gpu.taint: false on a GPU-only site",
        )
