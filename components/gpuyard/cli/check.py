"""gpuyard check."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpuyard.cli.review import Review, review_change, review_site
from gpuyard.cli.table import table
from gpuyard.render.rendering import FREE, Rendering
from gpuyard.site import MachineSource, NodePool
from gpuyard.site.findings import errors_in, some_of
from gpuyard.site.labels import GPU_RESOURCE


def run(name: str, as_json: bool, previous: str | None = None, manifests: Sequence[Path] = ()) -> int:
    review = review_site(name, manifests) if previous is None else review_change(name, previous, manifests)
    print(json.dumps(_report(review), indent=2) if as_json else as_text(review))
    return 0 if review.rendering else 1


def _report(review: Review) -> dict[str, object]:
    findings = [
        {
            "severity": finding.severity,
            "location": review.location(finding),
            "place": finding.dotted,
            "value": finding.shown_value,
            "reason": finding.reason,
            "remedy": finding.remedy,
        }
        for finding in review.findings
    ]
    hosts = review.rendering and review.rendering.host_pools
    return {"ok": review.rendering is not None, "findings": findings, "waived": review.waived, "hosts": hosts}


def as_text(review: Review) -> str:
    errors = len(errors_in(review.findings))
    total = f"{_counted(errors, 'error')}, {_counted(len(review.findings) - errors, 'warning')}"
    return "\n".join(
        [
            *([summary(review.rendering), ""] if review.rendering else []),
            *review.lines(),
            *(f"waived: {each}" for each in review.waived),
            total,
        ]
    )


def summary(rendering: Rendering) -> str:
    site = rendering.site
    if site.existing_cluster:
        title = f"{site.name} ({site.environment}): the existing cluster {site.existing_cluster.context}"
    else:
        servers = some_of(site.servers) + _on(site.control_plane.machines if site.control_plane else None)
        title = f"{site.name} ({site.environment}): RKE2 {site.rke2 and site.rke2.version}, servers {servers}"
    rows = [("POOL", "NODES", "GPUS", "TAINTS")]
    for name, pool in site.node_pools.items():
        taints = ", ".join(map(str, pool.all_taints)) or "-"
        rows.append((name, *_nodes_and_gpus(rendering, name, pool), taints))
    if free := [host for host, pool_name in rendering.host_pools.items() if pool_name == FREE]:
        rows.append((f"({FREE})", some_of(free), "-", "-"))
    return f"{title}\n{table(rows)}"


def _nodes_and_gpus(rendering: Rendering, name: str, pool: NodePool) -> tuple[str, str]:
    if pool.state == "absent":
        return "absent", "-"
    if pool.karpenter:
        limit = pool.karpenter.limits.get(GPU_RESOURCE)
        gpus = f"up to {limit}" if limit else "no limit" if pool.gpu else "-"
        return f"Karpenter: {some_of(pool.karpenter.instance_types) or 'by requirements'}", gpus
    hosts = rendering.selection.hosts_of(name)
    counts: Counter[str] = Counter()
    for cards in [pool.nodes.gpus] if pool.nodes else [rendering.site.hosts[host].gpus for host in hosts]:
        for each in cards:
            counts[each.model] += each.count
    gpus = ", ".join(f"{count} x {model}" for model, count in counts.items())
    if pool.nodes:
        return some_of(
            [f"{key}={value}" for key, value in pool.nodes.selector.items()]
        ), f"{gpus} each" if gpus else "-"
    return (some_of(hosts) or "-") + _on(pool.machines), gpus or "-"


def _on(machines: MachineSource | None) -> str:
    return f" on {machines.provider}" if machines else ""


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
