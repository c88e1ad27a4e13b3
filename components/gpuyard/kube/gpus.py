"""Whether nodes advertise their GPUs, and if not, why."""

from collections.abc import Iterator, Sequence

from gpuyard.kube.api import Api, Object, condition, labels_of, qualified_name
from gpuyard.kube.nodes import not_ready
from gpuyard.kube.operator import Installed
from gpuyard.render.scheduling import untolerated
from gpuyard.site import Taint
from gpuyard.site.labels import GPU_RESOURCE
from gpuyard.waiting import Failure

_NFD_LABELS = [f"feature.node.kubernetes.io/pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de")]


def advertised(node: Object) -> int:
    """Shared and MIG devices count too."""
    return sum(gpu_resources(node).values())


def gpu_resources(node: Object) -> dict[str, int]:
    """A resource that has gone stays listed, at zero."""
    allocatable = node["status"].get("allocatable") or {}
    names = (name for name in sorted(allocatable) if name.startswith((GPU_RESOURCE, "nvidia.com/mig-")))
    return {name: count for name in names if (count := int(allocatable[name].replace("k", "000")))}


def shortfall(node: Object, cards: int) -> str | None:
    name = node["metadata"]["name"]
    labels = labels_of(node)
    # Until its turn in a driver upgrade is over, a node advertises what the old driver found.
    if (upgrade := labels.get("nvidia.com/gpu-driver-upgrade-state") or "upgrade-done") != "upgrade-done":
        return f"{name} is in a driver upgrade ({upgrade})"
    shares = labels.get("nvidia.com/gpu.replicas", "1")
    if (whole := advertised(node) // max(int(shares) if shares.isdigit() else 1, 1)) < cards:
        return f"{name} advertises {whole} of its {cards} GPUs"
    return (reason := not_ready(node)) and f"{name} has its GPUs, but {reason}"


def intolerance(installed: Installed, taints: Sequence[Taint]) -> list[str]:
    """Taints that keep the operator's pods off a node. No wait can mend that."""
    faults = []
    for policy in installed.policies:
        # Without a list of its own, an operand tolerates the GPU taint.
        given = policy["spec"].get("daemonsets", {}).get("tolerations") or [
            {"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}
        ]
        if policy.get("status", {}).get("state") != "ignored":
            faults += [f"the operands do not tolerate {t} (daemonsets.tolerations)" for t in untolerated(taints, given)]
    missed = [
        untolerated(taints, w["spec"]["template"]["spec"].get("tolerations") or ()) for w in installed.nfd_workers
    ]
    for taint in min(missed, key=len, default=[]):
        faults.append(f"NFD's workers do not tolerate {taint} (node-feature-discovery.worker.tolerations)")
    return faults


def diagnose(api: Api, installed: Installed, node: Object) -> Iterator[str]:
    name = node["metadata"]["name"]
    if reason := not_ready(node):
        yield f"{name}: {reason}"
    taints = [
        Taint(key=taint["key"], value=taint.get("value", ""), effect=taint["effect"])
        for taint in node["spec"].get("taints") or ()
        if not taint["key"].startswith("node.kubernetes.io/")  # DaemonSets tolerate most of these unasked
    ]
    yield from (f"{name}: {fault}" for fault in intolerance(installed, taints))
    if not any(label in labels_of(node) for label in _NFD_LABELS):
        yield f"{name}: Node Feature Discovery has found no NVIDIA card"
    pods = api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")
    operands = [pod for pod in pods if pod["metadata"]["namespace"] in installed.namespaces]
    stuck = [
        p for p in operands if condition(p, "Ready").get("status") != "True" and p["status"]["phase"] != "Succeeded"
    ]
    # With every pod healthy, the device plugin's log is the one that tells of a card that has failed.
    for pod in stuck or [pod for pod in operands if "device-plugin" in pod["metadata"]["name"]]:
        yield from _pod_evidence(api, pod)


def _pod_evidence(api: Api, pod: Object) -> Iterator[str]:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    container = next((status for status in statuses if not status["ready"]), statuses[-1] if statuses else None)
    if container is None:
        yield f"pod {qualified_name(pod)} is {pod['status']['phase']}"
        return
    state = next(iter(container["state"]), "unknown")
    detail = container["state"].get(state, {})
    why = " ".join(filter(None, (detail.get("reason"), detail.get("message"))))
    yield f"pod {qualified_name(pod)}, container {container['name']}: {state} {why}".rstrip()
    path = f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}/log"
    try:
        log = api.text(path, container=container["name"], tailLines="8", limitBytes="2000")
    except Failure:
        return  # a container that never started has no log
    yield from (f"  {line}" for line in log.splitlines())
