"""Puts pods on the lab's cluster, and sees where the real scheduler and Karpenter place them."""

import json
from collections.abc import Callable
from typing import Any

from gpuyard.lab.twin import Lab
from gpuyard.waiting import wait_for

NAMESPACE = "rehearsal"
# Every RKE2 node has it.
_IMAGE = "rancher/mirrored-pause:3.6"


def pod(name: str, placement: dict[str, Any], gpu: str | None = None) -> dict[str, Any]:
    resources = {"limits": {gpu: "1"}} if gpu else {"requests": {"cpu": "100m"}}
    spec = {"containers": [{"name": "job", "image": _IMAGE, "resources": resources}], **placement}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def own_namespace(lab: Lab) -> None:
    """For the lab's own pods, which a hardened site would refuse elsewhere."""
    metadata = {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "privileged"}}
    items = [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}},
    ]
    listing = {"apiVersion": "v1", "kind": "List", "items": items}
    lab.run("kubectl", "apply", "--server-side", "--filename=-", stdin=json.dumps(listing))


def nodes_by_name(lab: Lab) -> dict[str, Any]:
    return {node["metadata"]["name"]: node for node in lab.get("nodes")["items"]}


def eventually(lab: Lab, what: str, holds: Callable[[], object], seconds: int = 180) -> None:
    def evidence() -> str:
        log = (lab.folder / "controllers.log").read_text().splitlines()[-10:]
        return "\n".join([lab.run("kubectl", "get", "nodes,pods", "--all-namespaces", "--output=wide").stdout, *log])

    wait_for(repr(what), lambda: None if holds() else "not yet", seconds, lambda _: None, evidence)
