"""What only a server has: its own way to the API, and a vote in etcd."""

from gpuyard.host.checks import quorum_faults, refuse
from gpuyard.host.facts import Facts, observe
from gpuyard.host.ports import ETCD_PORT
from gpuyard.host.shell import Shell
from gpuyard.kube.api import Api
from gpuyard.kube.drain import drain
from gpuyard.kube.kubeconfig import for_site
from gpuyard.kube.nodes import server_addresses
from gpuyard.kube.volumes import await_detached
from gpuyard.render.nodes import WantedNode
from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.waiting import Failure, Report


def admin_kubeconfig(shell: Shell, cluster: str, endpoint: str) -> str:
    return for_site(shell.run("admin_kubeconfig.sh"), cluster, server_url(endpoint, API_PORT))


def own_api(shell: Shell, node: WantedNode) -> Api:
    """It works while the endpoint moves, too."""
    kubeconfig = admin_kubeconfig(shell, node.cluster, node.endpoint)
    return Api(kubeconfig=kubeconfig, servers=[node.address, *node.peers.values()])


def drain_within_quorum(shell: Shell, node: WantedNode, api: Api, leaves: bool, report: Report) -> None:
    def require_quorum() -> None:
        others = {name: at for name, at in server_addresses(api, only_ready=False).items() if name != node.name}
        refuse(quorum_faults(node, observe(shell, node, others), others, leaves))

    require_quorum()
    drain(api, node, report)
    if leaves:
        await_detached(api, node, report)
    require_quorum()  # a drain can take hours


def make_way_for_restart(shell: Shell, node: WantedNode, facts: Facts, report: Report) -> None:
    # etcd outlives RKE2's own process, so a server whose unit has failed may still be voting.
    votes, claim = ETCD_PORT in facts.listeners, facts.claim
    try:
        api = own_api(shell, node)
        api.get("/version")
    except Failure:
        if facts.units.get(node.unit) == "active" and claim and claim.joined and not claim.restarting:
            raise
        # It is broken. It may itself be the way to the API, and then only its restart brings that back.
        if votes and claim and claim.joined:
            refuse(quorum_faults(node, facts, node.peers, leaves=False))
        return
    if votes:
        drain_within_quorum(shell, node, api, False, report)
    else:
        drain(api, node, report)
