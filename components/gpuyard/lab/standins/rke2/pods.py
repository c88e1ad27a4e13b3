"""The control plane's real programs, where RKE2 has static pods."""

import hashlib
import subprocess
from pathlib import Path

from .pki import Pki

# Where a host finds the programs that RKE2 would pull as images.
IMAGES = Path("/opt/lab/images")
PROGRAMS = ("etcd", "etcdctl", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kwok")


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
        "--heartbeat-interval=200",
    ]


def control_plane(pki: Pki, address: str, service_cidr: str, kubeconfig: Path) -> list[list[str]]:
    tls = pki.folder
    api = [
        "kube-apiserver",
        "--etcd-servers=http://127.0.0.1:2379",
        f"--advertise-address={address}",
        f"--service-cluster-ip-range={service_cidr}",
        f"--client-ca-file={tls}/ca.crt",
        f"--tls-cert-file={tls}/serving.crt",
        f"--tls-private-key-file={tls}/serving.key",
        f"--service-account-key-file={tls}/service.key",
        f"--service-account-signing-key-file={tls}/service.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--authorization-mode=Node,RBAC",
        "--allow-privileged",
        "--feature-gates=WatchList=false",  # this etcd cannot serve streaming lists
    ]
    client = [f"--kubeconfig={kubeconfig}", "--secure-port=0"]
    return [api, ["kube-controller-manager", *client, f"--root-ca-file={tls}/ca.crt"], ["kube-scheduler", *client]]


def run_static_pod(command: list[str], settings: object = None) -> None:
    """It outlives RKE2's own process, and is replaced only when its command or `settings` change."""
    unit = f"static-pod-{command[0]}"
    lasting = [word for word in command if not word.startswith("--initial-cluster")]
    digest = hashlib.sha256(repr((lasting, settings)).encode()).hexdigest()
    shown = subprocess.run(["systemctl", "show", "--value", "-p", "Description", unit], capture_output=True, text=True)
    if shown.stdout.strip() != digest:
        subprocess.run(["systemctl", "stop", unit], capture_output=True)
        options = [
            "--quiet",
            "--collect",
            f"--unit={unit}",
            f"--description={digest}",
            "-pRestart=always",
            "-pRestartSec=2",
            "-pTimeoutStopSec=2",
        ]
        subprocess.run(["systemd-run", *options, str(IMAGES / command[0]), *command[1:]], check=True)
