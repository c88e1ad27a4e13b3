"""Whether Karpenter and a NodeClass are there, and whether Karpenter accepts a NodePool."""

from gpuyard.kube.api import Api, condition
from gpuyard.site import NodeClassRef
from gpuyard.site.findings import some_of, suggest
from gpuyard.site.labels import NODE_POOL_LABEL, POOL_LABEL

_API = "/apis/karpenter.sh/v1"


def missing_part(api: Api, node_class: NodeClassRef) -> str | None:
    if api.get(_API) is None:
        return (
            "this cluster has no Karpenter (no karpenter.sh/v1 API). "
            "Install it, or set karpenter.mode: install and name its chart."
        )
    collection = _collection(api, node_class)
    if collection is None:
        return (
            f"this cluster has no kind {node_class.kind} in {node_class.group}. "
            "Check nodeClassRef against the Karpenter provider that is installed."
        )
    names = [item["metadata"]["name"] for item in api.items(collection)]
    if node_class.name in names:
        return None
    remedy = suggest(node_class.name, names, "Create it, or describe it under karpenter.nodeClasses")
    return f"there is no {node_class.kind} named {node_class.name} (found: {', '.join(names) or 'none'}). {remedy}."


def is_foreign(api: Api, name: str) -> bool:
    """Whether someone else has a NodePool of this name. Changing its template would replace their nodes."""
    pool = api.get(f"{_API}/nodepools/{name}")
    return (
        pool is not None and (pool["spec"]["template"].get("metadata", {}).get("labels") or {}).get(POOL_LABEL) != name
    )


def not_accepted(api: Api, name: str) -> str | None:
    pool = api.get(f"{_API}/nodepools/{name}")
    if pool is None:
        return "the NodePool does not exist"
    ready, generation = condition(pool, "Ready"), pool["metadata"]["generation"]
    if ready.get("observedGeneration", generation) < generation or not ready:
        return "Karpenter has not looked at the NodePool; check that its controller runs and serves this NodeClass"
    if ready["status"] == "True":
        return None
    unmet = [each for each in pool["status"]["conditions"] if each["status"] != "True"]
    return "; ".join(f"{each['type']} is {each['status']}: {each.get('message', '')}" for each in unmet)


def _collection(api: Api, node_class: NodeClassRef) -> str | None:
    for version in (api.get(f"/apis/{node_class.group}") or {}).get("versions", ()):
        for resource in (api.get(f"/apis/{version['groupVersion']}") or {}).get("resources", ()):
            if resource["kind"] == node_class.kind and "/" not in resource["name"]:
                return f"/apis/{version['groupVersion']}/{resource['name']}"
    return None


def remove_node_pool(api: Api, name: str) -> str | None:
    """Karpenter then drains and deletes its nodes, within PodDisruptionBudgets. Says which are left."""
    if is_foreign(api, name):
        return None
    api.delete(f"{_API}/nodepools/{name}")
    claims = api.items(f"{_API}/nodeclaims", labelSelector=f"{NODE_POOL_LABEL}={name}")
    return f"Karpenter still has {some_of([claim['metadata']['name'] for claim in claims])}" if claims else None
