"""The operator's driver: which version each pool gets, and its NVIDIADriver."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpuyard.render.driver_values import carried_values
from gpuyard.render.fingerprint import digest_of
from gpuyard.render.merging import merge
from gpuyard.render.modes import STOP_DRA_PLUGIN
from gpuyard.render.operator import needs_our_release
from gpuyard.render.scheduling import tolerations
from gpuyard.render.values import given_value
from gpuyard.site import Driver, Finding, Gpu, GpuOperatorSettings, Gpus, NodePool
from gpuyard.site.checks.drivers import pairs
from gpuyard.site.drivers import DEFAULT_BRANCH, branch_of
from gpuyard.site.labels import POOL_LABEL

# A release that is not listed has the driver of its minor release.
_CHARTS_DRIVER = {"v25.10.0": "580.95.05", "v25.10": "580.105.08", "v26.3": "580.126.20", "v26.7": "595.91.07"}
_FIRST_FOR_DRA = 580


def uses_operators_driver(pool: NodePool) -> bool:
    return bool(pool.gpu and pool.gpu.driver.source == "operator" and pool.gpu.allocation != "vfio")


def wants_its_own(pool: NodePool) -> bool:
    driver = pool.gpu.driver if pool.gpu else Driver()
    return uses_operators_driver(pool) and bool(driver.version or driver.modules != "auto")


def driver_version(driver: Driver, settings: GpuOperatorSettings) -> str | None:
    """None where someone else decides it."""
    if driver.version or driver.source != "operator" or settings.mode != "install":
        return driver.version or (DEFAULT_BRANCH if driver.source == "packages" else None)
    charts = _CHARTS_DRIVER.get(settings.version) or _CHARTS_DRIVER.get(settings.version.rpartition(".")[0], "")
    return str(given_value(settings, "driver", "version") or charts) or None


def numbers_of(version: str | None) -> str | None:
    """None for a digest, or for an image's tag that does not start with a driver's version."""
    return found[0] if (found := re.match(r"\d{3}(\.\d+){0,2}(?![\d.])", version or "")) else None


def driver_faults(
    name: str, gpu: Gpu, machines: Mapping[str, Sequence[Gpus]], settings: GpuOperatorSettings, per_pool: bool
) -> Iterator[Finding]:
    driver, place = gpu.driver, ("nodePools", name, "gpu", "driver")
    version = numbers_of(driver_version(driver, settings))
    if gpu.allocation == "vfio":
        return
    if driver.source != "packages":  # those are checked with the hosts
        yield from _pairs(name, driver, version, machines, given_value(settings, "driver", "kernelModuleType"))
    if gpu.allocation == "dra" and version and branch_of(version) < _FIRST_FOR_DRA:
        reason = f"NVIDIA's DRA driver needs the branch {_FIRST_FOR_DRA} or a later one"
        yield Finding((*place, "version"), reason, f"Use a version of {_FIRST_FOR_DRA}", version)
    if driver.source == "operator" and settings.mode != "install" and (driver.version or driver.modules != "auto"):
        yield needs_our_release(place, settings)
    elif driver.source == "operator" and per_pool and not driver_version(driver, settings):
        reason = f"each pool has a driver of its own, and gpuyard does not know which {settings.version} comes with"
        yield Finding((*place, "version"), reason, "Give this pool a version too")


def _pairs(
    name: str, driver: Driver, version: str | None, machines: Mapping[str, Sequence[Gpus]], charts_modules: object
) -> Iterator[Finding]:
    inherits = driver.source == "operator" and driver.modules == "auto" and charts_modules in ("open", "proprietary")
    effective = driver.model_copy(update={"modules": charts_modules}) if inherits else driver
    unaided = pairs(name, driver, version, machines)
    for found in pairs(name, effective, version, machines):
        if found.reason in [each.reason for each in unaided]:
            yield found
        else:
            place = ("gpuOperator", "values", "driver", "kernelModuleType")
            yield Finding(place, f"{found.reason}, in the pool {name}", found.remedy, charts_modules)


def driver_manifest(name: str, pool: NodePool, driver: Driver, settings: GpuOperatorSettings) -> dict[str, Any]:
    spec = {"driverType": "gpu", "repository": "nvcr.io/nvidia", "image": "driver", "kernelModuleType": "auto"}
    spec |= (given := carried_values(settings))
    own = {
        "version": driver_version(driver, settings),
        "nodeSelector": {POOL_LABEL: name},
        "tolerations": [*tolerations(pool.all_taints), *given.get("tolerations", ())],
        # From the start, so that a move to DRA does not replace the driver's pods.
        "manager": merge({"env": [STOP_DRA_PLUGIN]}, given.get("manager", {}), (), str, []),
        **({} if driver.modules == "auto" else {"kernelModuleType": driver.modules}),
    }
    return {"apiVersion": "nvidia.com/v1alpha1", "kind": "NVIDIADriver", "metadata": {"name": name}, "spec": spec | own}


def driver_digest(manifest: Mapping[str, Any]) -> str:
    """Of what has the operator replace its pods."""
    return digest_of({**manifest, "spec": {k: v for k, v in manifest["spec"].items() if k != "upgradePolicy"}})
