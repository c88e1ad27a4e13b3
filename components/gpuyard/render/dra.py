"""NVIDIA's DRA driver, and the site's GPU classes as DeviceClasses and claims."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from gpuyard.render.allocation import DRA_DRIVER
from gpuyard.render.merging import merge
from gpuyard.render.modes import OPERATOR_DRIVER_ROOT, Modes
from gpuyard.render.operator import nvidias_release
from gpuyard.render.releases import Release
from gpuyard.render.scheduling import tolerations
from gpuyard.render.values import given_value, value_at
from gpuyard.site import ClassSharing, Finding, GpuClass, GpuOperatorSettings, Mirror, NodePool
from gpuyard.site.fields import gibibytes
from gpuyard.site.gpu_catalog import GpuModel
from gpuyard.site.labels import DRA_LABEL

DRA_RELEASE = "dra-driver-nvidia-gpu"
DRA_API = "resource.k8s.io/v1"
CLASS_LABEL = "gpuyard.io/gpu-class"

# A card reports less than its data sheet says: with ECC on, fifteen sixteenths.
_REPORTED_SHARE = 0.93
_STRATEGIES = {"timeSlicing": ("TimeSlicing", "TimeSlicingSettings"), "mps": ("MPS", "MPSSupport")}
_ATTRIBUTES = f"device.attributes[{json.dumps(DRA_DRIVER)}]"
_CAPACITY = f"device.capacity[{json.dumps(DRA_DRIVER)}]"


def dra_release(
    settings: GpuOperatorSettings,
    pools: Collection[NodePool],
    modes: Modes,
    mirror: Mirror | None,
    conflicts: list[Finding],
) -> Release:
    taints = [taint for pool in pools if pool.gpu for taint in pool.all_taints]
    derived = {
        "gpuResourcesEnabledOverride": True,
        "nvidiaDriverRoot": modes.driver_path,
        "resources": {"gpus": {"enabled": True}},
        "featureGates": dict.fromkeys(modes.dra_gates, True),
        "kubeletPlugin": {"nodeSelector": {DRA_LABEL: "true"}, "tolerations": tolerations(taints)},
    }
    place, remedy = ("gpuOperator", "dra", "values"), "Remove it: it follows from the pools and gpuClasses"
    values = merge(derived, settings.dra.values, place, lambda _: remedy, conflicts)
    if settings.namespace == "default" and not (values.get("allowDefaultNamespace") or values.get("namespaceOverride")):
        reason = "NVIDIA's DRA driver goes there too, and its chart refuses this namespace"
        remedy = "Use another, or set gpuOperator.dra.values.allowDefaultNamespace: true"
        conflicts.append(Finding(("gpuOperator", "namespace"), reason, remedy, settings.namespace))
    # Only NVLink between nodes needs these, so they are off unless the values say otherwise.
    values["resources"].setdefault("computeDomains", {"enabled": False})
    return nvidias_release(DRA_RELEASE, settings.namespace, settings.dra.chart, settings.dra.version, mirror, values)


def dra_path(root: str | None, settings: GpuOperatorSettings) -> str | None:
    """Where the values have put the driver, if not at `root`. The operator's own is where the operator is told."""
    if root == OPERATOR_DRIVER_ROOT:
        given = given_value(settings, "hostPaths", "driverInstallDir")
    else:
        given = settings.dra.values.get("nvidiaDriverRoot")
    return given if root and isinstance(given, str) and given != root else None


def feature_gates(
    classes: Collection[GpuClass], live: Collection[str], settings: GpuOperatorSettings
) -> tuple[str, ...]:
    """One that no class needs stays on until the values turn it off."""
    kept = {gate for gate in live if value_at(settings.dra.values, "featureGates", gate) is not False}
    return tuple(sorted(kept | {_STRATEGIES[each.sharing.strategy][1] for each in classes if each.sharing}))


def class_faults(
    classes: Mapping[str, GpuClass], offered: Collection[tuple[GpuModel, str | None]]
) -> Iterator[Finding]:
    """`offered` are the cards of the DRA pools, whole or with one of their profiles."""
    listed = ", ".join(sorted({f"{card.name} {profile or 'whole'}" for card, profile in offered}))
    for name, wanted in classes.items():
        if not any(wanted.takes(*device) for device in offered):
            remedy = f"They offer: {listed}" if offered else "Give a pool that has nodes gpu.allocation: dra"
            yield Finding(("gpuClasses", name), "no DRA pool has such a device", remedy)


def class_manifests(name: str, wanted: GpuClass) -> list[dict[str, Any]]:
    """The DeviceClass first. All that may change is in it, since a claim and a template cannot."""
    labels = {CLASS_LABEL: name}
    spec: dict[str, Any] = {"selectors": [{"cel": {"expression": selector(wanted)}}]}
    if wanted.sharing:
        spec["config"] = [{"opaque": {"driver": DRA_DRIVER, "parameters": _sharing(wanted.sharing, wanted.profile)}}]
    request = {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": name}}]}}
    # Only the users of one claim share a device: a template would give each pod its own.
    kind, body = ("ResourceClaim", request) if wanted.sharing else ("ResourceClaimTemplate", {"spec": request})
    claims = [
        {
            "apiVersion": DRA_API,
            "kind": kind,
            "metadata": {"name": name, "namespace": each, "labels": labels},
            "spec": body,
        }
        for each in sorted(set(wanted.namespaces))
    ]
    metadata = {"name": name, "labels": labels}
    return [{"apiVersion": DRA_API, "kind": "DeviceClass", "metadata": metadata, "spec": spec}, *claims]


def claim_of(name: str, wanted: GpuClass) -> dict[str, str]:
    """An entry for a pod's resourceClaims."""
    return {"name": "gpu", "resourceClaimName" if wanted.sharing else "resourceClaimTemplateName": name}


def selector(wanted: GpuClass) -> str:
    """A key that a device lacks is an error, which ends the scheduling of the pod: so each is tested for first."""

    def attribute(key: str, test: str, text: str) -> str:
        return f"has({_ATTRIBUTES}.{key}) && {_ATTRIBUTES}.{key}{test.format(json.dumps(text))}"

    tests = [
        f"device.driver == {json.dumps(DRA_DRIVER)}",
        attribute("type", " == {}", "mig" if wanted.profile else "gpu"),
    ]
    if wanted.profile:
        tests.append(attribute("profile", " == {}", wanted.profile))
    if wanted.card:
        tests.append(attribute("productName", ".matches({})", wanted.card.product))
    if wanted.min_memory:
        least = int(gibibytes(wanted.min_memory) * 1024 * _REPORTED_SHARE)
        tests.append(f'has({_CAPACITY}.memory) && {_CAPACITY}.memory.compareTo(quantity("{least}Mi")) >= 0')
    return " && ".join(tests)


def _sharing(sharing: ClassSharing, profile: str | None) -> dict[str, Any]:
    settings: dict[str, Any] = {"strategy": _STRATEGIES[sharing.strategy][0]}
    if sharing.strategy == "mps":
        limits = {
            "defaultActiveThreadPercentage": sharing.thread_percentage,
            "defaultPinnedDeviceMemoryLimit": sharing.memory_limit,
        }
        settings["mpsConfig"] = {key: value for key, value in limits.items() if value}
    elif not profile:
        settings["timeSlicingConfig"] = {"interval": sharing.interval or "Default"}
    kind = "MigDeviceConfig" if profile else "GpuConfig"
    return {"apiVersion": "resource.nvidia.com/v1beta1", "kind": kind, "sharing": settings}
