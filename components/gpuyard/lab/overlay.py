"""A site as the lab can run it, through keys that any site may use; and the list of what that took."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpuyard.lab.cloud import CHART, NODE_CLASS, NODE_CLASS_REF
from gpuyard.lab.driver_files import PREINSTALLED

Document = dict[str, Any]

# Of the kubeconfig of a cluster that the lab's own hosts run, and of any in a rehearsal.
CONTEXT = "lab"
_PLATFORM = "gpuyard.lab.platform.LabPlatform"
_CHARTS = ("gpuOperator.chart", "gpuOperator.dra.chart", "monitoring.chart", "monitoring.adapter.chart")
_GROUPS = ("controlPlane.machines", "nodePools.*.machines")

_LOGINS = "the lab's own login"
_MIRRORS = "the lab's stand-ins"
_VMS = "containers, on the lab's platform"
_CLOUD = "Karpenter's kwok cloud"
_DEBIAN = "every host runs Debian 12"
_OURS = "the lab has nobody else's, so it installs its own"
_HOSTS = "the lab's hosts have one interface, and no SELinux"
_DRIVER = f"the lab's hosts come with {PREINSTALLED}"


@dataclass
class Overlay:
    site: Document
    # What is there instead, for each key that differs.
    changes: dict[str, str] = field(default_factory=dict)

    def values(self, pattern: str) -> list[Any]:
        return [owner[key] for owner, key in self._slots(pattern) if owner.get(key) is not None]

    def put(self, pattern: str, value: object, instead: str) -> None:
        """None removes. Parents are not made."""
        for owner, key in self._slots(pattern):
            if owner.get(key) != value:
                owner[key], self.changes[pattern] = copy.deepcopy(value), instead
            if value is None:
                owner.pop(key, None)

    def _slots(self, pattern: str) -> Iterator[tuple[Document, str]]:
        *parents, last = pattern.split(".")
        owners = [self.site]
        for part in parents:
            found = (value for each in owners for value in (each.values() if part == "*" else [each.get(part)]))
            owners = [value for value in found if isinstance(value, dict)]
        return ((owner, key) for owner in owners for key in (list(owner) if last == "*" else [last]))


def overlaid(site: Document) -> Document:
    """With the lab's logins, mirrors and platform."""
    return _overlay(site).site


def self_contained(site: Document) -> Overlay:
    """The same, and needing nothing of anyone else's: no cloud, no operator, and no other system."""
    overlay = _overlay(site)
    overlay.put("existingCluster.context", CONTEXT, _LOGINS)
    for place in _CHARTS:
        overlay.put(place, None, _MIRRORS)
    _on_kwok(overlay)
    _on_our_hosts(overlay)
    for part in ("gpuOperator", "monitoring", "monitoring.adapter"):
        if overlay.values(f"{part}.mode") == ["existing"]:
            for key, value in {"mode": "install", "prometheusUrl": None, "labels": None}.items():
                overlay.put(f"{part}.{key}", value, _OURS)
    return overlay


def _overlay(site: Document) -> Overlay:
    overlay = Overlay(copy.deepcopy(site))
    overlay.put("existingCluster.kubeconfig", None, _LOGINS)
    mirrors = {"charts": {"path": "../mirror/charts"}}
    if site.get("rke2"):
        mirrors["rke2"] = {"path": "../mirror/rke2"}
        user = next(iter(overlay.values("ssh.user")), "root")
        overlay.put("ssh", {"user": user, "keyFile": "../ssh/key", "knownHostsFile": "../ssh/known_hosts"}, _LOGINS)
        overlay.put("existingCluster.context", CONTEXT, _LOGINS)
    if "packages" in overlay.values("nodePools.*.gpu.driver.source"):
        mirrors["nvidiaPackages"] = {"path": "../mirror/nvidia"}
    overlay.put("mirrors", mirrors, _MIRRORS)
    for place in ("hosts.*", *_GROUPS):
        overlay.put(f"{place}.ssh", None, _LOGINS)
    for key in ("libvirt", "vsphere", "openstack", "vcd", "authorizedKeys"):
        overlay.put(f"machineProviders.*.{key}", None, _VMS)
    overlay.put("machineProviders.*.custom", {"platform": _PLATFORM}, _VMS)
    return overlay


def _on_our_hosts(overlay: Overlay) -> None:
    for place in ("hosts.*", *_GROUPS):
        if set(overlay.values(f"{place}.os")) - {"debian-12"}:
            overlay.put(f"{place}.os", None, _DEBIAN)
    if overlay.values("hardening.selinux"):
        overlay.put("hardening.selinux", "auto", _HOSTS)
    overlay.put("rke2.endpoint.vip.interface", None, _HOSTS)
    for pool in overlay.site.get("nodePools") or ():
        if overlay.values(f"nodePools.{pool}.gpu.driver.source") == ["preinstalled"]:
            overlay.put(f"nodePools.{pool}.gpu.driver.version", None, _DRIVER)


def _on_kwok(overlay: Overlay) -> None:
    if not (overlay.values("nodePools.*.karpenter") or overlay.values("karpenter.mode") == ["install"]):
        return overlay.put("karpenter.nodeClasses", None, _CLOUD)
    overlay.site["karpenter"] = overlay.site.get("karpenter") or {}
    names = {name for classes in overlay.values("karpenter.nodeClasses") for name in classes}
    for source in overlay.values("nodePools.*.karpenter"):
        # Each keeps its name, so that another NodeClass is still a change.
        if reference := source.get("nodeClassRef"):
            names.add(reference["name"])
            source["nodeClassRef"] = NODE_CLASS_REF | {"name": reference["name"]}
            overlay.changes["nodePools.*.karpenter.nodeClassRef"] = _CLOUD
    classes = dict.fromkeys(sorted(names), NODE_CLASS)
    for key, value in {"mode": "install", "chart": CHART, "values": None, "nodeClasses": classes}.items():
        overlay.put(f"karpenter.{key}", value, _CLOUD)
    if overlay.values("rke2"):
        overlay.put("karpenter.cloudInit", {"enabled": False}, _CLOUD)
    return None
