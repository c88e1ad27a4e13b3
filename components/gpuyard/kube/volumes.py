"""The volumes of a node that leaves."""

from collections.abc import Iterator

from gpuyard.kube.api import Api, Object
from gpuyard.kube.drain import evictable_pods
from gpuyard.render.nodes import WantedNode
from gpuyard.site.fields import seconds
from gpuyard.site.findings import some_of
from gpuyard.waiting import Report, wait_for

_ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"


def await_detached(api: Api, node: WantedNode, report: Report) -> None:
    """A drain ends before this. Some drivers cannot detach once the Node has gone, and a VM takes its disks with it."""
    advice = "The node is drained, and was not removed. See what `kubectl describe volumeattachments` says of them."
    limit = seconds(node.rollout.drain_timeout)
    wait_for(
        "its volumes to be detached", lambda: some_of(attached(api, node.name)) or None, limit, report, lambda: advice
    )


def attached(api: Api, name: str) -> list[str]:
    """Without those of the pods that a drain leaves, which would be waited for in vain."""
    specs = (each["spec"] for each in api.items(_ATTACHMENTS))
    volumes = {spec["source"].get("persistentVolumeName") for spec in specs if spec["nodeName"] == name} - {None}
    for pod in evictable_pods(api, name) if volumes else ():
        for claim in _claims(pod):
            found = api.get(f"/api/v1/namespaces/{pod['metadata']['namespace']}/persistentvolumeclaims/{claim}")
            volumes.discard(found["spec"].get("volumeName") if found else None)
    return sorted(volumes)


def _claims(pod: Object) -> Iterator[str]:
    for volume in pod["spec"].get("volumes") or ():
        if "persistentVolumeClaim" in volume:
            yield volume["persistentVolumeClaim"]["claimName"]
        elif "ephemeral" in volume:
            yield f"{pod['metadata']['name']}-{volume['name']}"
