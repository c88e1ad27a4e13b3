"""The tasks of pools whose nodes are not our hosts."""

from gpuyard.kube.api import label_selector, labels_of
from gpuyard.kube.drain import end_layout_drain
from gpuyard.kube.karpenter import is_foreign, missing_part, not_accepted, remove_node_pool
from gpuyard.kube.nodes import NODES, mark_node
from gpuyard.site import NodeClassRef, Taint
from gpuyard.site.fields import seconds
from gpuyard.site.labels import POOL_LABEL
from gpuyard.tasks.protocol import Access, Context, Task
from gpuyard.waiting import Failure, wait_for

_DRAIN_SECONDS = 1800


class PoolTask(Task):
    access: Access
    pool: str

    @property
    def subject(self) -> str:
        return f"pool {self.pool}"


class MarkNodes(PoolTask):
    kind = "mark-nodes"

    selector: dict[str, str]
    labels: dict[str, str]
    taints: tuple[Taint, ...] = ()

    def perform(self, context: Context) -> None:
        api, selector = self.access.open(context), label_selector(self.selector)
        nodes = {node["metadata"]["name"]: labels_of(node) for node in api.items(NODES, labelSelector=selector)}
        if not nodes:
            raise Failure(f"no node has the labels {selector}. Compare nodes.selector with `kubectl get nodes -l`.")
        owners = {name: labels.get(POOL_LABEL, self.pool) for name, labels in nodes.items()}
        if taken := [f"{name} is in the pool {pool}" for name, pool in owners.items() if pool != self.pool]:
            raise Failure(f"{', '.join(taken)}. A node has one pool: narrow nodes.selector.")
        for name in nodes:
            mark_node(api, name, self.labels, self.taints, context.report)


class RequireKarpenter(PoolTask):
    kind = "require-karpenter"

    node_class: NodeClassRef
    # Lets the next run tell whether the template has changed.
    fingerprint: str | None = None

    def perform(self, context: Context) -> None:
        api = self.access.open(context)
        if missing := missing_part(api, self.node_class):
            raise Failure(missing)
        if is_foreign(api, self.pool):
            raise Failure("the cluster has someone else's NodePool of this name. Give the pool another name.")


class AwaitNodePool(PoolTask):
    kind = "await-node-pool"

    timeout: str

    def defers_failure(self, context: Context) -> bool:
        return True

    def perform(self, context: Context) -> None:
        api = self.access.open(context)
        wait_for("Karpenter", lambda: not_accepted(api, self.pool), seconds(self.timeout), context.report, str)


class RetirePool(PoolTask):
    kind = "retire-pool"

    source: str

    def perform(self, context: Context) -> None:
        api = self.access.open(context)
        if self.source == "karpenter":
            advice = "Karpenter goes on draining them. Run again once their pods have ended."
            wait_for(
                "its nodes to go",
                lambda: remove_node_pool(api, self.pool),
                _DRAIN_SECONDS,
                context.report,
                lambda: advice,
            )
            return
        for node in api.items(NODES, labelSelector=f"{POOL_LABEL}={self.pool}"):
            mark_node(api, node["metadata"]["name"], {}, (), context.report)
            end_layout_drain(api, node)
