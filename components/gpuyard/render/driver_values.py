"""The chart's values for its one driver, as an NVIDIADriver takes them: it gets none of the chart's defaults."""

from collections.abc import Iterator
from typing import Any

from gpuyard.render.values import given_value
from gpuyard.site import Finding, GpuOperatorSettings
from gpuyard.site.fields import secret_name, secrets_in
from gpuyard.site.rke2 import release_of

_VALUES = ("gpuOperator", "values")
_AS_THEY_ARE = """
    args certConfig env hostNetwork image imagePullPolicy imagePullSecrets kernelModuleConfig kernelModuleType
    livenessProbe manager rdma readinessProbe repository resources secretEnv startupProbe
""".split()  # noqa: SIM905
# By the key of an NVIDIADriver's spec.
_PLACES: dict[str, tuple[str, ...]] = {key: ("driver", key) for key in (*_AS_THEY_ARE, "upgradePolicy", "version")} | {
    "gds": ("gds",),
    "gdrcopy": ("gdrcopy",),
    "repoConfig": ("driver", "repoConfig", "configMapName"),
    "tolerations": ("daemonsets", "tolerations"),
}
_NOT_CARRIED = ("licensingConfig", "usePrecompiled", "virtualTopology")
# These are the same in every release of the chart; the images' versions are not.
_IMAGES = {"manager": "k8s-driver-manager", "gds": "nvidia-fs", "gdrcopy": "gdrdrv"}
_IMAGES_HOME = "nvcr.io/nvidia/cloud-native"
_STARTUP_PROBE = {"initialDelaySeconds": 60, "periodSeconds": 10, "timeoutSeconds": 60, "failureThreshold": 120}
_SHAPES = dict.fromkeys([*_IMAGES, "startupProbe", "upgradePolicy"], dict) | {"tolerations": list}
# Until then the ClusterPolicy's holds for all of them.
_OWN_UPGRADE_POLICY = (26, 7)


def carried_values(settings: GpuOperatorSettings) -> dict[str, Any]:
    given = {key: given_value(settings, *place) for key, place in _PLACES.items()}
    spec: dict[str, Any] = {
        key: value for key, value in given.items() if value and isinstance(value, _SHAPES.get(key, object))
    }
    for key in _with_images(spec):
        spec[key] = {"repository": _IMAGES_HOME, "image": _IMAGES[key]} | spec[key]
    if "startupProbe" in spec:
        spec["startupProbe"] = _STARTUP_PROBE | spec["startupProbe"]
    if "repoConfig" in spec:
        spec["repoConfig"] = {"name": spec["repoConfig"]}
    if (policy := spec.pop("upgradePolicy", None)) and release_of(settings.version) >= _OWN_UPGRADE_POLICY:
        spec["upgradePolicy"] = {"podDeletion" if key == "gpuPodDeletion" else key: its for key, its in policy.items()}
    return spec


def uncarried_values(settings: GpuOperatorSettings) -> Iterator[Finding]:
    for key in (key for key in _NOT_CARRIED if given_value(settings, "driver", key)):
        remedy = "Remove it; or remove the pools' driver.version, and set values.driver.version"
        yield Finding((*_VALUES, "driver", key), "the pools' own drivers would not get it", remedy)
    for key, place in _PLACES.items():
        value, shape = given_value(settings, *place), _SHAPES.get(key, object)
        for at, _ in secrets_in(value, (*_VALUES, *place)):
            remedy = "Put it in a Secret of the operator's namespace, and name that in values.driver.secretEnv"
            yield Finding(at, "the pools' own drivers take no secret", remedy)
        if value and not isinstance(value, shape) and not secret_name(value):
            reason = f"the chart takes {'a list' if shape is list else 'a map'} here"
            yield Finding((*_VALUES, *place), reason, "Write it as `helm show values` does", value)
    spec = carried_values(settings)
    for key in _with_images(spec):
        if not (isinstance(version := spec[key].get("version"), str | dict) and version):
            reason = "the pools' own drivers do not get this image's version from the chart"
            remedy = "Give it, in quotes; `helm show values` has the chart's"
            yield Finding((*_VALUES, *_PLACES[key], "version"), reason, remedy, version)


def _with_images(spec: dict[str, Any]) -> list[str]:
    """The operator knows the manager's image itself, unless any part of it is given."""
    manager = ["manager"] if spec.get("manager", {}).keys() & {"repository", "image", "version"} else []
    return [*manager, *(key for key in ("gds", "gdrcopy") if spec.get(key, {}).get("enabled"))]
