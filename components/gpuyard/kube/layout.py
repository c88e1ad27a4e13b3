"""Gives a node's GPUs their layout, through the labels that the operator's pods follow."""

import re
from collections.abc import Collection, Mapping

from gpuyard.kube.api import Api, Object, labels_of
from gpuyard.kube.diagnosis import MIG_STATE, diagnose
from gpuyard.kube.dra import published_devices
from gpuyard.kube.drain import end_layout_drain, is_drained_for_layout
from gpuyard.kube.gpus import gpu_resources, offered, other_than
from gpuyard.kube.nodes import NODES, label_node, not_ready
from gpuyard.kube.operator import find_installed
from gpuyard.kube.pods import log_lines, pod_path, pods_on
from gpuyard.render.sharing import OURS, Layout
from gpuyard.site.labels import (
    ALLOCATION_LABEL,
    ALLOCATION_LABELS,
    DRA_LABEL,
    MIG_LABEL,
    PLUGIN_LABEL,
    PLUGIN_SWITCH,
    POOL_LABEL,
)
from gpuyard.site.mig import NO_MIG
from gpuyard.waiting import Failure, Report, Unreachable, wait_for

_NO_SHARING = {MIG_LABEL: NO_MIG, PLUGIN_LABEL: None}
# Between two allocations a node runs neither plugin.
_NO_PLUGIN = dict.fromkeys(ALLOCATION_LABELS["vfio"] | ALLOCATION_LABELS["dra"]) | {
    ALLOCATION_LABEL: "changing",
    PLUGIN_SWITCH: "false",
}
_PLUGIN_POD = re.compile(r"nvidia-(sandbox-)?device-plugin-daemonset-|dra-driver-nvidia-gpu-kubelet-plugin-")


def label_changes(node: Object, layout: Layout) -> dict[str, str | None]:
    """Someone else's value stays, unless the layout needs that label."""
    present = labels_of(node)
    undone = {key: value for key, value in _NO_SHARING.items() if present.get(key, "").startswith(OURS)}
    if ALLOCATION_LABEL in present:
        # Only "false" is ours: the operator sets that switch to anything else.
        undone |= {key: None for key in _NO_PLUGIN if key != PLUGIN_SWITCH or present.get(key) == "false"}
    if "paused-for" in present.get(DRA_LABEL, ""):
        present[DRA_LABEL] = "true"  # the driver's manager puts it back
    changes = {key: value for key, value in (undone | layout.labels).items() if present.get(key) != value}
    # Or the last layout's success would pass for this one's.
    return changes | ({MIG_STATE: None} if MIG_LABEL in changes else {})


def foreign_layouts(api: Api, shared_pools: Collection[str]) -> list[str]:
    """Our ConfigMaps take the place of those that such labels name."""
    nodes = {node["metadata"]["name"]: labels_of(node) for node in api.items(NODES)}
    return [
        f"{name} has {key}={labels[key]}, which the site's sharing would break. Put it in a pool's gpu, or remove it."
        for name, labels in sorted(nodes.items())
        for key in _NO_SHARING
        if labels.get(POOL_LABEL) not in shared_pools and not labels.get(key, OURS).startswith((OURS, NO_MIG))
    ]


def in_turn(api: Api, names: Collection[str]) -> list[str]:
    """First one that an earlier run left drained, and last those that are down."""
    nodes = {name: node for name in names if (node := api.get(f"{NODES}/{name}"))}
    return sorted(nodes, key=lambda name: (not is_drained_for_layout(nodes[name]), bool(not_ready(nodes[name])), name))


def relabel(api: Api, node: Object, layout: Layout, seconds: float, report: Report) -> None:
    """The DRA plugin never runs beside the device plugin, nor while GPUs are cut: it would not notice."""
    name, changes = node["metadata"]["name"], label_changes(node, layout)
    if ALLOCATION_LABEL in labels_of(node) | layout.labels:
        watch = _Watch(api, name, layout)
        label_node(api, name, _NO_PLUGIN, report)
        wait_for("its plugin to stop", watch.plugin_obstacle, seconds, report, watch.evidence)
        label_node(api, name, {key: value for key, value in changes.items() if key.startswith(MIG_LABEL)}, report)
        cuts = MIG_LABEL in changes or layout.has_mig
        wait_for("the MIG manager", lambda: watch.cut_obstacle(cuts), seconds, report, watch.evidence)
        changes = label_changes(watch.node(), layout)
    label_node(api, name, changes, report)


def await_layout(api: Api, name: str, layout: Layout, seconds: float, report: Report) -> None:
    watch = _Watch(api, name, layout)

    def obstacle() -> str | None:
        node = watch.node()
        undone = watch.restore(node, {k: v for k, v in label_changes(node, layout).items() if k in _NO_PLUGIN})
        if not (found := undone or watch.mig_obstacle(node, layout.has_mig) or watch.lack(node)):
            end_layout_drain(api, node)
        return found

    wait_for("the layout", obstacle, seconds, report, watch.evidence)


class _Watch:
    def __init__(self, api: Api, name: str, layout: Layout) -> None:
        self._api, self._name, self._layout, self._retried = api, name, layout, False

    def node(self) -> Object:
        if (node := self._api.get(f"{NODES}/{self._name}")) is None:
            raise Unreachable("the Node does not exist")
        return node

    def lack(self, node: Object) -> str | None:
        return other_than(self._name, offered(self._api, node), self._layout.resources)

    def restore(self, node: Object, labels: Mapping[str, str | None]) -> str | None:
        """The driver's manager puts back the labels that it found when it started, over any that came since."""
        if changes := {key: value for key, value in labels.items() if labels_of(node).get(key) != value}:
            self._api.patch(f"{NODES}/{self._name}", {"metadata": {"labels": changes}})
            return f"something has changed {', '.join(changes)} on {self._name}"
        return None

    def cut_obstacle(self, required: bool) -> str | None:
        node = self.node()
        return self.restore(node, _NO_PLUGIN) or self.mig_obstacle(node, required)

    def plugin_obstacle(self) -> str | None:
        if undone := self.restore(self.node(), _NO_PLUGIN):
            return undone
        pods = pods_on(self._api, self._name)
        if running := [name for pod in pods if _PLUGIN_POD.match(name := pod["metadata"]["name"])]:
            return f"{running[0]} still runs"
        offers = gpu_resources(self.node()) or published_devices(self._api, self._name)
        return f"{self._name} still offers GPUs" if offers else None

    def mig_obstacle(self, node: Object, required: bool) -> str | None:
        state = labels_of(node).get(MIG_STATE)
        if state == "failed" and self._retried:
            raise Failure(f"the MIG manager could not cut the GPUs of {self._name}.\n{self.evidence()}")
        if state == "failed":
            # It may have seen the label before its copy of the ConfigMap had the layout, and it never tries again.
            self._api.patch(f"{NODES}/{self._name}", {"metadata": {"labels": {MIG_STATE: None}}})
            for pod in _mig_managers(self._api, self._name):
                self._api.delete(pod_path(pod))
            self._retried = True
        if state not in ("success", None) or (required and state is None):
            return f"the MIG state of {self._name} is {state or 'not set yet'}"
        return None

    def evidence(self) -> str:
        api, node = self._api, self.node()
        logs = (line for pod in _mig_managers(api, self._name) for line in log_lines(api, pod))
        return "\n".join([*logs, *diagnose(api, find_installed(api), node, self.lack(node))])


def _mig_managers(api: Api, name: str) -> list[Object]:
    return pods_on(api, name, labelSelector="app=nvidia-mig-manager")
