"""Every port that a node must be reachable on, for firewalls and security groups."""

from dataclasses import dataclass
from typing import Literal

from gpuyard.site.rke2 import API_PORT, SUPERVISOR_PORT, Ingress, Role


@dataclass(frozen=True)
class Opening:
    purpose: str
    protocol: Literal["tcp", "udp", "icmp"]
    first: int = 0
    last: int = 0
    # Who must get in. `clients` are nodes too.
    source: Literal["servers", "nodes", "clients"] = "nodes"


_SERVERS = (
    Opening("api", "tcp", API_PORT, API_PORT, "clients"),
    Opening("supervisor", "tcp", SUPERVISOR_PORT, SUPERVISOR_PORT),
    Opening("etcd", "tcp", 2379, 2381, "servers"),
)
_ALL = (
    Opening("kubelet", "tcp", 10250, 10250),
    # The one add-on that listens on the host's network: webhooks and the other exporters are reached by the overlay.
    Opening("node-exporter", "tcp", 9100, 9100),
    Opening("node-ports", "tcp", 30000, 32767, "clients"),
    Opening("node-ports", "udp", 30000, 32767, "clients"),
)
_VXLAN = Opening("vxlan", "udp", 8472, 8472)
# A chart's value turns WireGuard on, and so it does Hubble.
_WIREGUARD = Opening("wireguard", "udp", 51820, 51821)
_BY_CNI = {
    "canal": (_VXLAN, _WIREGUARD, Opening("canal-health", "tcp", 9099, 9099)),
    "cilium": (
        _VXLAN,
        Opening("wireguard", "udp", 51871, 51871),
        Opening("cilium-health", "tcp", 4240, 4240),
        Opening("cilium-ping", "icmp"),
        Opening("hubble", "tcp", 4244, 4244),
    ),
    "calico": (
        Opening("vxlan", "udp", 4789, 4789),
        _WIREGUARD,
        Opening("calico-bgp", "tcp", 179, 179),
        Opening("calico-typha", "tcp", 5473, 5473),
        Opening("calico-health", "tcp", 9098, 9099),
    ),
    "flannel": (Opening("vxlan", "udp", 4789, 4789), _WIREGUARD),
}
_INGRESS = (Opening("http", "tcp", 80, 80, "clients"), Opening("https", "tcp", 443, 443, "clients"))


def openings(role: Role, cni: str, ssh_port: int | None = None) -> tuple[Opening, ...]:
    ssh = Opening("ssh", "tcp", ssh_port or 22, ssh_port or 22, "clients")
    return (*(_SERVERS if role == "server" else ()), ssh, *_ALL, *_BY_CNI.get(cni, ()))


def ingress_openings(ingress: Ingress | None, pool: str | None) -> tuple[Opening, ...]:
    runs_there = ingress is None or (ingress.controller != "none" and ingress.pool in (None, pool))
    return _INGRESS if runs_there else ()
