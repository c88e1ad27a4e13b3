"""Karpenter's release, NodeClasses and NodePools."""

import hashlib
from collections.abc import Mapping
from typing import Any

from gpuyard.render.releases import Release, release
from gpuyard.render.scheduling import CILIUM_STARTUP_TAINT, pool_labels
from gpuyard.render.sharing import Layout
from gpuyard.render.values import filled
from gpuyard.site import (
    KarpenterSettings,
    KarpenterSource,
    Mirror,
    NodeClass,
    NodeClassRef,
    NodePool,
    Requirement,
    Taint,
)
from gpuyard.site.fields import Model
from gpuyard.site.labels import GPU_RESOURCE, INSTANCE_TYPE_LABEL, NODE_POOL_LABEL

# Tells the policy pack, which sees one resource at a time, why a GPU pool has no taint.
GPU_ONLY_ANNOTATION = "gpuyard.io/gpu-only-site"


def karpenter_release(settings: KarpenterSettings, mirror: Mirror | None) -> Release | None:
    if settings.mode != "install" or settings.chart is None:
        return None
    return release("karpenter", settings.namespace, settings.chart, settings.chart.version, mirror, settings.values)


def node_class_manifest(name: str, node_class: NodeClass) -> dict[str, Any]:
    return {
        "apiVersion": node_class.api_version,
        "kind": node_class.kind,
        "metadata": {"name": name},
        "spec": node_class.spec,
    }


def node_class_of(source: KarpenterSource, ours: Mapping[str, NodeClass]) -> NodeClassRef:
    return source.node_class_ref or ours[str(source.node_class)].ref(str(source.node_class))


def node_labels(name: str, pool: NodePool, layouts: Mapping[str, Layout]) -> dict[str, str]:
    return pool_labels(name, pool) | next(iter(layouts.values()), Layout()).labels


def startup_taints(source: KarpenterSource, cni: str) -> list[Taint]:
    taints = [*([CILIUM_STARTUP_TAINT] if cni == "cilium" else []), *source.startup_taints]
    return sorted({taint.identity: taint for taint in taints}.values(), key=str)


def node_pool_manifest(
    name: str,
    pool: NodePool,
    source: KarpenterSource,
    node_class: NodeClassRef,
    cni: str,
    gpu_only: bool,
    layouts: Mapping[str, Layout],
) -> dict[str, Any]:
    requirements = list(source.requirements)
    if source.instance_types:
        types = tuple(sorted(set(source.instance_types)))
        requirements.insert(0, Requirement(key=INSTANCE_TYPE_LABEL, operator="In", values=types))
    template = {"nodeClassRef": node_class.model_dump(), "requirements": [_plain(each) for each in requirements]}
    template |= filled(
        taints=[taint.manifest() for taint in sorted(pool.all_taints, key=str)],
        startupTaints=[taint.manifest() for taint in startup_taints(source, cni)],
        expireAfter=source.expire_after,
        terminationGracePeriod=source.termination_grace_period,
    )
    excused = gpu_only and pool.gpu and not pool.gpu.taint
    return {
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": filled(name=name, annotations=excused and {GPU_ONLY_ANNOTATION: "true"}),
        "spec": filled(
            template={"metadata": {"labels": node_labels(name, pool, layouts)}, "spec": template},
            limits=source.limits,
            disruption=filled(
                consolidationPolicy=source.disruption.consolidation_policy,
                consolidateAfter=source.disruption.consolidate_after,
                budgets=[_plain(budget) for budget in source.disruption.budgets],
            ),
            weight=source.weight,
        ),
    }


def node_overlay_manifests(name: str, layouts: Mapping[str, Layout]) -> list[dict[str, Any]]:
    """Karpenter knows only a type's cards: it would launch nothing for a MIG device, and too much for a share."""
    return [
        {
            "apiVersion": "karpenter.sh/v1alpha1",
            "kind": "NodeOverlay",
            "metadata": {"name": f"{name}-{hashlib.sha256(instance_type.encode()).hexdigest()[:8]}"},
            "spec": {
                "requirements": [
                    {"key": NODE_POOL_LABEL, "operator": "In", "values": [name]},
                    {"key": INSTANCE_TYPE_LABEL, "operator": "In", "values": [instance_type]},
                ],
                "capacity": {
                    resource: str(count) for resource, count in ({GPU_RESOURCE: 0} | layout.resources).items()
                },
            },
        }
        for instance_type, layout in layouts.items()
        if layout.labels
    ]


def _plain(model: Model) -> dict[str, Any]:
    return model.model_dump(mode="json", by_alias=True, exclude_defaults=True)
