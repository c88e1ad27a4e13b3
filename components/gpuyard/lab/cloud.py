"""What Karpenter's kwok cloud offers: whatever a site's pools ask for."""

from collections.abc import Sequence
from typing import Any

from gpuyard.site import Gpus, InstanceType, KarpenterSource, NodePool, Site
from gpuyard.site.gpus import card_count, implied_arch
from gpuyard.site.labels import ARCH_LABEL, GPU_RESOURCE, INSTANCE_TYPE_LABEL

CHART = {"name": "karpenter-kwok", "repository": "https://charts.example.com", "version": "1.14.1"}
NODE_CLASS = {"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass"}
NODE_CLASS_REF = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass"}
MADE_UP = "32 CPUs, 256Gi of memory and, in a GPU pool, one L4"

_OFFERED = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "lab"}


def types_of(site: Site, name: str) -> dict[str, InstanceType]:
    """Those that a pool may launch. One that the catalogue lacks is made up."""
    pool = site.node_pools[name]
    if pool.karpenter is None:
        return {}
    names = pool.karpenter.instance_types or _asked(pool.karpenter, INSTANCE_TYPE_LABEL)
    fitting = [key for key, each in site.catalog.instance_types.items() if bool(each.gpus) == bool(pool.gpu)]
    made_up = InstanceType(cpu="32", memory="256Gi", gpus=(Gpus(model="l4"),) if pool.gpu else ())
    return {key: site.catalog.instance_types.get(key, made_up) for key in names or fitting or [f"lab-{name}"]}


def offered(sites: Sequence[Site]) -> list[dict[str, Any]]:
    """In the form of the cloud's file."""
    found: dict[str, tuple[InstanceType, list[NodePool]]] = {}
    for site in sites:
        for name, pool in site.node_pools.items():
            for key, size in types_of(site, name).items():
                found.setdefault(key, (size, []))[1].append(pool)
    return [_offer(name, size, [p.karpenter for p in pools if p.karpenter]) for name, (size, pools) in found.items()]


def _offer(name: str, size: InstanceType, sources: list[KarpenterSource]) -> dict[str, Any]:
    capacities, zones = (
        sorted({value for each in sources for value in _asked(each, key) or [default]})
        for key, default in _OFFERED.items()
    )
    places = (dict(zip(_OFFERED, (capacity, zone), strict=True)) for capacity in capacities for zone in zones)
    requirements = ([{"key": k, "operator": "In", "values": [v]} for k, v in each.items()] for each in places)
    return {
        "name": name,
        "architecture": implied_arch(size.gpus) or min(_asked(sources[0], ARCH_LABEL), default="amd64"),
        "operatingSystems": ["linux"],
        "resources": {"cpu": size.cpu, "memory": size.memory, "pods": "110", GPU_RESOURCE: str(card_count(size.gpus))},
        "offerings": [{"Price": 1, "Available": True, "Requirements": each} for each in requirements],
    }


def _asked(source: KarpenterSource, key: str) -> tuple[str, ...]:
    return next((each.values for each in source.requirements if (each.key, each.operator) == (key, "In")), ())
