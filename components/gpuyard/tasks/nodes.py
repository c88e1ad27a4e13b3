"""The tasks of one host."""

from gpuyard.host.checks import GO_ON
from gpuyard.host.leaving import leave
from gpuyard.host.runner import converge
from gpuyard.host.ssh import NoLogin
from gpuyard.kube.nodes import delete_dead_node
from gpuyard.render.nodes import WantedNode
from gpuyard.tasks.protocol import Access, Context, Outcome, Task
from gpuyard.waiting import Failure


class NodeTask(Task):
    node: WantedNode
    access: Access = Access()

    @property
    def subject(self) -> str:
        return self.node.name


class JoinNode(NodeTask):
    kind = "node"

    def defers_failure(self, context: Context) -> bool:
        """One broken new worker must not stop the others. A server, or a node that is live, stops the run."""
        return self.node.role == "agent" and not self._was_member(context)

    def perform(self, context: Context) -> str:
        api = self.access.open(context) if self.node.role == "agent" else None
        try:
            version = converge(self.node, context.secrets, api, self._was_member(context), context.report)
        except NoLogin as failure:
            raise Failure(f"{failure} {GO_ON}." if self._was_member(context) else str(failure)) from None
        return Outcome(ok=True, life=self.node.life, version=None if version == self.node.version else version).encode()

    def _was_member(self, context: Context) -> bool:
        return context.previous.ok and (context.previous.life or 0) == self.node.life


class LeaveCluster(NodeTask):
    kind = "leave"

    lost: bool = False
    # The addresses of those that stay: the endpoint may be moving, or lead to this very host.
    servers: tuple[str, ...] = ()
    # Of the machine that it runs on, if it does.
    generation: int | None = None

    def perform(self, context: Context) -> None:
        api = self.access.open(context, self.servers)
        if self.lost:
            delete_dead_node(api, self.node.name, context.report)
            return
        try:
            leave(self.node, context.secrets, api, context.report)
        except NoLogin as failure:
            raise Failure(f"{failure} If the host is dead, use state: lost.") from None
