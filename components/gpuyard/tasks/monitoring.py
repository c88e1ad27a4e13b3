"""Whether the cluster has what monitoring needs: someone else's Prometheus, and room for the metrics adapter."""

from gpuyard.kube.api import Api, label_selector, qualified_name
from gpuyard.kube.helm import release_owning
from gpuyard.render.monitoring.access import MONITORING_API
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.tasks.protocol import Access, Context, Task
from gpuyard.waiting import Failure

_CRDS = ("podmonitors", "prometheusrules", "servicemonitors")


class RequirePrometheus(Task):
    kind = "require-prometheus"

    access: Access
    labels: dict[str, str] = {}

    @property
    def subject(self) -> str:
        return "monitoring.mode is existing"

    def perform(self, context: Context) -> None:
        api = self.access.open(context)
        if fault := _missing_crds(api) or _unselected(api, self.labels):
            raise Failure(fault)


class RequireAdapter(Task):
    """A cluster has room for one server of custom metrics."""

    kind = "metrics-adapter"

    access: Access
    # The namespace that ours is to go in; None to use someone else's.
    ours_in: str | None = None

    def perform(self, context: Context) -> None:
        found = self.access.open(context).get(
            "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.custom.metrics.k8s.io"
        )
        if found is None and self.ours_in is None:
            raise Failure("nothing serves custom metrics in this cluster. Use monitoring.adapter.mode: install.")
        if found and self.ours_in and release_owning(found) != (self.ours_in, ADAPTER_RELEASE):
            raise Failure(
                "someone else serves custom metrics in this cluster. Give that adapter the rules that `gpuyard render` "
                "prints, and use monitoring.adapter.mode: existing."
            )


def _missing_crds(api: Api) -> str | None:
    served = {each["name"] for each in (api.get(f"/apis/{MONITORING_API}") or {}).get("resources", ())}
    if missing := [f"{name}.{MONITORING_API.partition('/')[0]}" for name in _CRDS if name not in served]:
        return (
            f"this cluster lacks the Prometheus Operator's CRDs {', '.join(missing)}. "
            "Install that operator, or set monitoring.mode: install."
        )
    return None


def _unselected(api: Api, labels: dict[str, str]) -> str | None:
    """Only what is certain: other collectors read monitors too, so a cluster with no Prometheus object passes."""
    wanted = {
        qualified_name(each): (each["spec"].get("serviceMonitorSelector") or {}).get("matchLabels") or {}
        for each in api.items(f"/apis/{MONITORING_API}/prometheuses")
    }
    if not wanted or any(its.items() <= labels.items() for its in wanted.values()):
        return None
    choices = "; ".join(f"{name} selects {label_selector(its)}" for name, its in wanted.items())
    return f"no Prometheus would scrape the GPUs ({choices}). Put those labels under monitoring.labels."
