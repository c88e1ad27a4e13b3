"""Checks of what is passed through to RKE2, which would ignore most of these mistakes."""

import re
from collections.abc import Iterator

from gpuyard.site import rke2_keys as known
from gpuyard.site.fields import Passthrough, secret_name
from gpuyard.site.findings import Finding, Place, closest, suggest
from gpuyard.site.model import Site
from gpuyard.site.rke2 import Rke2Override, release_of
from gpuyard.site.selection import Selection

_TYPES = {"bool": "true or false", "int": "a whole number", "string": "text", "duration": "text", "list": "a list"}
_OWN_WAY = {
    "server": "It is derived from rke2.endpoint; nodes join on port 9345",
    "token": "Use rke2.token",
    "token-file": "Use rke2.token",
    "agent-token": "Use rke2.agentToken",
    "agent-token-file": "Use rke2.agentToken",
    "node-name": "A node is named by its key under hosts",
    "with-node-id": "A node is named by its key under hosts",
    "node-name-from-cloud-provider-metadata": "A node is named by its key under hosts",
    "node-label": "Use the labels of the pool or the host",
    "node-taint": "Use the pool's taints, so that the GPU operands tolerate them",
    "config": "Remove it: gpuyard writes that file",
    "write-kubeconfig": "Remove it, and use `gpuyard kubeconfig`",
    "cluster-reset": "Remove it: it would reset the cluster at every start",
    "cluster-reset-restore-path": "Remove it: it would reset the cluster at every start",
    "container-runtime-endpoint": "Remove it: nodes use RKE2's own containerd",
    **dict.fromkeys(
        ["datastore-endpoint", "disable-agent", "disable-apiserver", "disable-etcd"],
        "Remove it: every server is a node that runs etcd and the API server",
    ),
}
_ONE_NODES_OWN = ("advertise-address", "node-external-ip", "node-external-dns", "node-internal-dns")
_KUBELET_FLAGS = {"register-with-taints": "node-taint", "node-labels": "node-label", "hostname-override": "node-name"}


def rke2_configs(site: Site) -> dict[Place, Passthrough]:
    """Every `rke2.config` of the site by its place, the widest first."""
    owners: dict[Place, Rke2Override | None] = {
        (): site.rke2,
        ("controlPlane",): site.control_plane.rke2 if site.control_plane else None,
        **{("nodePools", name): pool.rke2 for name, pool in site.node_pools.items()},
        **{("hosts", name): host.rke2 for name, host in site.hosts.items()},
    }
    return {(*place, "rke2", "config"): owner.config for place, owner in owners.items() if owner}


def rke2_keys(site: Site, selection: Selection, servers_unknown: bool) -> Iterator[Finding]:
    if site.rke2 is None:
        return
    newer = release_of(site.rke2.version)[:3] > known.KNOWN_RELEASE
    servers = set(site.hosts if servers_unknown else site.servers)
    yield from _config(site.rke2.config, ("rke2",), "none" if site.existing_cluster else "all", newer)
    if site.control_plane:
        yield from _config(site.control_plane.rke2.config, ("controlPlane", "rke2"), "all", newer)
    for name, pool in site.node_pools.items():
        reach = "some" if servers.intersection(selection.hosts_of(name)) else "none"
        yield from _config(pool.rke2.config, ("nodePools", name, "rke2"), reach, newer)
    for name, host in site.hosts.items():
        yield from _config(host.rke2.config, ("hosts", name, "rke2"), "some" if name in servers else "none", newer)
    for chart in site.rke2.chart_values:
        if chart not in known.BUNDLED_CHARTS:
            place, remedy = (
                ("rke2", "chartValues", chart),
                suggest(f"rke2-{chart.removeprefix('rke2-')}", known.BUNDLED_CHARTS),
            )
            yield Finding(place, "RKE2 bundles no such chart", remedy, severity="warning" if newer else "error")


def _config(config: Passthrough, owner: Place, servers_reached: str, newer: bool) -> Iterator[Finding]:
    for written, value in config.items():
        key, place = written.removesuffix("+"), (*owner, "config", written)
        if key in _OWN_WAY:
            yield Finding(place, "gpuyard decides this key", _OWN_WAY[key], value)
        elif key not in known.SERVER_KEYS:
            yield _unknown(key, place, newer)
        elif servers_reached == "none" and key not in known.AGENT_KEYS:
            yield Finding(place, "only servers take this key", "Move it under controlPlane.rke2.config")
        elif servers_reached == "some" and key in known.SAME_ON_ALL_SERVERS:
            yield Finding(place, "all servers must agree on this key", "Move it under controlPlane.rke2.config")
        elif key in _ONE_NODES_OWN and owner[0] != "hosts":
            yield Finding(place, "every node would claim this one address", "Move it under a host's rke2.config", value)
        elif key == "kubelet-arg" and (flag := next((f for f in _KUBELET_FLAGS if f"{f}=" in str(value)), None)):
            yield Finding(place, f"gpuyard decides the kubelet's {flag}", _OWN_WAY[_KUBELET_FLAGS[flag]], value)
        elif written != key and known.SERVER_KEYS[key] != "list":
            yield Finding(place, "only a list can be appended to", f"Write {key}, without the +")
        elif secret_name(value) is None:
            yield from _value(key, value, place)


def _unknown(key: str, place: Place, newer: bool) -> Finding:
    if newer and not closest(key, known.SERVER_KEYS) and key.replace("-", "").isalnum():
        reason = "gpuyard does not know this RKE2 key, but the release is newer than its list"
        return Finding(place, reason, "Check it against `rke2 server --help`", severity="warning")
    remedy = suggest(key, known.SERVER_KEYS, "Remove it; `rke2 server --help` lists the keys")
    return Finding(place, "RKE2 has no such key, and would ignore it", remedy)


def _value(key: str, value: object, place: Place) -> Iterator[Finding]:
    kind = known.SERVER_KEYS[key]
    items = value if kind == "list" and isinstance(value, list) else [value]
    expected = {"bool": bool, "int": int}.get(kind, str)
    if key in known.SECRET_KEYS:
        yield Finding(place, "this would be stored in plain state", "Write {secret: NAME}")
    elif any(type(item) is not expected and secret_name(item) is None for item in items):
        remedy = "Put text in quotes" if expected is str else "Write it without quotes"
        remedy = "Give a value, or remove the key" if value in (None, "") else remedy
        remedy = "Write it as [name=value, ...]" if kind == "list" and isinstance(value, dict) else remedy
        yield Finding(place, f"RKE2 expects {_TYPES[kind]}" + (" of text" if kind == "list" else ""), remedy, value)
    elif key == "disable":
        for item in (item for item in items if f"rke2-{item}" in known.BUNDLED_CHARTS):
            yield Finding(place, "RKE2 has no chart of this name, and would ignore it", f"Use rke2-{item}", item)
    elif kind == "duration" and not re.fullmatch(r"([\d.]+(ms|s|m|h))+", str(value)):
        yield Finding(place, "not a duration", "Write one such as 5m", value)
    elif key in known.CHOICES:
        for item in (part for text in items if isinstance(text, str) for part in text.split(",")):
            if item not in known.CHOICES[key]:
                yield Finding(place, "not one of RKE2's choices", suggest(item, known.CHOICES[key]), item)
