"""Takes a node out of service, and gives it back as it was."""

import json
from contextlib import suppress

from gpuyard.kube.api import Api, Object, qualified_name
from gpuyard.kube.diagnosis import diagnose
from gpuyard.kube.gpus import offered
from gpuyard.kube.nodes import NODES, not_ready
from gpuyard.kube.operator import find_installed
from gpuyard.kube.pods import PODS, UNFINISHED, pod_path
from gpuyard.kube.workloads import uses_gpu
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Rollout
from gpuyard.site.fields import seconds
from gpuyard.site.findings import some_of
from gpuyard.site.gpus import card_count
from gpuyard.site.labels import POOL_LABEL
from gpuyard.waiting import Expired, Failure, Report, Unreachable, wait_for

# On a node that we have drained: whether it was schedulable, and how many GPUs it had. It outlives a killed run.
_BEFORE = "gpuyard.io/before-drain"
_SERVICES = ("ReplicaSet", "StatefulSet")


def drain(api: Api, wanted: WantedNode, report: Report) -> None:
    _drain(api, wanted.name, wanted.rollout, {"cards": card_count(wanted.gpus)}, report)


def drain_for_layout(api: Api, name: str, rollout: Rollout, report: Report) -> None:
    """What it advertised before says nothing of what is to come, so only `end_layout_drain` ends this one."""
    _drain(api, name, rollout, {"layout": True}, report)


def is_drained_for_layout(node: Object) -> bool:
    return "layout" in (_before(node) or ())


def end_layout_drain(api: Api, node: Object) -> None:
    if is_drained_for_layout(node):
        _uncordon(api, node["metadata"]["name"])


def runs_gpu_pods(api: Api, name: str) -> bool:
    return any(map(uses_gpu, _movable_pods(api, name)))


def _drain(api: Api, name: str, rollout: Rollout, purpose: Object, report: Report) -> None:
    """Evicts within PodDisruptionBudgets. If that fails, the node is put back in service."""
    targets = set[str]()
    wait_for("the cordon", lambda: _cordon(api, name, purpose), 120, report, str)
    try:
        if patience := seconds(rollout.wait_for_gpu_jobs):
            with suppress(Expired):
                wait_for("GPU jobs to finish", lambda: _gpu_jobs(api, name), patience, report, str)
        advice = "The node was not restarted or removed. Free those pods, or raise rollout.drainTimeout."
        wait_for(
            "the drain", lambda: _evict(api, name, targets), seconds(rollout.drain_timeout), report, lambda: advice
        )
    except Failure:
        with suppress(Failure):
            _uncordon(api, name)
        raise


def return_to_service(api: Api, wanted: WantedNode, report: Report) -> None:
    """Only once its GPUs are back. A node that someone else had cordoned stays so."""
    name, cards = wanted.name, card_count(wanted.gpus)

    def obstacle() -> str | None:
        node = api.get(f"{NODES}/{name}")
        if node and (before := _before(node)) and not is_drained_for_layout(node):
            expected = before["gpus"] if cards == before["cards"] else min(before["gpus"], cards)
            if (found := _count(api, node)) < expected:
                return f"it advertises {found} of {expected}. If a card is gone for good, lower the host's gpus"
            _uncordon(api, name)
        return None

    def evidence() -> str:
        node = api.get(f"{NODES}/{name}")
        return "\n".join(diagnose(api, find_installed(api), node, "its GPUs have not come back")) if node else ""

    wait_for("the GPUs", obstacle, seconds(wanted.join_timeout), report, evidence)


def pool_health(api: Api, pool: str) -> tuple[int, list[str]]:
    """The pool's size, and its nodes that are down or that we have drained."""
    nodes = api.items(NODES, labelSelector=f"{POOL_LABEL}={pool}")
    return len(nodes), [node["metadata"]["name"] for node in nodes if not_ready(node) or _before(node)]


def _before(node: Object) -> Object | None:
    recorded = (node["metadata"].get("annotations") or {}).get(_BEFORE)
    return dict(json.loads(recorded)) if recorded else None


def _cordon(api: Api, name: str, purpose: Object) -> None:
    if node := api.get(f"{NODES}/{name}"):
        now = {"schedulable": not node["spec"].get("unschedulable"), "gpus": _count(api, node)}
        before = now | purpose | (_before(node) or {})
        change = {"metadata": {"annotations": {_BEFORE: json.dumps(before)}}, "spec": {"unschedulable": True}}
        api.patch(f"{NODES}/{name}", change)


def _uncordon(api: Api, name: str) -> None:
    if (node := api.get(f"{NODES}/{name}")) and (before := _before(node)):
        spec = {"unschedulable": None} if before["schedulable"] else {}
        api.patch(f"{NODES}/{name}", {"metadata": {"annotations": {_BEFORE: None}}, "spec": spec})


def evictable_pods(api: Api, name: str) -> list[Object]:
    pods = api.items(PODS, fieldSelector=f"spec.nodeName={name},{UNFINISHED}")
    # A static pod's owner is the Node.
    return [pod for pod in pods if not _owned_by(pod, "Node")]


def _movable_pods(api: Api, name: str) -> list[Object]:
    return [pod for pod in evictable_pods(api, name) if not _owned_by(pod, "DaemonSet")]


def _owned_by(pod: Object, *kinds: str) -> bool:
    return any(owner["kind"] in kinds for owner in pod["metadata"].get("ownerReferences") or ())


def _gpu_jobs(api: Api, name: str) -> str | None:
    """A service never finishes, so it is not waited for."""
    jobs = [qualified_name(pod) for pod in _movable_pods(api, name) if uses_gpu(pod) and not _owned_by(pod, *_SERVICES)]
    return f"{some_of(jobs)} still running" if jobs else None


def _count(api: Api, node: Object) -> int:
    return sum(offered(api, node).values())


def _evict(api: Api, name: str, targets: set[str]) -> str | None:
    """`targets` are the pods of the first look: one that tolerates the cordon would be replaced for ever."""
    node = api.get(f"{NODES}/{name}")
    # Without a kubelet, nothing ever confirms that an evicted pod has ended.
    confirms = node is not None and not_ready(node) is None
    staying = []
    pods = {pod["metadata"]["uid"]: pod for pod in (_movable_pods(api, name) if node else ())}
    if not targets:
        targets.update(pods)
    for pod in (pod for uid, pod in pods.items() if uid in targets):
        metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
        why = "ending"
        if "deletionTimestamp" not in pod["metadata"]:
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
            try:
                api.post(f"{pod_path(pod)}/eviction", eviction)
            except Unreachable as refusal:
                why = str(refusal).rpartition("eviction: ")[2].rstrip(".")
        if confirms or why != "ending":
            staying.append(f"{qualified_name(pod)} ({why})")
    return some_of(staying) or None
