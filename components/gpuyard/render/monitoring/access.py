"""How other parts reach the site's Prometheus, and get it to select them."""

from gpuyard.render.values import value_at
from gpuyard.site import MonitoringSettings

STACK_RELEASE = "kube-prometheus-stack"
COMMUNITY_REPOSITORY = "https://prometheus-community.github.io/helm-charts"
MONITORING_API = "monitoring.coreos.com/v1"


def monitor_labels(settings: MonitoringSettings) -> dict[str, str]:
    """The chart's Prometheus takes only monitors and rules that name its release."""
    return settings.labels | ({"release": STACK_RELEASE} if settings.mode == "install" else {})


def prometheus_url(settings: MonitoringSettings) -> str | None:
    """Prometheus' operator makes this Service, whatever the chart's values name the others."""
    chart = value_at(settings.values, "prometheus")
    if settings.prometheus_url or settings.mode != "install" or value_at(chart, "enabled") is False:
        return settings.prometheus_url
    prefix = str(value_at(chart, "prometheusSpec", "routePrefix") or "").rstrip("/")
    return f"http://prometheus-operated.{settings.namespace}.svc:9090{prefix}"
