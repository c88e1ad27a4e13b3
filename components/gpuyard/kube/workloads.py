"""Which pods and services use GPUs."""

from collections.abc import Collection

from gpuyard.kube.api import Api, Object, labels_of, qualified_name
from gpuyard.kube.nodes import NODES
from gpuyard.kube.pods import PODS, UNFINISHED
from gpuyard.site.labels import POOL_LABEL


def uses_gpu(pod: Object) -> bool:
    """A claim may be for another kind of device, and counts all the same."""
    containers = pod["spec"]["containers"] + pod["spec"].get("initContainers", [])
    limits = (key for container in containers for key in container.get("resources", {}).get("limits") or ())
    return any(key.startswith("nvidia.com/") for key in limits) or bool(pod["spec"].get("resourceClaims"))


def gpu_users(api: Api, pool: str, hosts: Collection[str], with_claims: bool) -> list[str]:
    """Those that get GPUs by a claim, or else by a resource, and run on the `hosts` or are bound to the pool.

    Without `hosts`, all of the pool's nodes count.
    """

    def counts(pod: Object) -> bool:
        return uses_gpu(pod) and bool(pod["spec"].get("resourceClaims")) == with_claims

    nodes = hosts or {node["metadata"]["name"] for node in api.items(NODES, labelSelector=f"{POOL_LABEL}={pool}")}
    pods = api.items(PODS, fieldSelector=UNFINISHED)
    users = {_owner(pod) for pod in pods if pod["spec"].get("nodeName") in nodes and counts(pod)}
    for kind in ("Deployment", "StatefulSet"):
        for service in api.items(f"/apis/apps/v1/{kind.lower()}s"):
            pod = service["spec"]["template"]
            if (pod["spec"].get("nodeSelector") or {}).get(POOL_LABEL) == pool and counts(pod):
                users.add(f"{kind} {qualified_name(service)}")
    return sorted(users)


def _owner(pod: Object) -> str:
    owner = next(iter(pod["metadata"].get("ownerReferences") or ()), {"kind": "Pod", "name": pod["metadata"]["name"]})
    kind, name = owner["kind"], owner["name"]
    if kind == "ReplicaSet" and (ending := labels_of(pod).get("pod-template-hash")):
        kind, name = "Deployment", name.removesuffix(f"-{ending}")
    return f"{kind} {pod['metadata']['namespace']}/{name}"
