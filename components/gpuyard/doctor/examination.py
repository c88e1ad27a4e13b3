"""Examines every node of a site: its hosts over SSH, and then all of its nodes through the API."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from gpuyard.doctor.hosts import Seen, host_faults, look_at
from gpuyard.doctor.report import Checkup
from gpuyard.faults import Fault
from gpuyard.host.gpu_checks import before_a_cut, comes_with_the_operator
from gpuyard.host.parallel import DIRECTLY, THROUGH_A_JUMP_HOST, on_each
from gpuyard.host.servers import admin_kubeconfig
from gpuyard.host.shell import open_shell
from gpuyard.host.ssh import NoLogin
from gpuyard.kube.api import Api, Object, labels_of
from gpuyard.kube.diagnosis import MIG_STATE, gpu_faults, readiness_faults
from gpuyard.kube.gpus import listed, offered, other_than, shortfall
from gpuyard.kube.nodes import NODES
from gpuyard.kube.operator import Installed, find_installed
from gpuyard.render.rendering import Rendering
from gpuyard.render.scheduling import node_selector
from gpuyard.render.sharing import EACH_NODE, Layout
from gpuyard.site.fields import seconds
from gpuyard.site.gpus import card_count
from gpuyard.site.labels import INSTANCE_TYPE_LABEL, MIG_LABEL
from gpuyard.waiting import Failure, Report


@dataclass(frozen=True)
class Cluster:
    api: Api
    nodes: dict[str, Object]
    installed: Installed
    # The operator's pods, by node.
    operands: dict[str, list[Object]]

    @classmethod
    def read(cls, api: Api) -> "Cluster":
        nodes, installed = {node["metadata"]["name"]: node for node in api.items(NODES)}, find_installed(api)
        operands: dict[str, list[Object]] = {}
        for namespace in sorted(installed.namespaces):
            for pod in api.items(f"/api/v1/namespaces/{namespace}/pods"):
                operands.setdefault(pod["spec"].get("nodeName", ""), []).append(pod)
        return cls(api, nodes, installed, operands)


@dataclass
class Examination:
    rendering: Rendering
    secrets: Mapping[str, str] = field(repr=False)
    checkups: dict[str, Checkup] = field(default_factory=dict)
    seen: dict[str, Seen] = field(default_factory=dict)
    cluster: Cluster | None = None
    # By running server.
    kubeconfigs: dict[str, str] = field(default_factory=dict, repr=False)

    def examine_hosts(self, report: Report, with_logs: bool = False, with_kubeconfigs: bool = False) -> None:
        """All that is wanted of a host is fetched through one connection."""
        nodes = self.rendering.nodes
        servers = {name: node.address for name, node in nodes.items() if node.role == "server"}
        self.checkups |= {name: Checkup(name, node.pool) for name, node in nodes.items()}

        def look(name: str) -> None:
            node = nodes[name]
            try:
                with open_shell(node.ssh, self.secrets) as shell:
                    self.seen[name] = seen = look_at(shell, node, servers, with_logs)
                    if with_kubeconfigs and _serves(seen) and not shell.sudo_error:
                        with suppress(Failure):  # another server's, or the stack's, will do
                            self.kubeconfigs[name] = admin_kubeconfig(shell, node.cluster, node.endpoint)
            except Failure as failure:
                broke = Fault("ssh-failed", f"the probe did not finish: {failure}", "Look at the host's console")
                self.checkups[name].faults.append(("ssh", failure.fault if isinstance(failure, NoLogin) else broke))
                raise

        jumps = any(node.ssh.jump_hosts for node in nodes.values())
        on_each(nodes, look, THROUGH_A_JUMP_HOST if jumps else DIRECTLY, report=report, done="probed")
        running = {name: address for name, address in servers.items() if name in self.seen and _serves(self.seen[name])}
        for name, seen in self.seen.items():
            self.checkups[name].faults += host_faults(nodes[name], seen, running)
            self.checkups[name].cards = seen.gpus.cards

    def examine_cluster(self, connect: Callable[[], Api]) -> None:
        try:
            self.cluster = cluster = Cluster.read(connect())
            for name, node in self.rendering.nodes.items():
                self._examine_node(cluster, self.checkups[name], name, card_count(node.gpus))
            for pool in self.rendering.site.node_pools:
                self._examine_pool(cluster, pool)
        except Failure as failure:
            remedy = "Mend the servers first; this machine needs a route to port 6443"
            fault = Fault("api-unreachable", str(failure).rstrip("."), remedy)
            self.checkups["(cluster)"] = Checkup("(cluster)", None, [("node", fault)])
        for name, node in self.rendering.nodes.items():
            # The operator's driver is at the bottom of the host, but comes after everything else.
            faults = self.checkups[name].faults
            faults.sort(key=lambda e: 2 if e[0] in ("mig", "allocatable") else comes_with_the_operator(node, e[1]))

    def _examine_pool(self, cluster: Cluster, name: str) -> None:
        site = self.rendering.site
        if (pool := site.node_pools[name]).has_hosts or pool.state == "absent":
            return
        selector = node_selector(name, pool).items()
        members = {key: labels_of(node) for key, node in cluster.nodes.items() if selector <= labels_of(node).items()}
        if pool.nodes and not members:
            fault = Fault("node-missing", "no node has the pool's labels", "Compare nodes.selector with the Nodes")
            self.checkups[f"({name})"] = Checkup(f"({name})", name, [("node", fault)])
        for key, labels in members.items():
            metadata = cluster.nodes[key]["metadata"]
            if "deletionTimestamp" in metadata:
                continue
            unit = EACH_NODE if pool.nodes else labels.get(INSTANCE_TYPE_LABEL, "")
            known = pool.nodes or site.catalog.instance_types.get(unit)
            checkup = self.checkups.setdefault(key, Checkup(key, name))
            self._examine_node(cluster, checkup, unit, card_count(known.gpus if known else ()) or 1)
            age = datetime.now(UTC) - datetime.fromisoformat(metadata["creationTimestamp"])
            if pool.karpenter and checkup.broken and age.total_seconds() < seconds(site.operator.timeout):
                checkup.faults = [(layer, replace(fault, warning=True)) for layer, fault in checkup.faults]
                checkup.summary = "but it is still starting"

    def _examine_node(self, cluster: Cluster, checkup: Checkup, unit: str, cards: int) -> None:
        name, site = checkup.name, self.rendering.site
        if (node := cluster.nodes.get(name)) is None:
            remedy = "Run `pulumi up`; for a member, raise its revision"
            checkup.faults.append(("node", Fault("node-missing", "the cluster has no such Node", remedy)))
            return
        checkup.faults += [("node", fault) for fault in readiness_faults(node)]
        layouts = self.rendering.sharing.layouts.get(checkup.pool or "")
        if layouts is None or site.operator.mode == "none":
            return
        found, layout = offered(cluster.api, node), layouts.get(unit, Layout())
        labels = labels_of(node)
        if (labels.get(MIG_LABEL), labels.get(MIG_STATE)) != (layout.labels.get(MIG_LABEL), "success"):
            checkup.faults = [(layer, before_a_cut(fault)) for layer, fault in checkup.faults]
        if name in self.seen and any(card.driver == "vfio-pci" for card in checkup.cards):
            cards = min(cards, sum(card.driver != "vfio-pci" for card in self.seen[name].gpus.nvidia_cards))
        lack = other_than(name, found, layout.resources) if layout.labels else shortfall(node, found, cards)
        checkup.faults += gpu_faults(cluster.installed, node, cluster.operands.get(name, []), lack)
        checkup.summary = listed(found)


def _serves(seen: Seen) -> bool:
    return seen.facts.units.get("rke2-server") == "active"
