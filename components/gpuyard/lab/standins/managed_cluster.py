"""Stands in for someone else's cluster: a real control plane on loopback, and simulated nodes."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from gpuyard.lab.standins.rke2.api import Client, node_manifest
from gpuyard.lab.standins.rke2.pki import Pki
from gpuyard.lab.standins.rke2.pods import FRUGAL, control_plane, etcd


def their_nodes(folder: Path) -> list[dict[str, Any]]:
    labels = {"system-1": {}} | json.loads((folder / "hardware" / "existing-nodes.json").read_text())
    nodes = [node_manifest(name, "192.0.2.1", "amd64", "v1.34.3", its, []) for name, its in labels.items()]
    for node in nodes:
        node["metadata"]["annotations"] = {"kwok.x-k8s.io/node": "fake"}
    return nodes


def main(folder: Path, context: str) -> None:
    pki = Pki(folder / "cluster")
    pki.found()
    pki.issue(["127.0.0.1"])
    admin = folder / "cluster" / "admin.yaml"
    admin.write_text(pki.kubeconfig("127.0.0.1", context))
    commands = [
        etcd("lab", "127.0.0.1", folder / "cluster" / "etcd", None),
        *control_plane(pki, "192.0.2.1", "10.43.0.0/16", admin),
    ]
    processes = [subprocess.Popen(["env", *FRUGAL, *command]) for command in commands]
    client = Client(pki)
    client.await_ready()
    for node in their_nodes(folder):
        client.request("POST", "/api/v1/nodes", node)
    (folder / "kubeconfig").hardlink_to(admin)
    processes[0].wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
