"""The layers of a node that the Kubernetes API shows, from the bottom up. A failed run and the doctor share them."""

from collections.abc import Iterator, Sequence

from gpuyard.faults import Fault
from gpuyard.kube.api import Api, Object, labels_of, qualified_name
from gpuyard.kube.gpus import intolerance
from gpuyard.kube.nodes import not_ready
from gpuyard.kube.operator import Installed
from gpuyard.kube.pods import is_stuck, pod_evidence, pods_on
from gpuyard.site import Taint
from gpuyard.site.findings import some_of
from gpuyard.site.labels import MIG_LABEL

MIG_STATE = f"{MIG_LABEL}.state"
TOLERATE = "Add the toleration to those chart values"
_NFD_LABELS = [f"feature.node.kubernetes.io/pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de")]


def readiness_faults(node: Object) -> Iterator[Fault]:
    if reason := not_ready(node):
        yield Fault("node-not-ready", reason.rstrip("."), "See its kubelet's log, and the CNI's pod on it")
    if node["spec"].get("unschedulable"):
        remedy = "If a run stopped here, `pulumi up` finishes it; otherwise `kubectl uncordon` it"
        yield Fault("node-cordoned", "it takes no new pods", remedy, warning=True)


def gpu_faults(
    installed: Installed, node: Object, operands: Sequence[Object], lack: str | None
) -> list[tuple[str, Fault]]:
    """Each with its layer. `lack` says what the node should advertise and does not."""
    faults = [("operands", fault) for fault in _operand_faults(installed, node, operands)]
    if (state := labels_of(node).get(MIG_STATE)) == "failed":
        remedy = "See the MIG manager's log, free the GPUs, and run `pulumi up`"
        faults.append(("mig", Fault("mig-failed", "the MIG manager could not cut its GPUs", remedy)))
    elif state not in ("success", None):
        faults.append(("mig", Fault("mig-pending", f"its MIG state is {state}", "Wait, or see the MIG manager's log")))
    if lack:
        remedy = "Run `pulumi up` if the site has changed; otherwise see the log of its device or DRA plugin"
        faults.append(("allocatable", Fault("gpus-not-advertised", lack, remedy)))
    return faults


def _operand_faults(installed: Installed, node: Object, operands: Sequence[Object]) -> Iterator[Fault]:
    taints = [
        Taint(key=taint["key"], value=taint.get("value", ""), effect=taint["effect"])
        for taint in node["spec"].get("taints") or ()
        if not taint["key"].startswith("node.kubernetes.io/")  # DaemonSets tolerate most of these unasked
    ]
    if not installed.policies:
        yield Fault(
            "operator-missing", "the cluster has no GPU Operator", "Run `pulumi up`, or have its owner install it"
        )
        return
    if untolerated := intolerance(installed, taints):
        yield Fault("taint-not-tolerated", "; ".join(untolerated), TOLERATE)
    if not any(label in labels_of(node) for label in _NFD_LABELS):
        reason = "Node Feature Discovery has found no NVIDIA card"
        yield Fault("gpus-not-discovered", reason, "See the log of its worker's pod on this node")
    if names := [qualified_name(pod) for pod in operands if is_stuck(pod)]:
        yield Fault("operand-not-ready", f"{some_of(names)} is not ready", "See `kubectl describe pod` and its log")


def _operands_on(api: Api, installed: Installed, name: str) -> list[Object]:
    return [pod for pod in pods_on(api, name) if pod["metadata"]["namespace"] in installed.namespaces]


def diagnose(api: Api, installed: Installed, node: Object, lack: str | None) -> Iterator[str]:
    name = node["metadata"]["name"]
    operands = _operands_on(api, installed, name)
    faults = [*readiness_faults(node), *(fault for _, fault in gpu_faults(installed, node, operands, lack))]
    yield from (f"{name}: {fault}" for fault in faults if not fault.warning)
    # With every pod healthy, the plugin's log is the one that tells of a card that has failed.
    for pod in list(filter(is_stuck, operands)) or [pod for pod in operands if "plugin" in pod["metadata"]["name"]]:
        yield from pod_evidence(api, pod)
    yield "`gpuyard doctor` looks at the host too."
