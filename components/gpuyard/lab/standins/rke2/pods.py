"""The control plane's real programs, where RKE2 has static pods."""

import hashlib
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .pki import CA, Pki

# Where a host finds the programs that RKE2 would pull as images.
IMAGES = Path("/opt/lab/images")
PROGRAMS = ("etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kwok")
# Many control planes share a few cores.
FRUGAL = ("GOMAXPROCS=1", "GOGC=300")


def etcd(name: str, address: str, data: Path, members: str | None) -> list[str]:
    """Without `members`, and without data, it founds a cluster."""
    peer = f"http://{address}:2380"
    return [
        "etcd",
        f"--name={name}",
        f"--data-dir={data}",
        "--listen-client-urls=http://0.0.0.0:2379",
        f"--advertise-client-urls=http://{address}:2379",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster={members or f'{name}={peer}'}",
        f"--initial-cluster-state={'existing' if members else 'new'}",
        "--election-timeout=3000",
        "--heartbeat-interval=500",
        "--backend-batch-interval=1s",
        "--unsafe-no-fsync",
    ]


def control_plane(pki: Pki, address: str, service_cidr: str, kubeconfig: Path) -> list[list[str]]:
    tls = pki.folder
    api = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={address}",
        f"--service-cluster-ip-range={service_cidr}",
        f"--client-ca-file={tls / CA}",
        f"--tls-cert-file={tls}/serving.crt",
        f"--tls-private-key-file={tls}/serving.key",
        f"--service-account-key-file={tls}/service.key",
        f"--service-account-signing-key-file={tls}/service.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=Node,RBAC",
        "--allow-privileged",
        "--watch-cache=false",  # it starts sooner, and idles more cheaply
        "--feature-gates=WatchList=false",  # this etcd cannot serve streaming lists
    ]
    client = [f"--kubeconfig={kubeconfig}", "--secure-port=0", "--leader-elect-retry-period=4s"]
    controllers = ["kube-controller-manager", *client, f"--root-ca-file={tls / CA}", "--node-monitor-grace-period=30s"]
    return [api, controllers, ["kube-scheduler", *client]]


def run_pod(name: str, command: Sequence[str], settings: object = None, environment: Sequence[str] = ()) -> None:
    """It outlives RKE2's own process, and is replaced only when what it is given changes."""
    unit = f"pod-{name}"
    lasting = [word for word in command if not word.startswith("--initial-cluster")]
    digest = hashlib.sha256(repr((lasting, settings, environment)).encode()).hexdigest()
    shown = subprocess.run(["systemctl", "show", "--value", "-p", "Description", unit], capture_output=True, text=True)
    if shown.stdout.strip() != digest:
        stop_pod(name)
        options = ["--quiet", "--collect", f"--unit={unit}", f"--description={digest}"]
        options += ["-pRestart=always", "-pRestartSec=2", "-pTimeoutStopSec=1"]
        options += [f"--setenv={entry}" for entry in (*FRUGAL, *environment)]
        subprocess.run(["systemd-run", *options, *command], check=True)


def run_static_pod(command: list[str], settings: object = None) -> None:
    run_pod(command[0], [str(IMAGES / command[0]), *command[1:]], settings)


def stop_pod(name: str) -> None:
    subprocess.run(["systemctl", "stop", f"pod-{name}"], capture_output=True)


def etcdctl(*arguments: str, stdin: str = "") -> str:
    result = subprocess.run([IMAGES / "etcdctl", *arguments], input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise OSError(result.stderr.strip().splitlines()[-1])
    return result.stdout
