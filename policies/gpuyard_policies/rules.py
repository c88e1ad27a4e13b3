"""The rules. They judge resources, so they also hold in programs that do not use gpuyard's components."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from gpuyard.render.karpenter import GPU_ONLY_ANNOTATION, NODE_POOL_TYPE
from gpuyard.render.scheduling import POOL_TYPE


@dataclass(frozen=True)
class Resource:
    type: str
    name: str
    props: Mapping[str, Any]
    provider_name: str | None = None


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    remedy: str
    # The reason why a resource breaks the rule, or None.
    check: Callable[[Resource], str | None]


def _untainted_gpu_pool(resource: Resource) -> str | None:
    props = resource.props
    if resource.type == POOL_TYPE:
        gpu, excused, taints = props["gpu"], props["gpuOnlySite"], props.get("taints")
    elif resource.type == NODE_POOL_TYPE:
        gpu = _launches_gpus(_at(props, "spec"))
        excused = GPU_ONLY_ANNOTATION in _at(props, "metadata", "annotations")
        taints = _at(props, "spec", "template", "spec").get("taints")
    else:
        return None
    if gpu and not excused and not any(taint.get("effect") in ("NoSchedule", "NoExecute") for taint in taints or ()):
        return "this GPU pool has no taint, so pods that need no GPU can fill its nodes"
    return None


def _launches_gpus(spec: Mapping[str, Any]) -> bool:
    limited = any(
        key.startswith("nvidia.com/") and str(spec["limits"][key]) not in ("0", "0.0") for key in _at(spec, "limits")
    )
    requirements = _at(spec, "template", "spec").get("requirements") or ()
    return limited or any(
        "gpu" in each["key"].rpartition("/")[2]
        and each["operator"] in ("In", "Exists", "Gt", "Gte")
        and list(each.get("values") or ()) != (["0"] if each["operator"] in ("In", "Gte") else None)
        for each in requirements
    )


def _destructive_command(resource: Resource) -> str | None:
    if not resource.type.startswith("command:"):
        return None
    # Listing the keys touches no value: an unknown one would end the rule with a mere advisory.
    found = [key for key in resource.props if key in ("delete", "triggers")]
    return f"it has {' and '.join(sorted(found))}, so a rename or a replace acts on a live host" if found else None


def _default_provider(resource: Resource) -> str | None:
    name = resource.provider_name or ""
    if resource.type.startswith("kubernetes:") and (name == "default" or name.startswith("default_")):
        return "it uses the default provider, which changes whichever cluster is current"
    return None


def _at(value: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    for key in keys:
        value = value.get(key) or {}
    return value


RULES = (
    Rule(
        "gpu-pools-are-tainted",
        "A GPU pool repels pods that need no GPU, unless the site has only GPU nodes.",
        "Give it the taint nvidia.com/gpu:NoSchedule; in a site, remove gpu.taint: false",
        _untainted_gpu_pool,
    ),
    Rule(
        "commands-never-delete",
        "No Command has delete or triggers.",
        "Remove them, and pass the wanted state as an input that the script converges on",
        _destructive_command,
    ),
    Rule(
        "no-default-kubernetes-provider",
        "Every Kubernetes resource names its provider.",
        "Pass a provider, such as a ClusterConnection's, in its options",
        _default_provider,
    ),
)
