"""The node runner: observes one host, decides, and acts, under the host's lock."""

import os
import socket
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

from gpuyard.host.checks import preflight
from gpuyard.host.facts import CLAIM_FILE, Claim, observe
from gpuyard.host.install import install_rke2, mirror_faults, write_file
from gpuyard.host.shell import Shell, open_shell
from gpuyard.host.steps import Steps, decide
from gpuyard.kube.api import Api
from gpuyard.kube.kubeconfig import for_site
from gpuyard.kube.nodes import NODES, internal_addresses, mark_node, not_ready, server_addresses
from gpuyard.render.node_files import node_files
from gpuyard.render.nodes import WantedNode
from gpuyard.site.fields import seconds
from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.waiting import Failure, Report, wait_for

# A joining server may fail a few starts and still succeed; this many is a loop.
_MOST_RESTARTS = 12
# Long enough for a balancer to find a server healthy.
_ENDPOINT_SECONDS = 120
_NO_ROUTE = "The node is up. This machine needs a route to the endpoint's port 6443: jump hosts carry only SSH."


def converge(node: WantedNode, secrets: Mapping[str, str], api: Api | None, was_member: bool, report: Report) -> None:
    """Workers are given the `api`. A server has none until it runs, and then uses its own kubeconfig."""
    report("connecting")
    holder = f"process {os.getpid()} on {socket.gethostname()}"
    with open_shell(node.ssh, secrets) as shell, nullcontext() if shell.sudo_error else shell.locked(holder):
        servers = server_addresses(api) if api else node.peers
        facts = observe(shell, node, servers)
        recorded = facts.claim
        if recorded and not recorded.joined and api and _node_obstacle(api, node) is None:
            # Its join outlasted the deadline and then succeeded, so it may run jobs by now.
            facts = replace(facts, claim=recorded.model_copy(update={"joined": True}))
        steps = decide(node, facts, node_files(node, secrets.__getitem__))
        faults = [*preflight(node, facts, servers, was_member), *(mirror_faults(node) if steps.install else ())]
        if facts.claim and not any(fault.code == "other-node" for fault in faults):
            faults += steps.drift
        if faults:
            raise Failure("preflight failed, and the host was not changed:\n" + "\n".join(f"- {f}" for f in faults))
        _Join(shell, node, report).run(steps, recorded, api)


def admin_kubeconfig(shell: Shell, cluster: str, endpoint: str) -> str:
    return for_site(shell.run("admin_kubeconfig.sh"), cluster, server_url(endpoint, API_PORT))


def _node_obstacle(api: Api, node: WantedNode) -> str | None:
    found = api.get(f"{NODES}/{node.name}")
    if found is None:
        return "it has not registered"
    if reason := not_ready(found):
        return reason
    if node.address not in (addresses := internal_addresses(found)):
        return f"the Node of this name has the address {', '.join(addresses) or 'of no host yet'}"
    return None


@dataclass(frozen=True)
class _Join:
    shell: Shell
    node: WantedNode
    report: Report

    def run(self, steps: Steps, claim: Claim | None, api: Api | None) -> None:
        node = self.node
        if steps.install:
            install_rke2(self.shell, node, self.report)
        if claim is None:
            self._claim(joined=False)
        for path, text in steps.write.items():
            write_file(self.shell, path, text)
        if steps.start:
            self.shell.run("start.sh", unit=node.unit)

        deadline = time.monotonic() + seconds(node.join_timeout)
        wait_for(node.unit, self._service_obstacle, seconds(node.join_timeout), self.report, self._logs)
        cluster = api or Api(kubeconfig=admin_kubeconfig(self.shell, node.cluster, node.endpoint))
        wait_for(
            "the endpoint",
            lambda: None if cluster.get("/version") else "no API",
            _ENDPOINT_SECONDS,
            self.report,
            lambda: _NO_ROUTE,
        )
        left = max(deadline - time.monotonic(), 1)
        wait_for("the Node", lambda: _node_obstacle(cluster, node), left, self.report, self._logs)
        if not (claim and claim.joined):
            self._claim(joined=True)
        mark_node(cluster, node.name, node.labels, node.taints, self.report)

    def _claim(self, joined: bool) -> None:
        claim = Claim(cluster=self.node.cluster, node=self.node.name, role=self.node.role, joined=joined)
        write_file(self.shell, CLAIM_FILE, claim.model_dump_json() + "\n")

    def _service_obstacle(self) -> str | None:
        output = self.shell.run("status.sh", unit=self.node.unit, data_dir=self.node.data_dir)
        status = dict(line.partition("=")[::2] for line in output.splitlines())
        # Until a queued restart has run, the state is that of the old process.
        if status["ActiveState"] != "active" or status.get("Job"):
            if int(status["NRestarts"]) >= _MOST_RESTARTS:
                raise Failure(f"{self.node.unit} has failed {status['NRestarts']} times.\n{self._logs()}")
            return f"it is {status['ActiveState']}"
        return "its API server is not ready" if self.node.role == "server" and "Api" not in status else None

    def _logs(self) -> str:
        return self.shell.run("logs.sh", unit=self.node.unit, data_dir=self.node.data_dir)
