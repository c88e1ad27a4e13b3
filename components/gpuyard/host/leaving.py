"""How a node leaves with its host."""

from collections.abc import Mapping

from gpuyard.host.checks import ownership, refuse
from gpuyard.host.facts import observe
from gpuyard.host.files import data_dir_of, effective_config, read_config_files
from gpuyard.host.policy import withdraw
from gpuyard.host.servers import drain_within_quorum
from gpuyard.host.shell import Shell, locked_shell
from gpuyard.kube.api import Api
from gpuyard.kube.drain import drain
from gpuyard.kube.nodes import NODES, delete_dead_node, delete_node
from gpuyard.kube.volumes import await_detached
from gpuyard.render.nodes import WantedNode
from gpuyard.waiting import Report

_NOT_OURS = ("other-node", "foreign-rke2")


def leave(node: WantedNode, secrets: Mapping[str, str], api: Api, report: Report) -> None:
    """Each step may have been done by a run that was cut short."""
    report("connecting")
    with locked_shell(node.ssh, secrets) as shell:
        shell.require_root()
        facts = observe(shell, node, {})
        refuse(fault for fault in ownership(node, facts, was_member=False) if fault.code in _NOT_OURS)
        if facts.claim is None:
            delete_dead_node(api, node.name, report)  # if it is alive, the login has reached some other machine
            return
        if api.get(f"{NODES}/{node.name}"):
            if node.role == "server":
                drain_within_quorum(shell, node, api, True, report)
            else:
                drain(api, node, report)
                await_detached(api, node, report)
                shell.run("stop.sh", unit=node.unit)  # or its kubelet would register again
            delete_node(api, node.name, report)
        report("uninstalling RKE2")
        uninstall(shell, node.virtual_address)


def uninstall(shell: Shell, virtual_address: str) -> None:
    data_dir = data_dir_of(effective_config(read_config_files(shell)))
    withdraw(shell)
    shell.run("uninstall.sh", seconds=900, data_dir=data_dir, vip=virtual_address)
