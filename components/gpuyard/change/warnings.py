"""Changes that are allowed, but that make Kubernetes, Karpenter or the operator disturb running work."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.modes import VALIDATOR_FOR_DRA
from gpuyard.render.nodes import WantedNode
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.releases import Release
from gpuyard.render.rendering import Rendering
from gpuyard.site import Finding
from gpuyard.site.findings import some_of

WHEN = "Apply it when those nodes may lose their work"
# A change to any other section of the chart's values leaves the driver and containerd alone.
_RESTARTING_SECTIONS = ("cdi", "daemonsets", "driver", "hostPaths", "toolkit", "validator")


def operator_fingerprint(version: str, release: Release) -> str:
    sections = (release.values.get(section) for section in _RESTARTING_SECTIONS)
    return fingerprint([version, *(None if each == VALIDATOR_FOR_DRA else each for each in sections)])


def template_fingerprint(node_pool: Mapping[str, Any]) -> str:
    return fingerprint(node_pool["spec"]["template"])


def operator_restarts() -> Finding:
    reason = (
        "its version, tolerations, driver or toolkit change, so the operator restarts its pods on every GPU node; "
        "that can evict GPU pods and restart RKE2"
    )
    return Finding(("gpuOperator",), reason, WHEN, severity="warning")


def karpenter_replaces(pool: str) -> Finding:
    reason = "the NodePool's template changes, so Karpenter may replace the pool's nodes, within its budgets"
    return Finding(("nodePools", pool), reason, WHEN, severity="warning")


def restarts_by_others(old: Rendering, new: Rendering) -> Iterator[Finding]:
    """Offline. The components find the same from the fingerprints in their state."""
    before, after = _fingerprints(old), _fingerprints(new)
    yield from (warning for warning, mark in after.items() if before.get(warning, mark) != mark)


def _fingerprints(rendering: Rendering) -> dict[Finding, str]:
    version = rendering.site.operator.version
    operators = (each for each in rendering.releases if each.name == RELEASE_NAME)
    pools = (each for each in rendering.manifests if each["kind"] == "NodePool")
    return {
        **{operator_restarts(): operator_fingerprint(version, each) for each in operators},
        **{karpenter_replaces(each["metadata"]["name"]): template_fingerprint(each) for each in pools},
    }


def evicting_taints(
    members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode]
) -> dict[tuple[str, str], list[str]]:
    """The live nodes that get a NoExecute taint, by pool and taint."""
    reached: dict[tuple[str, str], list[str]] = {}
    for name in sorted(members.keys() & wanted.keys()):
        for taint in set(wanted[name].taints) - set(members[name].taints):
            if taint.effect == "NoExecute" and (pool := wanted[name].pool):
                reached.setdefault((pool, str(taint)), []).append(name)
    return dict(sorted(reached.items()))


def evictions(members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode]) -> Iterator[Finding]:
    for (pool, added), names in evicting_taints(members, wanted).items():
        reason = f"it evicts every pod on {some_of(names)} that does not tolerate it"
        yield Finding(("nodePools", pool, "taints"), reason, WHEN, added, "warning")
