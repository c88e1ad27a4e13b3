"""The TCP ports that a node listens on, and those that it must reach."""

from collections.abc import Mapping

from gpuyard.render.nodes import WantedNode
from gpuyard.site.rke2 import API_PORT, SUPERVISOR_PORT, server_url

_KUBELET_PORT = 10250
ETCD_PORT = 2379
_ETCD_PORTS = (ETCD_PORT, 2380)
JOIN_PORTS = (SUPERVISOR_PORT, API_PORT)


def server_ports(node: WantedNode) -> tuple[int, ...]:
    """What this node needs of each server."""
    return (*JOIN_PORTS, *_ETCD_PORTS) if node.role == "server" else JOIN_PORTS


def own_ports(node: WantedNode) -> tuple[int, ...]:
    # An agent serves its balancer for the API on 6443 and 6444, on loopback.
    return (*server_ports(node), 2381, _KUBELET_PORT) if node.role == "server" else (API_PORT, 6444, _KUBELET_PORT)


def tcp_targets(node: WantedNode, servers: Mapping[str, str]) -> list[tuple[str, int]]:
    endpoint = set() if node.founder else {(node.endpoint, port) for port in JOIN_PORTS}
    return sorted(endpoint | {(address, port) for address in servers.values() for port in server_ports(node)})


def supervisor_urls(node: WantedNode) -> list[str]:
    """Where a cluster would answer: the endpoint, and for the founder every other server too."""
    addresses = {node.endpoint, *(node.peers.values() if node.founder else ())}
    return sorted(server_url(address, SUPERVISOR_PORT) for address in addresses)
