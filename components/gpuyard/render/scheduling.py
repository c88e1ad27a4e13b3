"""The labels and taints of a pool's nodes, and what a pod needs to run on them."""

from collections.abc import Iterable, Mapping
from typing import Any

from gpuyard.site import NodePool, Taint
from gpuyard.site.labels import DRIVER_LABEL, POOL_LABEL

SERVER_TAINT = Taint(key="CriticalAddonsOnly", value="true", effect="NoExecute")
CILIUM_STARTUP_TAINT = Taint(key="node.cilium.io/agent-not-ready", value="true", effect="NoExecute")


def pool_labels(name: str, pool: NodePool) -> dict[str, str]:
    # Only "false" is ours to set: the operator rewrites "true" while it works on a node.
    driver = {DRIVER_LABEL: "false"} if pool.gpu and pool.gpu.driver.source != "operator" else {}
    return dict(sorted((pool.labels | driver | {POOL_LABEL: name}).items()))


def node_selector(name: str, pool: NodePool) -> dict[str, str]:
    """Existing nodes keep their owner's labels, which nodes that come later have too."""
    return dict(pool.nodes.selector) if pool.nodes else {POOL_LABEL: name}


def pool_summary(name: str, pool: NodePool, gpu_only: bool) -> dict[str, Any]:
    """What a GpuNodePool shows to policies."""
    taints = [taint.manifest() for taint in pool.all_taints]
    return {"pool": name, "gpu": pool.gpu is not None, "taints": taints, "gpuOnlySite": gpu_only}


def tolerations(taints: Iterable[Taint]) -> list[dict[str, str]]:
    """Sorted and without values, so that few edits to a site change a pod template and restart its pods."""
    pairs = sorted({(taint.key, taint.effect) for taint in taints})
    return [{"key": key, "operator": "Exists", "effect": effect} for key, effect in pairs]


def untolerated(taints: Iterable[Taint], given: Iterable[Mapping[str, Any]]) -> list[Taint]:
    given = list(given)
    return [taint for taint in taints if taint.repels and not any(_tolerates(each, taint) for each in given)]


def _tolerates(toleration: Mapping[str, Any], taint: Taint) -> bool:
    return (
        toleration.get("effect") in (None, "", taint.effect)
        and toleration.get("key") in (None, "", taint.key)
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.value)
    )
