"""Checks of the monitoring settings, and of the operator's values that they depend on."""

import re
from collections.abc import Iterator

from gpuyard.site.addons import GpuOperatorSettings
from gpuyard.site.checks.addons import home_path, unused
from gpuyard.site.checks.secrets import written_out
from gpuyard.site.findings import Finding
from gpuyard.site.monitoring import MonitoringSettings

# Alertmanager's names for secrets. Whoever has a webhook's address can post to it.
_RECEIVER_SECRET = re.compile(r"(slack_api_url|webhook_url|(routing|service|user)_key|credentials|_secret)$|^api_url$")
_EXPORTER = ("gpuOperator", "values", "dcgmExporter")


def monitoring(settings: MonitoringSettings, operator: GpuOperatorSettings) -> Iterator[Finding]:
    yield from home_path(settings.adapter.chart, ("monitoring", "adapter", "chart"))
    if settings.mode == "install":
        yield from home_path(settings.chart, ("monitoring", "chart"))
        yield from written_out(settings.values, ("monitoring", "values"), _RECEIVER_SECRET)
        if "release" in settings.labels:
            reason, remedy = "the chart's Prometheus selects by this label", "Remove it, or set mode: existing"
            yield Finding(("monitoring", "labels", "release"), reason, remedy, settings.labels["release"])
    else:
        yield from unused("monitoring", settings.mode, chart=settings.chart.model_fields_set, values=settings.values)
    if settings.mode != "none" and isinstance(exporter := operator.values.get("dcgmExporter"), dict):
        config, monitor = exporter.get("config"), exporter.get("serviceMonitor")
        if exporter.get("enabled") is False:
            reason, remedy = "monitoring reads the GPUs through this exporter", "Remove it, or remove monitoring"
            yield Finding((*_EXPORTER, "enabled"), reason, remedy, False)
        if isinstance(config, dict) and config.get("name") is not None:
            reason = "these counters replace gpuyard's, and an alert whose counter is missing never fires"
            remedy = "Remove it, or list the counters that docs/monitoring.md names"
            yield Finding((*_EXPORTER, "config", "name"), reason, remedy, config["name"], "warning")
        elif isinstance(config, dict) and config.get("data"):
            reason, remedy = "without a name, they would collide with gpuyard's counters", "Give config.name too"
            yield Finding((*_EXPORTER, "config", "data"), reason, remedy)
        if isinstance(monitor, dict) and monitor.get("enabled") is True:
            reason = "gpuyard makes a monitor itself, and with this one the operator is not ready until the CRD exists"
            yield Finding((*_EXPORTER, "serviceMonitor", "enabled"), reason, "Remove it", True, "warning")
