"""How a node leaves: with its host, or without a host that is dead."""

from collections.abc import Mapping

from gpuyard.host.checks import Fault, ownership
from gpuyard.host.facts import observe
from gpuyard.host.runner import locked_shell, refuse, require_quorum
from gpuyard.kube.api import Api
from gpuyard.kube.drain import drain
from gpuyard.kube.nodes import NODES, delete_node, not_ready
from gpuyard.render.nodes import WantedNode
from gpuyard.waiting import Report, wait_for

# Kubernetes takes up to a minute to notice that a host has died.
_NOTICE_SECONDS = 120
_NOT_OURS = ("other-node", "foreign-rke2")


def leave(node: WantedNode, secrets: Mapping[str, str], api: Api, report: Report) -> None:
    """Each step may have been done by a run that was cut short."""
    with locked_shell(node, secrets, report) as shell:
        if shell.sudo_error:
            refuse([Fault("no-sudo", f"cannot become root: {shell.sudo_error}", "Give the user sudo")])
        facts = observe(shell, node, {})
        refuse(fault for fault in ownership(node, facts, was_member=False) if fault.code in _NOT_OURS)
        if facts.claim is None:
            forget(node, api, report)  # if the Node is alive, the login has reached some other machine
            return
        if api.get(f"{NODES}/{node.name}"):
            if node.role == "server":
                require_quorum(shell, node, api, leaves=True)
            drain(api, node, report)
            if node.role == "server":
                require_quorum(shell, node, api, leaves=True)  # a drain can take hours
            else:
                shell.run("stop.sh", unit=node.unit)  # or its kubelet would register again
            delete_node(api, node.name, report)
        report("uninstalling RKE2")
        shell.run("uninstall.sh", seconds=900, data_dir=node.data_dir)


def forget(node: WantedNode, api: Api, report: Report) -> None:
    """Deleting a Node deletes its pods without a drain, so it must really be dead."""

    def alive() -> str | None:
        found = api.get(f"{NODES}/{node.name}")
        return "it is Ready" if found and not_ready(found) is None else None

    advice = "Nothing was removed. A host that is alive leaves with state: absent, and a login that reaches it."
    wait_for("the Node to fall silent", alive, _NOTICE_SECONDS, report, lambda: advice)
    delete_node(api, node.name, report)
