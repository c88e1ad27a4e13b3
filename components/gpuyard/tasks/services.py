"""The tasks before and after an inference service's objects."""

from gpuyard.kube.helm import release_owning
from gpuyard.kube.services import hand_over, require_autoscaler, require_ours, rollout_evidence, rollout_obstacle
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.render.services import Footprint
from gpuyard.tasks.protocol import Access, Context, Task
from gpuyard.waiting import Failure, wait_for


class ServiceTask(Task):
    access: Access
    namespace: str
    name: str
    autoscaled: bool

    @property
    def subject(self) -> str:
        return f"service {self.name}"


class HandOverReplicas(ServiceTask):
    kind = "service-replicas"

    # As API paths.
    objects: tuple[str, ...]

    def perform(self, context: Context) -> None:
        api = self.access.open(context)
        require_ours(api, self.name, self.objects)
        hand_over(api, self.namespace, self.name, self.autoscaled)


class AwaitService(ServiceTask):
    kind = "await-service"

    fewest: int
    seconds: int
    # Only the next run reads it.
    footprint: Footprint

    def defers_failure(self, context: Context) -> bool:
        return True

    def perform(self, context: Context) -> None:
        at = self.access.open(context), self.namespace, self.name
        if self.autoscaled:
            require_autoscaler(*at)
        wait_for(
            "its pods",
            lambda: rollout_obstacle(*at, self.fewest),
            self.seconds,
            context.report,
            lambda: rollout_evidence(*at),
        )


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
