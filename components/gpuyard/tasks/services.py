"""The tasks before and after an inference service's objects."""

from gpuyard.kube.services import hand_over, require_autoscaler, require_ours, rollout_evidence, rollout_obstacle
from gpuyard.render.services import Footprint
from gpuyard.tasks.protocol import Access, Context, Task
from gpuyard.waiting import wait_for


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
