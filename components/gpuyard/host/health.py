"""Waits until a started node is really up."""

import time
from dataclasses import dataclass

from gpuyard.host.shell import Shell
from gpuyard.kube.api import Api
from gpuyard.kube.nodes import NODES, internal_addresses, last_heartbeat, not_ready
from gpuyard.render.nodes import WantedNode
from gpuyard.site.fields import seconds
from gpuyard.waiting import Failure, Report, wait_for

# A joining server may fail a few starts and still succeed; this many is a loop.
_MOST_RESTARTS = 12
# Long enough for a balancer to find a server healthy.
_ENDPOINT_SECONDS = 120
_NO_ROUTE = (
    "This machine needs a route to the endpoint's port 6443: jump hosts carry only SSH. "
    "For a virtual IP, see the logs of the gpuyard-kube-vip pods in kube-system."
)


@dataclass
class Health:
    shell: Shell
    node: WantedNode
    report: Report
    _started: float = 0
    _deadline: float = 0

    def await_service(self) -> None:
        allowed = seconds(self.node.join_timeout)
        self._deadline = time.monotonic() + allowed
        wait_for(self.node.unit, self._service_obstacle, allowed, self.report, self._logs)

    def await_node(self, api: Api) -> None:
        def obstacle() -> str | None:
            # For a while after a restart, the Node's status is still that of the old kubelet.
            stale = last_heartbeat(api, self.node.name) < self._started
            return node_obstacle(api, self.node) or ("its kubelet has not reported since it started" if stale else None)

        wait_for("the Node", obstacle, max(self._deadline - time.monotonic(), 1), self.report, self._logs)

    def await_endpoint(self, api: Api) -> None:
        """kube-vip's image may have yet to arrive."""
        await_api(api, self.report, self._deadline - time.monotonic() if self.node.vip else 0)

    def _service_obstacle(self) -> str | None:
        output = self.shell.run("status.sh", unit=self.node.unit, data_dir=self.node.data_dir)
        status = dict(line.partition("=")[::2] for line in output.splitlines())
        # Until a queued restart has run, the state is that of the old process.
        if status["ActiveState"] != "active" or status.get("Job"):
            if int(status["NRestarts"]) >= _MOST_RESTARTS:
                raise Failure(f"{self.node.unit} has failed {status['NRestarts']} times.\n{self._logs()}")
            return f"it is {status['ActiveState']}"
        self._started = float(status["Started"])
        return "its API server is not ready" if self.node.role == "server" and "Api" not in status else None

    def _logs(self) -> str:
        return self.shell.run("logs.sh", unit=self.node.unit, data_dir=self.node.data_dir)


def await_api(api: Api, report: Report, patience: float = 0) -> None:
    def obstacle() -> str | None:
        return None if api.get("/version") else "no API"

    wait_for("the endpoint", obstacle, max(patience, _ENDPOINT_SECONDS), report, lambda: _NO_ROUTE)


def node_obstacle(api: Api, node: WantedNode) -> str | None:
    found = api.get(f"{NODES}/{node.name}")
    if found is None:
        return "it has not registered"
    if reason := not_ready(found):
        return reason
    if node.address not in (addresses := internal_addresses(found)):
        return f"the Node of this name has the address {', '.join(addresses) or 'of no host yet'}"
    return None
