"""One node's RKE2 configuration: what is derived, with the passthroughs laid over it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import ip_network
from typing import Any

from gpuyard.render.hardening import policy_config
from gpuyard.render.ingress import ingress_values
from gpuyard.render.merging import merge
from gpuyard.render.scheduling import SERVER_TAINT
from gpuyard.site import Rke2, Site, Snapshots
from gpuyard.site.fields import Passthrough
from gpuyard.site.findings import Finding, Place
from gpuyard.site.rke2 import SUPERVISOR_PORT, server_url
from gpuyard.site.rke2_keys import AGENT_KEYS, SERVER_KEYS

SERVER_TOKEN = "rke2/token"
AGENT_TOKEN = "rke2/agent-token"

_CILIUM_OPERATOR_TOLERATES = (
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/etcd",
    "node.kubernetes.io/not-ready",
    "node.cloudprovider.kubernetes.io/uninitialized",
)
_HOME_OF = {
    "cluster-cidr": "rke2.podCidr",
    "service-cidr": "rke2.serviceCidr",
    "cni": "rke2.cni",
    "node-ip": "the host's address",
}
_IMPLIED_BY = {
    "profile": "hardening.cis",
    "secrets-encryption": "hardening.secretsEncryption",
    "selinux": "hardening.selinux",
    "disable-default-registry-endpoint": "offline",
}


def endpoint_address(site: Site, rke2: Rke2) -> str:
    return rke2.endpoint.address if rke2.endpoint else site.hosts[min(site.servers)].address


def node_config(
    site: Site,
    rke2: Rke2,
    name: str,
    pool: str | None,
    founder: bool,
    known_as: Sequence[str],
    conflicts: list[Finding],
) -> dict[str, Any]:
    config = _derived(site, rke2, name, founder, known_as)
    accepted = SERVER_KEYS if name in site.servers else AGENT_KEYS
    given: dict[str, tuple[Place, Any]] = {}
    for owner, layer in _layers(site, rke2, name, pool):
        for written, value in sorted(layer.items()):
            if (key := written.removesuffix("+")) not in accepted:
                continue
            if accepted[key] == "list":
                wider = given[key][1] if key in given and (written != key or key == "tls-san") else []
                value = wider + (value if isinstance(value, list) else [value])
            given[key] = ((*owner, "config", written), value)
    for key, (place, value) in given.items():
        if key in _HOME_OF:
            config[key] = _extend_single(key, config[key][0], value, place, conflicts)
        elif key in config and key in _IMPLIED_BY:
            if value != config[key]:
                conflicts.append(Finding(place, f"it contradicts {_IMPLIED_BY[key]}", "Remove it", value))
        elif key in config and (isinstance(config[key], list) or key.startswith("etcd-")):
            config[key] = merge(config[key], value, place, lambda _: "Set it under snapshots alone", conflicts)
        else:
            config.setdefault(key, value)
    return dict(sorted(config.items()))


def chart_values(site: Site, rke2: Rke2, conflicts: list[Finding]) -> dict[str, Any]:
    """Cilium's operator must run on the first server, or no node is ever Ready. Our list replaces its own."""
    tolerations = [{"key": key, "operator": "Exists"} for key in (*_CILIUM_OPERATOR_TOLERATES, SERVER_TAINT.key)]
    derived = {"rke2-cilium": {"operator": {"tolerations": tolerations}}} if rke2.cni == "cilium" else {}
    derived |= ingress_values(rke2.ingress, site.node_pools)
    return dict(merge(derived, rke2.chart_values, ("rke2", "chartValues"), lambda _: "Remove it", conflicts))


def _derived(site: Site, rke2: Rke2, name: str, founder: bool, known_as: Sequence[str]) -> dict[str, Any]:
    endpoint = endpoint_address(site, rke2)
    config: dict[str, Any] = {"node-name": name, "node-ip": [site.hosts[name].address]}
    config |= policy_config(site, "server" if name in site.servers else "agent")
    if not founder:
        config["server"] = server_url(endpoint, SUPERVISOR_PORT)
    if name not in site.servers:
        return config | {"token": {"secret": AGENT_TOKEN}}
    return config | {
        "token": {"secret": SERVER_TOKEN},
        "agent-token": {"secret": AGENT_TOKEN},
        "tls-san": [
            known_as[0],
            *sorted({*known_as, *(rke2.endpoint.aliases if rke2.endpoint else ())} - {known_as[0]}),
        ],
        "cni": [rke2.cni],
        "cluster-cidr": [rke2.pod_cidr],
        "service-cidr": [rke2.service_cidr],
        **({"ingress-controller": [rke2.ingress.controller]} if rke2.ingress and rke2.ingress.controller else {}),
        **(_snapshot_keys(site.snapshots) if site.snapshots else {}),
    }


def _snapshot_keys(snapshots: Snapshots) -> dict[str, Any]:
    keys: dict[str, Any] = {
        "etcd-snapshot-schedule-cron": snapshots.schedule,
        "etcd-snapshot-retention": snapshots.keep,
    }
    if snapshots.s3:
        keys |= {"etcd-s3": True, "etcd-s3-retention": snapshots.keep}
        keys |= {
            f"etcd-s3-{key.replace('_', '-')}": value
            for key, value in snapshots.s3.model_dump(exclude_none=True).items()
        }
    return keys


def _layers(site: Site, rke2: Rke2, name: str, pool: str | None) -> Iterator[tuple[Place, Passthrough]]:
    yield ("rke2",), rke2.config
    if site.control_plane and name in site.servers:
        yield ("controlPlane", "rke2"), site.control_plane.rke2.config
    if pool:
        yield ("nodePools", pool, "rke2"), site.node_pools[pool].rke2.config
    yield ("hosts", name, "rke2"), site.hosts[name].rke2.config


def _extend_single(key: str, derived: str, given: list[Any], place: Place, conflicts: list[Finding]) -> list[str]:
    """These keys are lists only to let Multus go first, or a second IP version follow."""
    extra = [part.strip() for item in given for part in str(item).split(",") if part.strip() != derived]
    if not extra:
        return [derived]
    if key == "cni" and extra == ["multus"]:
        return ["multus", derived]
    with suppress(ValueError):
        if len(extra) == 1 and ip_network(extra[0]).version != ip_network(derived).version:
            return [derived, *extra]
    conflicts.append(Finding(place, f"it contradicts {_HOME_OF[key]}", f"Remove it, and set {_HOME_OF[key]}", given))
    return [derived]
