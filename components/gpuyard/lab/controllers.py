"""Runs inside the lab what its simulated pods cannot: Karpenter, kwok for its nodes, Prometheus, and the stand-ins."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from gpuyard.kube.api import Api
from gpuyard.kube.kubeconfig import for_site
from gpuyard.lab.hardware import BOOTED_HOSTS
from gpuyard.lab.overlay import CONTEXT
from gpuyard.lab.standins.gpu_stack import GpuStack
from gpuyard.lab.standins.monitoring import Monitoring
from gpuyard.lab.standins.rke2.balancer import balance
from gpuyard.site.rke2 import API_PORT, SUPERVISOR_PORT
from gpuyard.waiting import Failure

_ADMIN_FILES = "*/root/etc/rancher/rke2/rke2.yaml"
_PLAYED = "app.kubernetes.io/name in (karpenter,prometheus,prometheus-adapter)"
_KWOK = [
    "kwok",
    f"--config={Path(__file__).with_name('standins') / 'kwok.yaml'}",
    "--manage-nodes-with-annotation-selector=kwok.x-k8s.io/node=fake",
    "--node-lease-duration-seconds=40",
]


def main(folder: Path, runtime: str, *balanced: str) -> None:
    """`balanced` are the endpoints that are a balancer's addresses."""
    for address, port in product(balanced, (API_PORT, SUPERVISOR_PORT)):
        balance(address, port, _servers)
    kubeconfig = folder / "kubeconfig"
    while not kubeconfig.exists():
        _borrow_kubeconfig(kubeconfig)
        time.sleep(0.5)
    api = Api(path=str(kubeconfig))
    stack = GpuStack(api, folder / "hardware", runtime == "rancher")
    monitoring = Monitoring(kubeconfig, folder)
    os.environ |= {
        "DISABLE_LEADER_ELECTION": "true",
        "FEATURE_GATES": "NodeOverlay=true",
        "INSTANCE_TYPES_FILE_PATH": str(folder / "hardware" / "instance-types.json"),
    }
    running: dict[str, subprocess.Popen[bytes]] = {}
    while True:
        try:
            stack.reconcile()
            deployments = api.items("/apis/apps/v1/deployments", labelSelector=_PLAYED)
            ready = {each["metadata"]["name"]: each for each in deployments if each["status"].get("readyReplicas")}
            _keep(running, ["karpenter"], "karpenter" in ready)
            monitoring.reconcile(ready)
            _keep(running, [*_KWOK, f"--kubeconfig={kubeconfig}"], True)
        except Failure as error:
            print(error, flush=True)
        time.sleep(1.5)


def _keep(running: dict[str, subprocess.Popen[bytes]], command: list[str], wanted: bool) -> None:
    process = running.get(command[0])
    if wanted and (process is None or process.poll() is not None):
        running[command[0]] = subprocess.Popen(command)
    elif process and not wanted:
        process.kill()
        running.pop(command[0]).wait()


def _borrow_kubeconfig(target: Path) -> None:
    """From the first server that has one, straight off its disk. It leads to whichever server answers."""
    for admin in BOOTED_HOSTS.glob(_ADMIN_FILES):
        balance("127.0.0.1", API_PORT, _servers)
        target.with_suffix(".new").write_text(for_site(admin.read_text(), CONTEXT, f"https://127.0.0.1:{API_PORT}"))
        target.with_suffix(".new").replace(target)
        return


def _servers() -> Iterator[str]:
    for admin in sorted(BOOTED_HOSTS.glob(_ADMIN_FILES)):
        yield (admin.parents[4] / "address").read_text().strip()


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
