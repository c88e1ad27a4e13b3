"""Rules for whether a pod can ever be scheduled."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.render.allocation import DRA_DRIVER, DRA_MIG
from gpuyard.render.dra import claim_of
from gpuyard.render.scheduling import untolerated
from gpuyard.site import GpuClass
from gpuyard.site.findings import some_of
from gpuyard.site.labels import ARCH_LABEL, HOSTNAME_LABEL, INSTANCE_TYPE_LABEL, NODE_POOL_LABEL, in_domain
from gpuyard_policies.machines import Machine
from gpuyard_policies.pods import Pod, pods_of, requests_of
from gpuyard_policies.resource import Resource, at, entries, items, text
from gpuyard_policies.rule import Breach, Rule, World
from gpuyard_policies.selectors import allows, quantity

# Kubernetes, NFD, GFD and Karpenter set labels here that no site lists.
_SET_BY_OTHERS = ("kubernetes.io", "k8s.io", "nvidia.com", "karpenter.sh")
_AFFINITY = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")


def _is_gpu(resource: str) -> bool:
    return resource.startswith(("nvidia.com/gpu", "nvidia.com/mig-")) or (
        resource.startswith("nvidia.com/") and resource.rpartition("/")[2].isupper()
    )


def _terms(pod: Pod) -> list[list[Any]]:
    """A node must meet all the requirements of one of them."""
    named = {HOSTNAME_LABEL: name} if (name := pod.spec.get("nodeName")) else {}
    selector = entries(pod.spec.get("nodeSelector")) | named
    always = [{"key": key, "operator": "In", "values": [text(value)]} for key, value in selector.items()]
    return [[*always, *items(at(term, "matchExpressions"))] for term in items(at(pod.spec, *_AFFINITY))] or [always]


def _may_have(machine: Machine, key: str, world: World) -> bool:
    """For a label that it is not known to have. One that the site gives to some nodes, the others mostly lack."""
    if key not in world.label_keys:
        return machine.foreign or in_domain(key, *_SET_BY_OTHERS)
    names_a_pool = key == NODE_POOL_LABEL or in_domain(key, "node-role.kubernetes.io")
    return in_domain(key, "nvidia.com") or (machine.foreign and in_domain(key, *_SET_BY_OTHERS) and not names_a_pool)


def _selected(pod: Pod, world: World) -> list[Machine]:
    def meets(machine: Machine, requirement: Any) -> bool:
        key = text(at(requirement, "key"))
        maybe = key not in machine.labels and _may_have(machine, key, world)
        return maybe or allows(requirement, machine.labels.get(key))

    terms = _terms(pod)
    by_name = any(at(each, "key") == HOSTNAME_LABEL for term in terms for each in term)
    machines = world.machines if by_name else world.distinct_machines
    return [machine for machine in machines if any(all(meets(machine, each) for each in term) for term in terms)]


def _gpus_needed(pod: Pod) -> dict[str, float]:
    return {key: count for key, count in pod.needs.items() if _is_gpu(key)}


def _our_classes(pod: Pod, world: World) -> list[tuple[str, GpuClass, dict[str, Any]]]:
    classes = world.rendering.site.gpu_classes if world.rendering else {}
    claims = [entries(claim) for claim in items(pod.spec.get("resourceClaims"))] if classes else []
    names = ((text(each.get("resourceClaimTemplateName") or each.get("resourceClaimName")), each) for each in claims)
    return [(name, classes[name], claim) for name, claim in names if name in classes]


def _holds(machine: Machine, pod: Pod, claims: bool) -> bool:
    if (offers := machine.offers) is None:
        return True
    needs = {key: count for key, count in pod.needs.items() if _is_gpu(key) or key in offers}
    if claims and not any(key.startswith((DRA_DRIVER, DRA_MIG)) for key in offers):
        return False
    return all(offers.get(key, 0) >= count for key, count in needs.items()) and not _asks_for_two_shares(machine, pod)


def _asks_for_two_shares(machine: Machine, pod: Pod) -> bool:
    counts = (count for _, each in pod.containers() for key, count in requests_of(each).items() if _is_gpu(key))
    return machine.shares and any(count > 1 for count in counts)


def _misfits(resource: Resource, world: World) -> Iterator[Breach]:
    for pod in pods_of(resource):
        yield from _odd_requests(pod)
        needs, claims = _gpus_needed(pod), _our_classes(pod, world)
        for name, wanted, claim in claims:
            yield from _wrong_claim(resource, pod, name, claim, wanted)
        # Someone else's program may have its pools in another stack.
        pools_known = world.rendering or any(each.offers is None for each in world.machines)
        # Without GPUs, only where every node is ours; a DaemonSet with no node leaves nothing Pending.
        all_ours = world.rendering and not world.rendering.site.existing_cluster and resource.kind != "DaemonSet"
        if not (pools_known if needs or claims else all_ours and _names_a_pool(pod, world)):
            continue
        if not (selected := _selected(pod, world)):
            yield Breach("no pool has the labels that it selects", (*pod.path, "nodeSelector"))
        elif (needs or claims) and not any(_holds(machine, pod, bool(claims)) for machine in selected):
            asked = (
                ((*path, "resources", "limits", key), text(count))
                for path, container in pod.containers()
                for key, count in entries(at(container, "resources", "limits")).items()
                if key in needs
            )
            path, value = next(asked, (pod.path, None))
            yield Breach(_why_none_holds(pod, needs, selected), path, value=value)


def _odd_requests(pod: Pod) -> Iterator[Breach]:
    for path, container in pod.containers():
        limits = entries(at(container, "resources", "limits"))
        for key, count in requests_of(container).items():
            if _is_gpu(key) and (count % 1 or quantity(limits.get(key)) != count):
                yield Breach(f"{key} must be a whole number in limits, and the same in requests", (*path, "resources"))
            elif key.lower() in ("gpu", "gpus", "nvidia/gpu", "nvidia.com/gpu") and not _is_gpu(key):
                yield Breach(f"no node has the resource {key}; it is nvidia.com/gpu", (*path, "resources"))


def _wrong_claim(
    resource: Resource, pod: Pod, name: str, claim: Mapping[str, Any], wanted: GpuClass
) -> Iterator[Breach]:
    path, key = (*pod.path, "resourceClaims"), list(claim_of(name, wanted))[-1]
    if key not in claim:
        yield Breach(f"the class {name} is claimed with {key}", path)
    elif at(resource.props, "metadata", "namespace") and resource.namespace not in wanted.namespaces:
        yield Breach(f"the class {name} does not list the namespace {resource.namespace}", path)


def _why_none_holds(pod: Pod, needs: Mapping[str, float], selected: list[Machine]) -> str:
    offers = [machine.offers or {} for machine in selected]
    for key, count in needs.items():
        if not (having := [each for each in selected if key in (each.offers or {})]):
            there = sorted({name for each in offers for name in each if "nvidia.com" in name})
            return f"no pool that it may run on offers {key}; they have {some_of(there, 8) or 'no GPUs'}"
        if all(_asks_for_two_shares(machine, pod) for machine in having):
            return f"it asks for {count:.0f} {key} on {having[0].pool}, and two shares of a GPU are not two GPUs"
        if count > (most := max((each.offers or {})[key] for each in having if not _asks_for_two_shares(each, pod))):
            return f"it asks for {count:.0f} {key}, and the largest node that it may run on has {most:.0f}"
    return "no one node has its GPUs, CPUs and memory together" if needs else "it selects no DRA pool"


def _names_a_pool(pod: Pod, world: World) -> bool:
    def is_ours(requirement: Any) -> bool:
        key = text(at(requirement, "key"))
        general = key in (ARCH_LABEL, INSTANCE_TYPE_LABEL) or in_domain(key, "nvidia.com", "topology.kubernetes.io")
        return not allows(requirement, None) and not general and key in world.label_keys

    return all(any(map(is_ours, term)) for term in _terms(pod))


def _intolerant(resource: Resource, world: World) -> Iterator[Breach]:
    for pod in pods_of(resource):
        claims = bool(_our_classes(pod, world))
        # A pod that wants no GPU and names no pool may have nodes that we do not know.
        if pod.spec.get("nodeName") or not (claims or _gpus_needed(pod) or _names_a_pool(pod, world)):
            continue
        if fitting := [machine for machine in _selected(pod, world) if _holds(machine, pod, claims)]:
            given = [
                {key: text(value) for key, value in entries(each).items()}
                for each in items(pod.spec.get("tolerations"))
            ]
            nearest = min(fitting, key=lambda machine: len(untolerated(machine.taints, given)))
            if lacking := untolerated(nearest.taints, given):
                reason = f"it stays Pending: to run on {nearest.pool}, it must tolerate {', '.join(map(str, lacking))}"
                yield Breach(reason, (*pod.path, "tolerations"))


RULES = (
    Rule(
        "gpu-pods-fit-a-pool",
        "Some pool that a pod selects offers its GPU resource or class, and one node there can hold it.",
        "Ask for what the stack's outputs gpuResources and gpuClaims list, or select another pool",
        _misfits,
        of_the_stack=True,
    ),
    Rule(
        "pods-tolerate-their-pool",
        "A pod that needs GPUs, or selects a pool, tolerates the taints there.",
        "Copy the pool's tolerations from the stack's output pools",
        _intolerant,
        of_the_stack=True,
    ),
)
