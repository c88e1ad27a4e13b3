"""Runs inside the lab what its simulated pods cannot: Karpenter, kwok for its nodes, and the GPU stack's stand-in."""

import os
import subprocess
import sys
import time
from pathlib import Path

from gpuyard.kube.api import Api
from gpuyard.kube.kubeconfig import for_site
from gpuyard.lab.standins.gpu_stack import GpuStack
from gpuyard.lab.standins.rke2.config import load_config
from gpuyard.waiting import Failure

_KWOK = [
    "kwok",
    f"--config={Path(__file__).with_name('standins') / 'kwok.yaml'}",
    "--manage-nodes-with-annotation-selector=kwok.x-k8s.io/node=fake",
    "--node-lease-duration-seconds=40",
]


def main(folder: Path, runtime: str) -> None:
    kubeconfig = folder / "kubeconfig"
    while not kubeconfig.exists():
        _borrow_kubeconfig(kubeconfig)
        time.sleep(0.5)
    api = Api(path=str(kubeconfig))
    stack = GpuStack(api, folder / "hardware", runtime == "rancher")
    os.environ |= {
        "DISABLE_LEADER_ELECTION": "true",
        "INSTANCE_TYPES_FILE_PATH": str(folder / "hardware" / "instance-types.json"),
    }
    running: dict[str, subprocess.Popen[bytes]] = {}
    while True:
        try:
            stack.reconcile()
            deployments = api.items("/apis/apps/v1/deployments", labelSelector="app.kubernetes.io/name=karpenter")
            _keep(running, ["karpenter"], any(each["status"].get("readyReplicas") for each in deployments))
            _keep(running, [*_KWOK, f"--kubeconfig={kubeconfig}"], True)
        except Failure as error:
            print(error, flush=True)
        time.sleep(1)


def _keep(running: dict[str, subprocess.Popen[bytes]], command: list[str], wanted: bool) -> None:
    process = running.get(command[0])
    if wanted and (process is None or process.poll() is not None):
        running[command[0]] = subprocess.Popen(command)
    elif process and not wanted:
        process.kill()
        running.pop(command[0]).wait()


def _borrow_kubeconfig(target: Path) -> None:
    """From the first server that has one, straight off its disk."""
    for admin in Path("/run/lab/hosts").glob("*/root/etc/rancher/rke2/rke2.yaml"):
        address = load_config(admin.parent).node_ip
        target.with_suffix(".new").write_text(for_site(admin.read_text(), "lab", f"https://{address}:6443"))
        target.with_suffix(".new").replace(target)
        return


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
