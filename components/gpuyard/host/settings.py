"""Compares the settings that a host runs with and the site's, by what they mean to RKE2."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.faults import Fault
from gpuyard.host.files import as_list
from gpuyard.render.nodes import DATA_DIR, WantedNode
from gpuyard.site import Finding
from gpuyard.site.rke2_keys import AGENT_KEYS, SERVER_KEYS

# These count only until the node has registered, or are compared elsewhere.
_SETTLED = {"server", "node-label", "node-taint", "node-name", "token", "token-file", "agent-token", "agent-token-file"}
_DEFAULTS = {
    "cni": "canal",
    "cluster-cidr": "10.42.0.0/16",
    "service-cidr": "10.43.0.0/16",
    "data-dir": DATA_DIR,
    "etcd-snapshot-retention": "5",
    "etcd-snapshot-schedule-cron": "0 */12 * * *",
    "etcd-s3-retention": "5",
    "secrets-encryption": "true",
    "write-kubeconfig": "/etc/rancher/rke2/rke2.yaml",
}
_FIRST_ONE_LEADS = ("cluster-cidr", "cluster-dns", "ingress-controller", "node-ip", "service-cidr")
_SPLIT_AT_COMMAS = (*_FIRST_ONE_LEADS, "cni", "disable", "tls-san")
_HOME_OF = {
    "cni": "rke2.cni",
    "cluster-cidr": "rke2.podCidr",
    "service-cidr": "rke2.serviceCidr",
    "tls-san": "rke2.endpoint and its aliases",
    "ingress-controller": "rke2.ingress.controller",
    "profile": "hardening.cis",
    "selinux": "hardening.selinux",
    "disable-default-registry-endpoint": "offline",
}


def differences(node: WantedNode, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> Iterator[Fault]:
    """A key that RKE2 does not know for this role is ignored, as RKE2 ignores it."""
    kinds = SERVER_KEYS if node.role == "server" else AGENT_KEYS
    defaults = _DEFAULTS | {"node-ip": node.address}
    for key in sorted(kinds.keys() & {*theirs, *ours} - _SETTLED):
        running, wanted = (_meaning(key, kinds[key], side.get(key, defaults.get(key))) for side in (theirs, ours))
        if key == "tls-san":
            # Each server's certificate has its own address anyway.
            own = {node.address, *node.peers.values(), node.name}
            running, wanted = ([name for name in names if name not in own] for names in (running, wanted))
        if running != wanted:
            reason = f"it runs with {key}: {_shown(key, running)}, and the site gives {_shown(key, wanted)}"
            remedy = f"Say in {_HOME_OF.get(key, 'rke2.config')} what it runs with, and change that afterwards"
            if key == "kube-apiserver-arg" and node.hardening.cis:
                remedy = "Adopt it with profile: cis in rke2.config, and set hardening.cis afterwards"
            yield Fault("adopt-config", reason, remedy)


def _meaning(key: str, kind: str, value: object) -> list[str]:
    items = [] if value in (None, "") else [str(item) for item in as_list(value)]
    if kind == "bool":
        return [str(item.lower() in ("true", "yes", "on", "y", "t", "1")).lower() for item in items]
    if key in _SPLIT_AT_COMMAS:
        items = [part.strip() for item in items for part in item.split(",")]
    return list(dict.fromkeys(items)) if key in _FIRST_ONE_LEADS else sorted(set(items))


def _shown(key: str, items: list[str]) -> str:
    return str(Finding((key,), "", "", items[0] if len(items) == 1 else items).shown_value) if items else "nothing"
