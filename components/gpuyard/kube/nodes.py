"""Reading Nodes, and keeping our labels and taints on them."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime

from gpuyard.kube.api import Api, Object, condition, labels_of
from gpuyard.site import Taint
from gpuyard.site.labels import SERVER_LABEL
from gpuyard.site.rke2 import release_of
from gpuyard.waiting import Report, wait_for

NODES = "/api/v1/nodes"
# Kubernetes takes up to a minute to notice that a host has died.
_NOTICE_SECONDS = 120
# Remembers which labels and taints are ours, so that we remove ours and keep everyone else's.
_OWNED = "gpuyard.io/owned"


def not_ready(node: Object) -> str | None:
    ready = condition(node, "Ready")
    return None if ready.get("status") == "True" else f"it is not Ready: {ready.get('message', 'no status yet')}"


def internal_addresses(node: Object) -> list[str]:
    return [each["address"] for each in node["status"].get("addresses") or () if each["type"] == "InternalIP"]


def oldest_server(api: Api) -> str | None:
    versions = [node["status"]["nodeInfo"]["kubeletVersion"] for node in api.items(NODES, labelSelector=SERVER_LABEL)]
    return min(versions, key=release_of, default=None)


def server_addresses(api: Api, only_ready: bool = True) -> dict[str, str]:
    servers = api.items(NODES, labelSelector=SERVER_LABEL)
    found = {
        node["metadata"]["name"]: internal_addresses(node) for node in servers if not (only_ready and not_ready(node))
    }
    return {name: addresses[0] for name, addresses in found.items() if addresses}


def last_heartbeat(api: Api, name: str) -> float:
    """By the node's own clock."""
    lease = api.get(f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}")
    return datetime.fromisoformat(lease["spec"]["renewTime"]).timestamp() if lease else 0


def delete_node(api: Api, name: str, report: Report) -> None:
    """A server's Node goes only once RKE2 has removed its etcd member."""

    def obstacle() -> str | None:
        api.delete(f"{NODES}/{name}")
        node = api.get(f"{NODES}/{name}")
        return None if node is None else f"it waits for {', '.join(node['metadata'].get('finalizers', ()))}"

    wait_for("the Node to go", obstacle, 300, report, str)


def delete_dead_node(api: Api, name: str, report: Report) -> None:
    """Deleting a Node deletes its pods without a drain, so it must really be dead."""

    def alive() -> str | None:
        found = api.get(f"{NODES}/{name}")
        return "it is Ready" if found and not_ready(found) is None else None

    advice = "Nothing was removed. A host that is alive leaves with state: absent, and a login that reaches it."
    wait_for("the Node to fall silent", alive, _NOTICE_SECONDS, report, lambda: advice)
    delete_node(api, name, report)


def marking_patch(node: Object, labels: Mapping[str, str], taints: Sequence[Taint]) -> Object | None:
    """The merge patch that gives a node our labels and taints, or None if it has them."""
    recorded = (node["metadata"].get("annotations") or {}).get(_OWNED)
    before = json.loads(recorded) if recorded else {"labels": [], "taints": []}
    owned = {"labels": sorted(labels), "taints": sorted(taint.identity for taint in taints)}
    present_labels, present_taints = labels_of(node), node["spec"].get("taints") or []
    label_changes: dict[str, str | None] = {k: v for k, v in labels.items() if present_labels.get(k) != v}
    label_changes |= {key: None for key in before["labels"] if key not in labels and key in present_labels}
    wanted = {taint.identity: taint for taint in taints}
    kept = [
        taint
        for taint in present_taints
        if (
            taint.get("value", "") == wanted[key].value
            if (key := _identity(taint)) in wanted
            else key not in before["taints"]
        )
    ]
    added = [taint.manifest() for key, taint in wanted.items() if key not in map(_identity, kept)]
    if owned == before and not label_changes and kept + added == present_taints:
        return None
    # Taints are one list, so the version makes the patch fail if someone else has just changed it.
    metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "annotations": {_OWNED: json.dumps(owned)}}
    return {"metadata": metadata | {"labels": label_changes}, "spec": {"taints": kept + added}}


def mark_node(api: Api, name: str, labels: Mapping[str, str], taints: Sequence[Taint], report: Report) -> None:
    def obstacle() -> str | None:
        if (node := api.get(f"{NODES}/{name}")) is None:
            return "the Node does not exist"
        if patch := marking_patch(node, labels, taints):
            api.patch(f"{NODES}/{name}", patch)
        return None

    wait_for(f"the labels and taints of {name}", obstacle, 60, report, str)


def label_node(api: Api, name: str, labels: Mapping[str, str | None], report: Report) -> None:
    """Labels that `mark_node` does not own."""
    change = {"metadata": {"labels": dict(labels)}}
    wait_for(f"the labels of {name}", lambda: api.patch(f"{NODES}/{name}", change), 60, report, str)


def _identity(taint: Object) -> str:
    return f"{taint['key']}:{taint['effect']}"
