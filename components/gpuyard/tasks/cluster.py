"""The tasks that concern a cluster as a whole."""

import json
import secrets

from gpuyard.host.runner import admin_kubeconfig
from gpuyard.host.shell import open_shell
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import HostSsh
from gpuyard.tasks.protocol import Access, Context, Outcome, Task
from gpuyard.waiting import Failure


class MakeTokens(Task):
    kind = "tokens"
    prints_secret = True

    def perform(self, context: Context) -> str:
        return json.dumps({name: secrets.token_hex(32) for name in (SERVER_TOKEN, AGENT_TOKEN)})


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
        return Outcome(ok=True, cluster=system["metadata"]["uid"]).encode()


class TakeSnapshot(Task):
    """On the first of the servers that can."""

    kind = "snapshot"

    name: str
    servers: dict[str, HostSsh]

    def perform(self, context: Context) -> None:
        failures = []
        for server, login in sorted(self.servers.items()):
            context.report(f"saving {self.name} on {server}")
            try:
                with open_shell(login, context.secrets) as shell:
                    shell.run("snapshot.sh", seconds=900, name=self.name)
                return
            except Failure as failure:
                failures.append(f"- {server}: {failure}")
        raise Failure("\n".join(["no server could take an etcd snapshot, so nothing was restarted:", *failures]))
