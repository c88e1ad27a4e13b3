"""Reads what a plan needs out of a stack's state, and the names of other people's nodes out of the cluster."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from gpuyard.change.disruption import Live
from gpuyard.cli.stack import Stack
from gpuyard.kube.api import Object, labels_of
from gpuyard.kube.layout import label_changes
from gpuyard.kube.nodes import NODES
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.rendering import Rendering
from gpuyard.render.resource_types import RELEASE_TYPE
from gpuyard.render.sharing import EACH_NODE
from gpuyard.site.labels import POOL_LABEL
from gpuyard.tasks.pools import MarkNodes
from gpuyard.tasks.state_secrets import revealed
from gpuyard.waiting import Failure


def read_live(stack: Stack, rendering: Rendering, runs: Callable[[str], bool]) -> Live:
    """`runs` tells whether the Command of a name is run."""
    history, operator, specs = stack.history, None, {}
    for resource in (each for each in stack.resources if each["type"].startswith("kubernetes:")):
        inputs = revealed(resource.get("inputs") or {})
        if resource["type"] == RELEASE_TYPE and resource["urn"].endswith(f"::{RELEASE_NAME}"):
            operator = inputs
        elif "spec" in inputs:
            specs[inputs.get("kind"), inputs.get("metadata", {}).get("name")] = inputs["spec"]
    existing = {
        name: pool.nodes for name, pool in stack.site.node_pools.items() if pool.nodes and pool.state == "present"
    }
    nodes = _nodes(stack) if history.pool_sources or existing else []
    selected = {
        name: [node for node in nodes if source.selector.items() <= labels_of(node).items()]
        for name, source in existing.items()
        if nodes is not None
    }
    gpus, layouts = history.live_gpus(RELEASE_NAME), rendering.sharing.layouts
    marks = (history.last_request(MarkNodes, f"{name}/nodes") for name in existing)
    return Live(
        members=history.members,
        gpus=gpus,
        operator=operator,
        specs=specs,
        sources=history.pool_sources,
        nodes=None
        if nodes is None
        else {name: _names(n for n in nodes if labels_of(n).get(POOL_LABEL) == name) for name in history.pool_sources},
        taints={mark.pool: mark.taints for mark in marks if mark},
        selected={name: _names(its) for name, its in selected.items()},
        relabelled={
            name: _names(node for node in its if label_changes(node, layouts[name][EACH_NODE]))
            for name, its in selected.items()
            # A pool's first step drains nothing: it stops at a node that runs GPU pods.
            if name in gpus.layouts and name in layouts and runs(f"{name}/pool-gpus")
        },
        secrets=stack.secrets,
    )


def _nodes(stack: Stack) -> list[Object] | None:
    with suppress(Failure):
        return stack.api().items(NODES)
    return None


def _names(nodes: Iterable[Object]) -> list[str]:
    return sorted(node["metadata"]["name"] for node in nodes)
