"""Where the scheduler and Karpenter put each workload, or why they do not."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gpuyard.kube.api import Object, labels_of
from gpuyard.lab.rehearsal.submit import WORKLOADS, Submitted, provide_volumes
from gpuyard.lab.twin import Lab

# Karpenter gathers pods for up to ten seconds before it acts.
_QUIET_SECONDS, _MOST_SECONDS = 15, 240
# What the scheduler has tried afterwards is no reason.
_NO_WAY_OUT = re.compile(r" (no new claims to deallocate|preemption: ).*")
_KINDS = "pods,replicasets,jobs,events,nodes"


@dataclass(frozen=True)
class Placement:
    workload: str
    status: Literal["placed", "pending", "refused", "no pods", "not submitted"]
    # The node of each pod that has one.
    nodes: list[str] = field(default_factory=list)
    pending: int = 0
    why: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status not in ("pending", "refused")


def placements(lab: Lab, submitted: Sequence[Submitted]) -> list[Placement]:
    """It waits until all pods are placed, or nothing more happens."""
    began = changed = time.monotonic()
    last: object = None
    while True:
        provide_volumes(lab)
        objects = lab.get(_KINDS, "--all-namespaces")["items"]
        found = [_placement(each, objects) for each in submitted if not each.stored or each.stored["kind"] in WORKLOADS]
        now, state = time.monotonic(), (found, _node_names(objects))
        changed = changed if state == last else now
        waiting = any(each.status in ("pending", "no pods") or (each.nodes and not each.ok) for each in found)
        if now - changed > (_QUIET_SECONDS if waiting else 2) or now - began > _MOST_SECONDS:
            return sorted(found, key=lambda each: each.workload)
        last = state
        time.sleep(1)


def _placement(submitted: Submitted, objects: list[Object]) -> Placement:
    if submitted.unknown_kind:
        return Placement(submitted.name, "not submitted", why=["the lab has neither this kind nor its controller"])
    if submitted.stored is None:
        return Placement(submitted.name, "refused", why=[submitted.refusal])
    family = _descendants(submitted.stored["metadata"]["uid"], objects)
    pods = [each for each in objects if each["kind"] == "Pod" and each["metadata"]["uid"] in family]
    names = _node_names(objects)
    nodes = sorted(node for each in pods if (node := _node_of(each, names)))
    if waiting := [each for each in pods if not _node_of(each, names)]:
        why = (reason for each in waiting for reason in _why_pending(each, objects))
        return Placement(submitted.name, "pending", nodes, len(waiting), list(dict.fromkeys(why)))
    # A refusal may have passed, as when a quota had yet to be counted.
    if len(pods) < _pods_wanted(submitted.stored) and (refusals := _events(objects, family, "FailedCreate")):
        return Placement(submitted.name, "refused", nodes, why=[refusals[0]["message"]])
    return Placement(submitted.name, "placed" if pods else "no pods", nodes)


def _node_of(pod: Object, names: dict[str, str]) -> str | None:
    """A manifest may name a node that is not there; a pod that has run may outlast its own."""
    node = pod["spec"].get("nodeName")
    return names.get(node, None if pod["status"].get("phase") == "Pending" else node)


def _pods_wanted(workload: Object) -> int:
    """At the least."""
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    return int(spec.get("replicas", spec.get("completions", spec.get("parallelism", 1))))


def short_name(node: Object) -> str:
    """kwok's cloud gives its Nodes long ones."""
    return str(labels_of(node).get("kubernetes.io/hostname") or node["metadata"]["name"])


def _node_names(objects: list[Object]) -> dict[str, str]:
    return {each["metadata"]["name"]: short_name(each) for each in objects if each["kind"] == "Node"}


def _descendants(uid: str, objects: list[Object]) -> set[str]:
    family, size = {uid}, 0
    while size < (size := len(family)):
        for each in (each["metadata"] for each in objects):
            if any(owner["uid"] in family for owner in each.get("ownerReferences", ())):
                family.add(each["uid"])
    return family


def _why_pending(pod: Object, objects: list[Object]) -> list[str]:
    if node := pod["spec"].get("nodeName"):
        return [f"there is no node {node}"]
    conditions = (each for each in pod["status"].get("conditions", ()) if each["type"] == "PodScheduled")
    why = [f"scheduler: {_NO_WAY_OUT.sub('', each.get('message', ''))}" for each in conditions]
    events = _events(objects, {pod["metadata"]["uid"]}, "FailedScheduling")
    why += [f"Karpenter: {each['message']}" for each in events if each.get("reportingComponent") == "karpenter"][-1:]
    return why or [f"no scheduler named {pod['spec']['schedulerName']} has looked at it"]


def _events(objects: list[Object], uids: set[str], reason: str) -> list[Object]:
    events = (each for each in objects if each["kind"] == "Event" and each.get("reason") == reason)
    return [each for each in events if each["involvedObject"].get("uid") in uids]
