"""The kinds of node that a pod could run on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuyard.render.rendering import Rendering
from gpuyard.render.resource_types import NODE_POOL_TYPE, POOL_TYPE
from gpuyard.render.scheduling import pool_labels
from gpuyard.render.sharing import EACH_NODE, Layout
from gpuyard.site import Taint
from gpuyard.site.fields import amount
from gpuyard.site.labels import (
    ARCH_LABEL,
    GPU_RESOURCE,
    HOSTNAME_LABEL,
    INSTANCE_TYPE_LABEL,
    NODE_POOL_LABEL,
    PLUGIN_LABEL,
    POOL_LABEL,
)
from gpuyard_policies.resource import Resource, at, entries, items, known, text


@dataclass(frozen=True)
class Machine:
    pool: str
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    # Its GPU resources, and its CPUs and memory where they are known. None is for any GPUs at all.
    offers: Mapping[str, float] | None = field(default_factory=dict)
    # Its GPUs are time slices or MPS shares.
    shares: bool = False
    # It may have labels of any kind that we do not know.
    foreign: bool = True


def machines_of(rendering: Rendering | None, resources: Sequence[Resource]) -> list[Machine]:
    machines = list(_of_site(rendering)) if rendering else []
    ours = set(rendering.site.node_pools if rendering else ())
    for resource in resources:
        template = at(resource.props, "spec", "template") if resource.type == NODE_POOL_TYPE else None
        if template and (name := str(resource.place[-1])) not in ours:
            labels = {key: text(value) for key, value in entries(at(template, "metadata", "labels")).items()}
            labels[NODE_POOL_LABEL] = known(resource.props, "metadata", "name") or resource.name
            offers: dict[str, float] | None = None if launches_gpus(resource.props["spec"]) else {}
            machines.append(Machine(name, labels, taints_in(at(template, "spec", "taints")), offers))
    ours |= {machine.pool for machine in machines}
    for resource in (each for each in resources if each.type == POOL_TYPE and each.name not in ours):
        taints = taints_in(resource.props.get("taints"))
        machines.append(
            Machine(resource.name, {POOL_LABEL: resource.name}, taints, None if resource.props["gpu"] else {})
        )
    return machines


def launches_gpus(spec: Any) -> bool:
    limits = entries(at(spec, "limits"))
    limited = any(key.startswith("nvidia.com/") and text(limits[key]) != "0" for key in limits)
    return limited or any(
        "gpu" in text(at(each, "key")).rpartition("/")[2]
        and at(each, "operator") in ("In", "Exists", "Gt", "Gte")
        and items(at(each, "values")) != (["0"] if each["operator"] in ("In", "Gte") else None)
        for each in items(at(spec, "template", "spec", "requirements"))
    )


def taints_in(given: Any) -> list[Taint]:
    """As they are: the API server is the judge of their form."""
    return [
        Taint.model_construct(key=text(at(each, "key")), value=text(at(each, "value")), effect=at(each, "effect"))
        for each in items(given)
    ]


def _of_site(rendering: Rendering) -> Iterator[Machine]:
    site, layouts = rendering.site, rendering.sharing.layouts
    for name, node in rendering.nodes.items():
        layout = layouts.get(node.pool or "", {}).get(name, Layout())
        labels = node.labels | layout.labels | {ARCH_LABEL: node.arch, HOSTNAME_LABEL: name}
        yield Machine(node.pool or "(servers)", labels, node.taints, layout.resources, PLUGIN_LABEL in labels, False)
    for name, pool in site.node_pools.items():
        if pool.hosts or pool.state == "absent":
            continue
        for unit in (pool.karpenter.instance_types if pool.karpenter else ()) or (EACH_NODE,):
            layout, size = layouts.get(name, {}).get(unit, Layout()), site.catalog.instance_types.get(unit)
            labels = pool_labels(name, pool) | layout.labels | (pool.nodes.selector if pool.nodes else {})
            offers: dict[str, float] = dict(layout.resources) or ({GPU_RESOURCE: float("inf")} if pool.gpu else {})
            offers |= {"cpu": amount(size.cpu), "memory": amount(size.memory)} if size else {}
            labels |= {} if unit == EACH_NODE else {INSTANCE_TYPE_LABEL: unit}
            labels |= {NODE_POOL_LABEL: name} if pool.karpenter else {}
            yield Machine(name, labels, pool.all_taints, offers, PLUGIN_LABEL in labels)
