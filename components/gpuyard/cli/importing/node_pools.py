"""Karpenter's NodePools, as pools of an existing cluster that behave as they did."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gpuyard.cli.importing.draft import NO_COUNTERPART, Blank, Draft, pruned
from gpuyard.cli.importing.labels import allowed_labels, gpu_settings, is_gpu_taint
from gpuyard.cli.importing.reading import as_list, as_whole, refusal
from gpuyard.render.rendering import CONTROL_PLANE, FREE
from gpuyard.site.labels import ARCH_LABEL, DRIVER_LABEL, INSTANCE_TYPE_LABEL, POOL_LABEL
from gpuyard.site.yaml_text import as_map

_VERSIONS = ("karpenter.sh/v1", "karpenter.sh/v1beta1")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def holds_manifests(documents: list[Any]) -> bool:
    return any(isinstance(as_map(item).get("kind"), str) for document in documents for item in as_list(document))


def import_node_pools(documents: list[Any], file: Path, cluster: str | None, draft: Draft) -> None:
    pools: dict[str, Any] = {}
    seen = set()
    for item in _objects(documents):
        kind, name = item.get("kind"), as_map(item.get("metadata")).get("name")
        title = " ".join(part for part in (kind, name) if isinstance(part, str)) or "a document without a kind"
        if kind != "NodePool" or item.get("apiVersion") not in _VERSIONS:
            draft.skip(title, _why_not(str(kind)))
        elif not isinstance(name, str) or not isinstance(as_map(item.get("spec")).get("template"), dict):
            raise refusal(f"{file}: {title}", "it lacks metadata.name or spec.template", "Give the whole manifest")
        elif name in seen:
            raise refusal(f"{file}: {title}", "two NodePools have this name", "Import one cluster's at a time")
        elif item["spec"].get("replicas") is not None:
            draft.skip(title, "it has spec.replicas, and gpuyard's Karpenter pools only follow pending pods")
        else:
            seen.add(name)
            key = draft.name(name, "pool", [*pools, FREE, CONTROL_PLANE])
            pools[key] = _pool(key, name, item, draft)
    if not pools:
        reason = f"it has no NodePool of {' or '.join(_VERSIONS)} that scales with pending pods"
        raise refusal(file, reason, "Give what `kubectl get nodepools -o yaml` prints")
    draft.name_site(cluster)
    draft.site["existingCluster"] = {"context": Blank("the cluster's context in your kubeconfig", written=None)}
    draft.site["nodePools"] = pools
    _note_gpus(pools, draft)


def _objects(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for item in (as_map(item) for document in documents for item in as_list(document)):
        if str(item.get("kind")).endswith("List") and "items" in item:
            yield from _objects(as_list(item["items"]))
        else:
            yield item


def _why_not(kind: str) -> str:
    if kind.endswith("NodeClass"):
        return "a NodeClass can hold secrets, as in userData; it stays in the cluster, and pools refer to it"
    return f"only NodePools of {' and '.join(_VERSIONS)} are imported"


def _pool(name: str, old_name: str, manifest: dict[str, Any], draft: Draft) -> dict[str, Any]:
    """Takes each key that it knows out of the manifest, so that the rest can be listed."""
    title = f"NodePool {old_name}: "
    spec = manifest["spec"]
    template = spec.pop("template")
    metadata, node = as_map(template.pop("metadata", None)), as_map(template.pop("spec", None))
    labels = as_map(metadata.pop("labels", None))
    if labels.pop(POOL_LABEL, None) != name == old_name:
        draft.note(
            "gpuyard does not take over someone else's NodePool, so `pulumi up` stops while the cluster has one of "
            "the same name. Rename the pool here, and delete the old NodePool once the new one works: "
            "that drains and deletes its nodes."
        )
    taints = [_taint(taint) for taint in as_list(node.pop("taints", None))]
    source = _source(spec, node, labels, draft)
    gpu = gpu_settings(taints, name, draft) or ({"taint": False} if _launches_gpus(source) else None)
    if gpu and labels.get(DRIVER_LABEL) == "false":
        del labels[DRIVER_LABEL]
        gpu["driver"] = {"source": "preinstalled"}
    rest = {"spec": spec, "spec.template": template, "spec.template.metadata": metadata, "spec.template.spec": node}
    for path, entries in rest.items():
        for key in pruned(entries):
            draft.skip(f"{title}{path}.{key}", NO_COUNTERPART)
    for part in ("labels", "annotations"):
        for key in as_map(manifest["metadata"].get(part)):
            if key != _LAST_APPLIED and not re.match(r"karpenter\.sh/nodepool-hash|gpuyard\.io/", key):
                draft.skip(f"{title}metadata.{part}.{key}", NO_COUNTERPART)
    return pruned(
        {
            "labels": allowed_labels(labels, f"{title}spec.template.metadata.labels", draft),
            "taints": [taint for taint in taints if not is_gpu_taint(taint)],
            "karpenter": source,
            "gpu": gpu,
        }
    )


def _source(spec: dict[str, Any], node: dict[str, Any], labels: dict[str, Any], draft: Draft) -> dict[str, Any]:
    requirements = [_requirement(each) for each in as_list(node.pop("requirements", None))]
    # To Karpenter a label is a requirement too, and a site takes these two only in that form.
    for key in [key for key in (ARCH_LABEL, "kubernetes.io/os") if key in labels]:
        requirements.append({"key": key, "operator": "In", "values": [labels.pop(key)]})
    types: dict[str, Any] = next(filter(_lists_types, requirements), {})
    disruption = pruned(as_map(spec.pop("disruption", None)))
    # v1beta1 has the age here, and another name for the policy.
    old_age = disruption.pop("expireAfter", None)
    if disruption.get("consolidationPolicy") in (None, "WhenUnderutilized"):
        disruption["consolidationPolicy"] = "WhenEmptyOrUnderutilized"
    disruption.setdefault("consolidateAfter", "0s")
    disruption["budgets"] = [_budget(budget) for budget in as_list(disruption.get("budgets"))]
    if disruption["consolidationPolicy"] != "WhenEmpty" and disruption["consolidateAfter"] != "Never":
        draft.note("Karpenter may evict running jobs to consolidate, as in the source. WhenEmpty would not.")
    if (age := node.pop("expireAfter", None) or old_age or "720h") != "Never":
        draft.note("Nodes are replaced at expireAfter, busy or not, as in the source. Never would keep them.")
    return pruned(
        {
            "nodeClassRef": _node_class(as_map(node.pop("nodeClassRef", None))),
            "instanceTypes": types.get("values"),
            "requirements": [each for each in requirements if each is not types],
            "limits": spec.pop("limits", None),
            "weight": as_whole(spec.pop("weight", None)),
            "disruption": pruned(disruption),
            "expireAfter": age,
            "terminationGracePeriod": node.pop("terminationGracePeriod", None),
            "startupTaints": [_taint(taint) for taint in as_list(node.pop("startupTaints", None))],
        }
    )


def _node_class(given: dict[str, Any]) -> dict[str, Any]:
    group = given.get("group") or str(given.get("apiVersion") or "").partition("/")[0]
    return {
        "group": group or Blank("the NodeClass's API group, such as karpenter.k8s.aws"),
        "kind": given.get("kind") or Blank("the NodeClass's kind, such as EC2NodeClass"),
        "name": given.get("name") or Blank("the NodeClass's name"),
    }


def _requirement(given: Any) -> Any:
    return pruned(given | {"minValues": as_whole(given.get("minValues"))}) if isinstance(given, dict) else given


def _lists_types(requirement: object) -> bool:
    given = as_map(requirement)
    whole = given.keys() == {"key", "operator", "values"}
    return whole and (given["key"], given["operator"]) == (INSTANCE_TYPE_LABEL, "In")


def _taint(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    return {key: value for key, value in given.items() if value not in (None, "") and key != "timeAdded"}


def _budget(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    budget = {"nodes": "10%"} | pruned(given)
    if isinstance(duration := budget.get("duration"), str):
        budget["duration"] = re.sub(r"(?<=[hm])0s$", "", duration)  # the API server may give 8h as 8h0m0s
    return budget


def _launches_gpus(source: dict[str, Any]) -> bool:
    if any(key.startswith("nvidia.com/") and limit != "0" for key, limit in as_map(source.get("limits")).items()):
        return True
    asked = {
        str(each.get("key")).rpartition("/")[2]: as_list(each.get("values"))
        for each in map(as_map, source.get("requirements", ()))
        if each.get("operator") in ("Exists", "Gt")
        or (each.get("operator") in ("In", "Gte") and each.get("values") != ["0"])
    }
    makers = [maker for key, values in asked.items() if key.endswith("gpu-manufacturer") for maker in values]
    return any("gpu" in key for key in asked) and (not makers or "nvidia" in makers)


def _note_gpus(pools: dict[str, Any], draft: Draft) -> None:
    plain = [name for name, pool in pools.items() if "gpu" not in pool]
    if plain:
        draft.note(f"No taint, limit or requirement points to GPUs in {', '.join(plain)}. Add `gpu: {{}}` if wrong.")
    if len(plain) < len(pools):
        draft.note(
            "gpuyard will install the GPU Operator, with its driver. Set gpuOperator.mode: existing if the cluster "
            "has the operator, and a pool's gpu.driver.source: preinstalled if its image has the driver."
        )
    for name, pool in pools.items():
        repels = any(as_map(taint).get("effect") != "PreferNoSchedule" for taint in pool.get("taints", ()))
        if plain and pool.get("gpu", {}).get("taint") is False and not repels:
            draft.note(
                f"`gpuyard check` refuses nodePools.{name}: it has GPUs and no taint, so any pod can fill its nodes. "
                "Remove gpu.taint: false, and have its pods tolerate nvidia.com/gpu."
            )
