"""Rules for the GPU Operator, as a Helm release or a ClusterPolicy."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from gpuyard.render.operator import RANCHER_SOCKET
from gpuyard.render.resource_types import RELEASE_TYPE
from gpuyard.render.scheduling import untolerated
from gpuyard.render.sharing import OURS
from gpuyard.site.labels import GPU_RESOURCE, SERVER_LABEL
from gpuyard.site.mig import NO_MIG
from gpuyard_policies.resource import Resource, at, entries, items, known, text
from gpuyard_policies.rule import Breach, Rule, World

_GPU_TOLERATION = {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}
_CONTROL_PLANE = {"key": SERVER_LABEL, "effect": "NoSchedule"}
_CHARTS = (RELEASE_TYPE, "kubernetes:helm.cattle.io/v1:HelmChart")


def is_release(resource: Resource) -> bool:
    if resource.type not in _CHARTS:
        return False
    chart = text(_chart(resource).get("chart")).rstrip("/").rpartition("/")[2]
    return resource.place == ("gpuOperator",) or bool(re.fullmatch(r"gpu-operator([-:]v?\d.*)?", chart))


def release_version(resource: Resource) -> str:
    return text(_chart(resource).get("version"))


def _chart(resource: Resource) -> dict[str, Any]:
    return entries(resource.props.get("spec")) if resource.kind == "HelmChart" else resource.props


def _values(resource: Resource) -> Any:
    """None for any other resource. A ClusterPolicy has the chart's own sections."""
    if resource.type == "kubernetes:nvidia.com/v1:ClusterPolicy":
        return resource.props.get("spec") or {}
    if not is_release(resource):
        return None
    return _chart(resource).get("values") or _parsed(_chart(resource).get("valuesContent"))


def _parsed(content: Any) -> Any:
    with suppress(yaml.YAMLError, RecursionError, ValueError):
        return yaml.safe_load(text(content)) or {}
    return {}


def _unpinned(resource: Resource, world: World) -> Iterator[Breach]:
    if is_release(resource) and not text(_chart(resource).get("chart")).startswith((".", "/")):
        version = release_version(resource)
        if not re.fullmatch(r"v?\d+\.\d+\.\d+([-+][-+.\w]+)?", version):
            yield Breach(
                f"its version is {version or 'the latest'}, so any run may replace the driver under running jobs"
            )


def _wrong_runtime(resource: Resource, world: World) -> Iterator[Breach]:
    if (values := _values(resource)) is None or at(values, "toolkit", "enabled") is False:
        return
    settings = {text(at(entry, "name")): at(entry, "value") for entry in items(at(values, "toolkit", "env"))}
    config = text(settings.get("CONTAINERD_CONFIG") or settings.get("RUNTIME_CONFIG"))
    socket = text(settings.get("CONTAINERD_SOCKET") or settings.get("RUNTIME_SOCKET"))
    on_rancher = (
        (world.rendering and world.rendering.site.distribution != "other")
        or any(each.node for each in world.resources)
        or resource.kind == "HelmChart"
        or "/rancher/" in config
        or socket == RANCHER_SOCKET
    )
    runtime = text(settings.get("RUNTIME") or at(values, "operator", "defaultRuntime")) if on_rancher else ""
    if runtime not in ("", "containerd"):
        yield Breach(f"it is set up for {runtime}, and this cluster runs containerd")
    if on_rancher and config:
        yield Breach(
            "it names containerd's config, which RKE2 and k3s write themselves; nodes break at their next reboot"
        )
    if on_rancher and socket != RANCHER_SOCKET and at(values, "cdi", "nriPluginEnabled") is not True:
        yield Breach(f"the toolkit would use {socket or 'the default socket'}, which is not this cluster's containerd")


def _intolerant(resource: Resource, world: World) -> Iterator[Breach]:
    if (values := _values(resource)) is None:
        return
    given = at(values, "daemonsets", "tolerations")
    lists = {"daemonsets.tolerations": [_GPU_TOLERATION] if given is None else given}
    if is_release(resource) and at(values, "nfd", "enabled") is not False:
        given = at(values, "node-feature-discovery", "worker", "tolerations")
        lists["node-feature-discovery.worker.tolerations"] = (
            [_GPU_TOLERATION, _CONTROL_PLANE] if given is None else given
        )
    pools = {
        each.pool: each.taints
        for each in world.machines
        if each.offers is None or any("nvidia.com" in key for key in each.offers)
    }
    for key, given in lists.items():
        for pool, taints in pools.items():
            for taint in untolerated(taints, map(entries, items(given))):
                yield Breach(f"{key} lacks {taint}, so the nodes of {pool} get no GPUs")


def _conflicts(resource: Resource, world: World) -> Iterator[Breach]:
    if (values := _values(resource)) is None:
        return
    strategy = at(values, "mig", "strategy") or "single"
    for name, content in _config_map(at(values, "devicePlugin", "config"), world).items():
        methods = {
            key: its for key, its in entries(at(_parsed(content), "sharing")).items() if items(at(its, "resources"))
        }
        shared = [text(at(each, "name")) for each in items(at(methods, "mps", "resources"))]
        if {"timeSlicing", "mps"} <= methods.keys():
            yield Breach(f"the plugin's config {name} has both time-slicing and MPS")
        elif any("mig-" in each for each in shared):
            yield Breach(f"the plugin's config {name} has MPS on MIG devices")
        # Ours stay for nodes that once named them, and the site's own checks know which are in use.
        elif shared and strategy == "mixed" and not name.startswith(OURS):
            yield Breach(f"the plugin's config {name} has MPS, which cannot start under the MIG strategy mixed")
    layouts = entries(
        at(_parsed(_config_map(at(values, "migManager", "config"), world).get("config.yaml")), "mig-configs")
    )
    if layouts and NO_MIG not in layouts:
        yield Breach(f"its MIG layouts lack {NO_MIG}, which the operator gives every node that names none")


def _config_map(config: Any, world: World) -> dict[str, Any]:
    if at(config, "create"):
        return entries(at(config, "data"))
    name = at(config, "name")
    maps = [each.props for each in world.resources if name and each.kind == "ConfigMap"]
    # A name that is not known yet matters only if no other is the one.
    maps.sort(key=lambda props: known(props, "metadata", "name") is None)
    return next((entries(props.get("data")) for props in maps if at(props, "metadata", "name") == name), {})


RULES = (
    Rule(
        "operator-version-is-pinned",
        "The GPU Operator's chart has an exact version.",
        "Give one, such as v26.3.3",
        _unpinned,
        "staging",
    ),
    Rule(
        "operator-finds-containerd",
        "On RKE2 and k3s, the toolkit has their containerd's socket, and no path to its config.",
        f"In toolkit.env, set only CONTAINERD_SOCKET={RANCHER_SOCKET}, and name no other runtime",
        _wrong_runtime,
        of_the_stack=True,
    ),
    Rule(
        "operands-tolerate-pool-taints",
        "The operator's pods and NFD tolerate every taint of every GPU pool.",
        "Add the toleration to that list, and keep the chart's own",
        _intolerant,
        of_the_stack=True,
    ),
    Rule(
        "gpu-sharing-is-consistent",
        "The device plugin's configs, the MIG strategy and the MIG layouts can work together.",
        "Use one way of sharing for each node, and MPS only on whole GPUs under the strategy single",
        _conflicts,
        of_the_stack=True,
    ),
)
