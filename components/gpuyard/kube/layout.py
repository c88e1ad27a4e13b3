"""Gives a node's GPUs their layout, through the two labels that the operator's pods follow."""

import re
from collections import Counter
from collections.abc import Collection

from gpuyard.kube.api import Api, Object, labels_of
from gpuyard.kube.drain import end_layout_drain, is_drained_for_layout
from gpuyard.kube.gpus import diagnose, gpu_resources
from gpuyard.kube.nodes import NODES, not_ready
from gpuyard.kube.operator import find_installed
from gpuyard.render.sharing import OURS, Layout
from gpuyard.site.labels import MIG_LABEL, PLUGIN_LABEL, POOL_LABEL
from gpuyard.waiting import Failure, Report, wait_for

_MIG_STATE = f"{MIG_LABEL}.state"
_NO_SHARING = {MIG_LABEL: "all-disabled", PLUGIN_LABEL: None}


def label_changes(node: Object, layout: Layout) -> dict[str, str | None]:
    """Someone else's value stays, unless the layout needs that label."""
    present = labels_of(node)
    undone = {key: value for key, value in _NO_SHARING.items() if present.get(key, "").startswith(OURS)}
    changes = {key: value for key, value in (undone | layout.labels).items() if present.get(key) != value}
    # Or the last layout's success would pass for this one's.
    return changes | ({_MIG_STATE: None} if MIG_LABEL in changes else {})


def foreign_layouts(api: Api, shared_pools: Collection[str]) -> list[str]:
    """Our ConfigMaps take the place of those that such labels name."""
    nodes = {node["metadata"]["name"]: labels_of(node) for node in api.items(NODES)}
    return [
        f"{name} has {key}={labels[key]}, which the site's sharing would break. Put it in a pool's gpu, or remove it."
        for name, labels in sorted(nodes.items())
        for key in _NO_SHARING
        if labels.get(POOL_LABEL) not in shared_pools and not labels.get(key, OURS).startswith((OURS, "all-disabled"))
    ]


def in_turn(api: Api, names: Collection[str]) -> list[str]:
    """First one that an earlier run left drained, and last those that are down."""
    nodes = {name: node for name in names if (node := api.get(f"{NODES}/{name}"))}
    return sorted(nodes, key=lambda name: (not is_drained_for_layout(nodes[name]), bool(not_ready(nodes[name])), name))


def await_layout(api: Api, name: str, layout: Layout, seconds: float, report: Report) -> None:
    retried = False

    def obstacle() -> str | None:
        nonlocal retried
        if (node := api.get(f"{NODES}/{name}")) is None:
            return "the Node does not exist"
        state = labels_of(node).get(_MIG_STATE)
        if state == "failed" and retried:
            raise Failure(f"the MIG manager could not cut the GPUs of {name}.\n{evidence()}")
        if state == "failed":
            # It may have seen the label before its copy of the ConfigMap had the layout, and it never tries again.
            api.patch(f"{NODES}/{name}", {"metadata": {"labels": {_MIG_STATE: None}}})
            for pod in _mig_managers(api, name):
                api.delete(pod)
            retried = True
        if state not in ("success", None) or (layout.has_mig and state is None):
            return f"the MIG state of {name} is {state or 'not set yet'}"
        if _by_size(found := gpu_resources(node)) != _by_size(layout.resources):
            return f"{name} advertises {_listed(found)}, not {_listed(layout.resources)}"
        end_layout_drain(api, node)
        return None

    def evidence() -> str:
        node = api.get(f"{NODES}/{name}")
        return "\n".join([*(diagnose(api, find_installed(api), node) if node else ()), *_mig_logs(api, name)])

    wait_for("the layout", obstacle, seconds, report, evidence)


def _mig_managers(api: Api, name: str) -> list[str]:
    pods = api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={name}", labelSelector="app=nvidia-mig-manager")
    return ["/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"]) for pod in pods]


def _mig_logs(api: Api, name: str) -> list[str]:
    try:
        logs = [api.text(f"{pod}/log", tailLines="8", limitBytes="2000") for pod in _mig_managers(api, name)]
    except Failure:
        return []  # a container that never started has no log
    return [f"  {line}" for log in logs for line in log.splitlines()]


def _listed(resources: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in resources.items()) or "no GPU"


def _by_size(resources: dict[str, int]) -> Counter[str]:
    """A device plugin before v0.20 may list a profile with an ending, such as +me, under the plain one's name."""
    counts: Counter[str] = Counter()
    for name, count in resources.items():
        counts[re.sub(r"(?<=\dgb).+", "", name)] += count
    return counts
