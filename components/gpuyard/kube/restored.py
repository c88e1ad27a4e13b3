"""A snapshot holds the Nodes of its own day."""

from collections.abc import Collection, Mapping

from gpuyard.kube.api import Api, labels_of
from gpuyard.kube.nodes import NODES, delete_node, internal_addresses
from gpuyard.render.nodes import WantedNode
from gpuyard.site.labels import SERVER_LABEL
from gpuyard.waiting import Report


def clear_stale_nodes(
    api: Api, wanted: Mapping[str, WantedNode], gone: Collection[str], running: str, report: Report
) -> None:
    """Removes what has left or changed since, and what would keep a rebuilt host out. Others' workers stay."""
    for found in api.items(NODES):
        name, role = found["metadata"]["name"], "server" if SERVER_LABEL in labels_of(found) else "agent"
        node = wanted.get(name)
        if name == running or not (node or name in gone or role == "server"):
            continue
        if node is None or node.role != role or node.address not in internal_addresses(found):
            report(f"{name}: deleting the Node that it had then")
            delete_node(api, name, report)
        api.delete(f"/api/v1/namespaces/kube-system/secrets/{name}.node-password.rke2")
