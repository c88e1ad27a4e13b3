"""The tasks that concern a cluster as a whole."""

from gpuyard.host.health import await_api
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.servers import admin_kubeconfig
from gpuyard.host.shell import open_shell
from gpuyard.host.snapshots import take_snapshot
from gpuyard.kube.api import Api
from gpuyard.kube.helm import make_way_for
from gpuyard.kube.kubeconfig import expiry
from gpuyard.kube.nodes import NODES
from gpuyard.site import HostSsh
from gpuyard.site.findings import some_of
from gpuyard.tasks.protocol import Access, Context, Outcome, Task
from gpuyard.waiting import Failure

# The name of the Command that runs IdentifyCluster.
IDENTIFY_NAME = "gpuyard/cluster"


class FetchKubeconfig(Task):
    """Of the servers' own, the one that lasts longest."""

    kind = "kubeconfig"
    prints_secret = True

    cluster: str
    endpoint: str
    servers: dict[str, HostSsh] = {}
    # Of the certificates.
    rotation: int = 0
    # In older states, the one server's login.
    ssh: HostSsh | None = None

    def perform(self, context: Context) -> str:
        def fetch(server: str) -> str:
            with open_shell(self.servers[server], context.secrets) as shell:
                return admin_kubeconfig(shell, self.cluster, self.endpoint)

        found, failures = on_each(sorted(self.servers), fetch)
        if not found:
            require_all(failures or ["- all are held"], "no server gave its kubeconfig", "Mend that, and run again")
        kubeconfig = max(found.values(), key=expiry)
        await_api(Api(kubeconfig=kubeconfig), context.report)
        return kubeconfig


class TakeCensus(Task):
    """A new state does not know who the members are, and might pick other hosts beside them."""

    kind = "census"

    access: Access = Access()
    # Hosts of the catalogue that are to be no nodes.
    unused: tuple[str, ...]

    def perform(self, context: Context) -> None:
        nodes = {node["metadata"]["name"] for node in self.access.open(context).items(NODES)}
        if strays := sorted(nodes.intersection(self.unused)):
            raise Failure(
                f"the cluster has nodes that the site takes for unused hosts: {some_of(strays, 20)}. For this run, "
                "list each pool's live hosts in hosts.names, with no state; delete the Node of one that is dead."
            )


class ReclaimRelease(Task):
    kind = "reclaim-release"

    access: Access
    namespace: str
    release: str
    description: str
    version: str | None = None
    needed: bool

    def perform(self, context: Context) -> None:
        if self.needed:
            api = self.access.open(context)
            make_way_for(api, self.namespace, self.release, self.description, self.version, context.report)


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
        take_snapshot(self.name, self.servers, context.secrets, context.report)
