"""The tasks that build an RKE2 cluster, or find an existing one."""

import json
import secrets

from gpuyard.host.runner import admin_kubeconfig, converge
from gpuyard.host.shell import open_shell
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import HostSsh
from gpuyard.tasks.protocol import Access, Context, Outcome, Task
from gpuyard.waiting import Failure


class MakeTokens(Task):
    kind = "tokens"
    prints_secret = True

    def perform(self, context: Context) -> str:
        return json.dumps({name: secrets.token_hex(32) for name in (SERVER_TOKEN, AGENT_TOKEN)})


class JoinNode(Task):
    kind = "node"

    node: WantedNode

    @property
    def subject(self) -> str:
        return self.node.name

    def defers_failure(self, context: Context) -> bool:
        """One broken new worker must not stop the others. A server, or a node that is live, stops the run."""
        return self.node.role == "agent" and not context.previous.ok

    def perform(self, context: Context) -> None:
        if self.node.role == "server" and context.secrets[SERVER_TOKEN] == context.secrets[AGENT_TOKEN]:
            raise Failure("rke2.token and rke2.agentToken hold the same value. Give the agents a token of their own.")
        api = Access().open(context) if self.node.role == "agent" else None
        converge(self.node, context.secrets, api, context.previous.ok, context.report)


class FetchKubeconfig(Task):
    kind = "kubeconfig"
    prints_secret = True

    cluster: str
    endpoint: str
    ssh: HostSsh

    def perform(self, context: Context) -> str:
        with open_shell(self.ssh, context.secrets) as shell:
            return admin_kubeconfig(shell, self.cluster, self.endpoint)


class IdentifyCluster(Task):
    """The provider takes a new context for the same cluster, and would create nothing in another."""

    kind = "identify"

    access: Access

    def perform(self, context: Context) -> str:
        system = self.access.open(context).get("/api/v1/namespaces/kube-system")
        if system is None:
            raise Failure(f"the context {self.access.context} does not lead to a Kubernetes API.")
        if context.previous.cluster not in (None, system["metadata"]["uid"]):
            raise Failure(
                f"the context {self.access.context} leads to another cluster than the one that this stack manages. "
                "Put existingCluster back as it was, or use a new stack for that cluster."
            )
        return Outcome(ok=True, cluster=system["metadata"]["uid"]).model_dump_json(exclude_none=True)
