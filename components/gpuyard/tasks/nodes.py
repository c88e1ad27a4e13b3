"""The tasks of one host."""

from gpuyard.host.leaving import forget, leave
from gpuyard.host.runner import converge
from gpuyard.host.ssh import NoLogin
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.tasks.protocol import Access, Context, Outcome, Task
from gpuyard.waiting import Failure

_IF_DEAD = "To go on without this host, give it hold: true if it will be back, or state: lost if it will not."


class NodeTask(Task):
    node: WantedNode

    @property
    def subject(self) -> str:
        return self.node.name


class JoinNode(NodeTask):
    kind = "node"

    def defers_failure(self, context: Context) -> bool:
        """One broken new worker must not stop the others. A server, or a node that is live, stops the run."""
        return self.node.role == "agent" and not self._was_member(context)

    def perform(self, context: Context) -> str:
        if self.node.role == "server" and context.secrets[SERVER_TOKEN] == context.secrets[AGENT_TOKEN]:
            raise Failure("rke2.token and rke2.agentToken hold the same value. Give the agents a token of their own.")
        api = Access().open(context) if self.node.role == "agent" else None
        try:
            converge(self.node, context.secrets, api, self._was_member(context), context.report)
        except NoLogin as failure:
            raise Failure(f"{failure} {_IF_DEAD}" if self._was_member(context) else str(failure)) from None
        return Outcome(ok=True, life=self.node.life).encode()

    def _was_member(self, context: Context) -> bool:
        return context.previous.ok and (context.previous.life or 0) == self.node.life


class LeaveCluster(NodeTask):
    kind = "leave"

    lost: bool = False

    def perform(self, context: Context) -> None:
        api = Access().open(context)
        if self.lost:
            forget(self.node, api, context.report)
            return
        try:
            leave(self.node, context.secrets, api, context.report)
        except NoLogin as failure:
            raise Failure(f"{failure} If the host is dead, use state: lost.") from None
