"""The GPU Operator's release."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpuyard.render.merging import merge
from gpuyard.render.releases import Release, release, with_defaults
from gpuyard.render.scheduling import tolerations
from gpuyard.render.values import given_value, value_at
from gpuyard.site import Chart, GpuOperatorSettings, Mirror, NodePool, Taint
from gpuyard.site.checks.addons import uses_nri
from gpuyard.site.findings import Finding, Place
from gpuyard.site.labels import GPU_RESOURCE, SERVER_LABEL
from gpuyard.site.model import Distribution

RELEASE_NAME = "gpu-operator"
NAMESPACE_LABELS = {"pod-security.kubernetes.io/enforce": "privileged", "gpuyard.io/gpu-operator": "installed"}

_NVIDIA_REPOSITORY = "https://helm.ngc.nvidia.com/nvidia"
RANCHER_SOCKET = "/run/k3s/containerd/containerd.sock"
_VALUES: Place = ("gpuOperator", "values")
# A list in the values replaces the chart's own, so ours starts with the chart's defaults.
_CHART_TAINT = Taint(key=GPU_RESOURCE, effect="NoSchedule")
_CONTROL_PLANE_TAINT = Taint(key=SERVER_LABEL, effect="NoSchedule")
_REMEDIES = {
    "driver": "Remove it, and set each pool's gpu.driver.source and version",
    "sandboxWorkloads": "Remove it: it follows from gpu.allocation: vfio, for as long as a node has that",
    "toolkit": "Remove it: RKE2 runs its own containerd",
    "devicePlugin": "Remove it: nodes need the device plugin, and its config follows from the pools' sharing",
    "mig": "Remove it: it follows from the pools' sharing",
    "migManager": "Remove it, and set each pool's gpu.mig",
    "cdi": "Remove it: without CDI every GPU pod needs a RuntimeClass, and NRI cannot work",
}


def operator_release(
    settings: GpuOperatorSettings,
    pools: Collection[NodePool],
    distribution: Distribution,
    mirror: Mirror | None,
    conflicts: list[Finding],
    for_pools: Mapping[str, Any],
) -> Release:
    derived = merge(_derived(settings, pools, distribution), for_pools, (), str, [])
    values = merge(derived, settings.values, _VALUES, lambda at: _REMEDIES.get(str(at[2]), "Remove it"), conflicts)
    if distribution != "other":
        conflicts.extend(_foreign_runtime(settings.values))
    return nvidias_release(RELEASE_NAME, settings.namespace, settings.chart, settings.version, mirror, values)


def nvidias_release(
    name: str, namespace: str, given: Chart, version: str, mirror: Mirror | None, values: dict[str, Any]
) -> Release:
    chart = with_defaults(given, name, _NVIDIA_REPOSITORY)
    return release(name, namespace, chart, version, mirror, values)


def needs_our_release(place: Place, settings: GpuOperatorSettings) -> Finding:
    reason = f"this is set through the operator's release, and gpuOperator.mode is {settings.mode}"
    return Finding(place, reason, "Use mode: install, or have the operator's owner set it")


def installs_nfd(settings: GpuOperatorSettings) -> bool:
    return given_value(settings, "nfd", "enabled") is not False


def _derived(settings: GpuOperatorSettings, pools: Collection[NodePool], distribution: Distribution) -> dict[str, Any]:
    taints = [_CHART_TAINT, *(taint for pool in pools for taint in pool.all_taints)]
    values: dict[str, Any] = {
        "daemonsets": {"tolerations": tolerations(taints)},
        "devicePlugin": {"enabled": True},
        "node-feature-discovery": {"worker": {"tolerations": tolerations([_CONTROL_PLANE_TAINT, *taints])}},
    }
    if distribution != "other" or uses_nri(settings):
        values["cdi"] = {"enabled": True}
    if distribution != "other" and not uses_nri(settings):
        values["toolkit"] = {"env": [{"name": "CONTAINERD_SOCKET", "value": RANCHER_SOCKET}]}
    return values


def _foreign_runtime(values: dict[str, Any]) -> Iterator[Finding]:
    entries = value_at(values, "toolkit", "env")
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        name, value = (entry.get("name"), entry.get("value")) if isinstance(entry, dict) else (None, None)
        place = (*_VALUES, "toolkit", "env", index)
        if name in ("CONTAINERD_CONFIG", "RUNTIME_CONFIG"):
            reason = "RKE2 writes containerd's config itself, and this setting breaks nodes at their next reboot"
            yield Finding((*place, "name"), reason, "Remove it", name)
        elif name in ("CONTAINERD_SOCKET", "RUNTIME_SOCKET") and value != RANCHER_SOCKET:
            yield Finding((*place, "value"), "this is not containerd's socket here", _REMEDIES["toolkit"], value)
