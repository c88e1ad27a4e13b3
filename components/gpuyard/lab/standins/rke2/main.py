"""`rke2 server`, `rke2 agent` and `rke2 --version`."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from .api import Client, node_manifest
from .config import ETC, Config, Fatal, load_config
from .pki import Pki
from .pods import IMAGES, control_plane, etcd, run_static_pod
from .supervisor import FINALIZER, Refused, Supervisor, ask

_PASSWORD = Path("/etc/rancher/node/password")


def main(version: str) -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"rke2 version {version} (stand-in)")
        return
    if sys.argv[1:4] == ["etcd-snapshot", "save", "--name"]:
        _snapshot(load_config(), sys.argv[4])
        return
    if sys.argv[1:] not in (["server"], ["agent"]):
        sys.exit(f"the stand-in does not implement: {' '.join(sys.argv[1:])}")
    os.umask(0o077)
    try:
        config = load_config()
        (config.data / "agent" / "etc").mkdir(parents=True, exist_ok=True)
        (config.data / "bin").mkdir(exist_ok=True)
        if not (kubectl := config.data / "bin" / "kubectl").exists():
            kubectl.symlink_to(IMAGES / "kubectl")
        node = _node(config, version)
        _kubelet(config, _server(config, node) if sys.argv[1] == "server" else _agent(config, node))
    except (Fatal, Refused) as error:
        sys.exit(f'level=fatal msg="{error}"')


def _snapshot(config: Config, name: str) -> None:
    folder = config.data / "server" / "db" / "snapshots"
    folder.mkdir(exist_ok=True)
    file = folder / f"{name}-{config.text('node-name')}-{time.time():.0f}"
    sys.exit(subprocess.call(["timeout", "20", str(IMAGES / "etcdctl"), "snapshot", "save", str(file)]))


def _agent(config: Config, node: dict[str, Any]) -> str:
    if not (config.text("server") and config.text("token")):
        raise Fatal("--server and --token are required")
    return str(ask(config, "/node", node=node, password=_password()))


def _server(config: Config, node: dict[str, Any]) -> str:
    name, pki, data = config.text("node-name"), Pki(config.data / "server" / "tls"), config.data / "server/db/etcd"
    members = None
    if (data / "member" / "wal").exists():
        pass  # with data on disk, `server` is ignored
    elif config.text("server"):
        cluster = ask(config, "/bootstrap")
        if cluster["critical"] != config.critical:
            raise Fatal("critical configuration value mismatch between servers")
        for file, content in cluster["files"].items():
            (pki.folder / file).write_text(content)
        members = ask(config, "/learner", name=name, address=config.node_ip)
    elif config.text("token").startswith("K10"):
        raise Fatal("failed to normalize server token: a new cluster has no CA for its hash to match")
    else:
        pki.found()

    names = ["127.0.0.1", "localhost", config.node_ip, *config.items("tls-san")]
    pki.issue(names)
    version = node["status"]["nodeInfo"]["kubeletVersion"]
    run_static_pod(etcd(name, config.node_ip, data, members), version)
    if members:
        ask(config, "/promote", address=config.node_ip)
    (ETC / "rke2.new").write_text(pki.kubeconfig("127.0.0.1"))
    admin = (ETC / "rke2.new").replace(ETC / "rke2.yaml")
    api, *controllers = control_plane(pki, config.node_ip, config.critical["service-cidr"], admin)
    run_static_pod(api, (names, version))
    Client(pki).await_ready()
    for command in controllers:
        run_static_pod(command)
    supervisor = Supervisor(config, pki)
    threading.Thread(target=supervisor.server().serve_forever, daemon=True).start()
    threading.Thread(target=supervisor.remove_deleted_members, daemon=True).start()
    node["metadata"]["finalizers"] = [FINALIZER]
    node["metadata"]["labels"] |= {f"node-role.kubernetes.io/{role}": "true" for role in ("control-plane", "etcd")}
    return supervisor.register(node, _password())


def _node(config: Config, version: str) -> dict[str, Any]:
    arch = "arm64" if subprocess.check_output(["uname", "-m"], text=True).strip() == "aarch64" else "amd64"
    return node_manifest(config.text("node-name"), config.node_ip, arch, version, config.labels, config.taints)


def _password() -> str:
    if not _PASSWORD.exists():
        _PASSWORD.parent.mkdir(parents=True, exist_ok=True)
        _PASSWORD.write_text(secrets.token_hex(16))
    return _PASSWORD.read_text()


def _kubelet(config: Config, kubeconfig: str) -> None:
    """kwok keeps this one Node alive for as long as RKE2 runs."""
    file = config.data / "agent" / "kubelet.kubeconfig"
    file.write_text(kubeconfig)
    stages = Path(sys.argv[0]).parents[1] / "share" / "rke2" / "kwok.yaml"
    flags = [f"--manage-single-node={config.text('node-name')}", "--node-lease-duration-seconds=40"]
    (config.data / "agent" / "logs").mkdir(exist_ok=True)
    with (config.data / "agent" / "logs" / "kubelet.log").open("w") as log:
        kwok = subprocess.Popen(
            [IMAGES / "kwok", f"--kubeconfig={file}", f"--config={stages}", *flags], stdout=log, stderr=log
        )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    print(f'level=info msg="rke2 {sys.argv[1]} is up and running"')
    raise Fatal(f"kubelet exited: status {kwok.wait()}")
