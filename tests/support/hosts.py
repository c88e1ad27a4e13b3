"""The facts of a host that is fit to join, to edit."""

import hashlib
from dataclasses import replace

from gpuyard.host.claim import Claim
from gpuyard.host.facts import Facts
from gpuyard.host.ports import supervisor_urls, tcp_targets
from gpuyard.render.node_files import CONFIG_FILE, node_files, with_settings
from support.sites import local, rendered

NODES = rendered(local()).nodes
SERVERS = {"cp-1": "192.0.2.11"}


def files_of(node):
    return node_files(node, lambda name: f"value of {name}")


def fresh(node, **changes):
    facts = Facts(
        system="ubuntu-24.04",
        machine="x86_64",
        systemd=True,
        addresses=("198.51.100.9", node.address),
        default_route=True,
        gpus=("2330",) * 8 if node.gpus else (),
        open_ports=frozenset(tcp_targets(node, SERVERS)),
        supervisors=frozenset(() if node.founder else supervisor_urls(node)),
    )
    return replace(facts, **changes)


def live(node, joined=True, **changes):
    facts = fresh(
        node,
        claim=Claim(cluster=node.cluster, node=node.name, role=node.role, joined=joined),
        rke2_version=node.version,
        rke2_data=True,
        etcd_data=node.role == "server",
        units={node.unit: "active"},
        listeners={10250: "kubelet"},
        settings=hashlib.sha256(with_settings(files_of(node)[CONFIG_FILE], {"server": None}).encode()).hexdigest(),
        files={path: hashlib.sha256(text.encode()).hexdigest() for path, text in files_of(node).items()},
    )
    return replace(facts, **changes)
