"""The release of kube-prometheus-stack."""

from collections.abc import Iterator
from typing import Any

from gpuyard.render.merging import merge
from gpuyard.render.monitoring.access import COMMUNITY_REPOSITORY, STACK_RELEASE
from gpuyard.render.releases import Release, release, with_defaults
from gpuyard.render.values import value_at
from gpuyard.site import Finding, Mirror, MonitoringSettings
from gpuyard.site.labels import INSTANCE_TYPE_LABEL, NODE_POOL_LABEL, POOL_LABEL

# kube-state-metrics exports no label of a node unless it is named.
NODE_LABELS = (
    POOL_LABEL,
    "karpenter.sh/initialized",
    NODE_POOL_LABEL,
    INSTANCE_TYPE_LABEL,
    "nvidia.com/gpu.present",
    "nvidia.com/mig.config.state",
)
_ALLOWLIST = ("kube-state-metrics", "metricLabelsAllowlist")
# On RKE2 their metrics are on loopback, and a managed cluster hides most of them: each would be down for ever.
_OUT_OF_REACH = ("kubeControllerManager", "kubeEtcd", "kubeProxy", "kubeScheduler")


def stack_release(settings: MonitoringSettings, mirror: Mirror | None, conflicts: list[Finding]) -> Release:
    conflicts.extend(_dropped_labels(settings.values))
    # The user's values win over our defaults, and must agree with what the alerts need.
    given = merge(settings.values, _defaults(settings.values), (), str, [])
    needed = {
        "kube-state-metrics": {"metricLabelsAllowlist": [f"nodes=[{','.join(NODE_LABELS)}]"]},
        "kubeStateMetrics": {"enabled": True},
    }
    remedy = "Remove it: the alerts read kube-state-metrics"
    values = merge(needed, given, ("monitoring", "values"), lambda _: remedy, conflicts)
    chart = with_defaults(settings.chart, STACK_RELEASE, COMMUNITY_REPOSITORY)
    return release(STACK_RELEASE, settings.namespace, chart, settings.version, mirror, values)


def namespace_labels(settings: MonitoringSettings) -> dict[str, str]:
    """node-exporter needs the host's network, processes and files."""
    privileged = {"pod-security.kubernetes.io/enforce": "privileged"} if settings.mode == "install" else {}
    return {"gpuyard.io/monitoring": settings.mode} | privileged


def _defaults(given: dict[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {component: {"enabled": False} for component in _OUT_OF_REACH}
    # Blank has the chart make one up and keep it in a Secret. Older charts have a published one.
    values["grafana"] = {"adminPassword": ""}
    if value_at(given, "prometheus-node-exporter", "tolerations") is None:
        # The chart tolerates only NoSchedule, and our servers have a NoExecute taint.
        values["prometheus-node-exporter"] = {"tolerations": [{"operator": "Exists"}]}
    if not value_at(given, "prometheus", "prometheusSpec", "storageSpec"):
        # Without a volume, the samples are on the node's own disk.
        values["prometheus"] = {"prometheusSpec": {"retentionSize": "10GB"}}
    return values


def _dropped_labels(given: dict[str, Any]) -> Iterator[Finding]:
    entries = value_at(given, *_ALLOWLIST)
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        _, names_nodes, rest = str(entry).replace(" ", "").partition("nodes=[")
        listed = rest.partition("]")[0].split(",")
        if names_nodes and "*" not in listed and (lacking := [key for key in NODE_LABELS if key not in listed]):
            reason = "only the last list for nodes counts, and this one lacks labels that the alerts read"
            yield Finding(("monitoring", "values", *_ALLOWLIST, index), reason, f"Add {','.join(lacking)}", entry)
