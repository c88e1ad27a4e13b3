"""The rke2 command."""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .api import Client, node_manifest
from .balancer import balance
from .bootstrap import Bootstrap
from .config import ETC, Config, Fatal, load_config
from .kube_vip import PodRunner, hold_address
from .maintenance import restore, rotate_certificates, save_snapshot
from .manifests import Manifests
from .pki import Pki
from .pods import IMAGES, control_plane, etcd, run_static_pod
from .profile import admission_config, read_registries, require_profile
from .proxy import bypass_if_listed
from .supervisor import FINALIZER, Refused, Supervisor, ask

_PASSWORD = Path("/etc/rancher/node/password")


def main(version: str) -> None:
    os.umask(0o077)
    try:
        match [word for argument in sys.argv[1:] for word in argument.split("=", 1)]:
            case ["server" | "agent" as role]:
                _serve(role, load_config(), version)
            case ["server", "--cluster-reset", "--cluster-reset-restore-path", snapshot, "--etcd-s3", from_s3]:
                restore(load_config(), snapshot, from_s3 == "true")
            case ["etcd-snapshot", "save", "--name", name]:
                save_snapshot(load_config(), name)
            case ["certificate", "rotate", "--data-dir", data]:
                rotate_certificates(Path(data))
            case ["kube-vip"]:
                hold_address(load_config())
            case _:
                sys.exit(f"the stand-in does not implement: {' '.join(sys.argv[1:])}")
    except (Fatal, Refused, OSError) as error:
        sys.exit(f'level=fatal msg="{error}"')


def _serve(role: str, config: Config, version: str) -> None:
    require_profile(role, config)
    read_registries(config)
    bypass_if_listed(urlsplit(config.text("server")).hostname or "")
    (config.data / "agent" / "etc").mkdir(parents=True, exist_ok=True)
    (config.data / "bin").mkdir(exist_ok=True)
    if not (kubectl := config.data / "bin" / "kubectl").exists():
        kubectl.symlink_to(IMAGES / "kubectl")
    node = _node(config, version)
    _kubelet(config, _server(config, node) if role == "server" else _agent(config, node))


def _agent(config: Config, node: dict[str, Any]) -> str:
    """Its kubelet goes through a balancer of its own, so a server or the endpoint may go."""
    if not (config.text("server") and config.text("token")):
        raise Fatal("--server and --token are required")
    kubeconfig, servers = ask(config, "/node", node=node, password=_password())
    balance("127.0.0.1", 6443, lambda: [*servers, str(urlsplit(config.text("server")).hostname)])
    return str(kubeconfig)


def _server(config: Config, node: dict[str, Any]) -> str:
    pki, version = Pki(config.data / "server" / "tls"), node["status"]["nodeInfo"]["kubeletVersion"]
    _start_etcd(config, pki, version)
    pki.issue(["127.0.0.1", "localhost", config.node_ip, *config.items("tls-san")])
    (ETC / "rke2.new").write_text(pki.kubeconfig("127.0.0.1"))
    admin = (ETC / "rke2.new").replace(ETC / "rke2.yaml")
    api, *controllers = control_plane(pki, config.node_ip, config.critical["service-cidr"], admin)
    api += admission_config(config)
    run_static_pod(api, ((pki.folder / "serving.crt").read_text(), version))
    Client(pki).await_ready()
    for command in controllers:
        run_static_pod(command)
    supervisor, client = Supervisor(config, pki), Client(pki)
    threading.Thread(target=supervisor.server().serve_forever, daemon=True).start()
    manifests, kube_vip = Manifests(client, config.data / "server" / "manifests"), PodRunner(client, config)
    duties = (supervisor.remove_deleted_members, manifests.apply_changes, kube_vip.follow_pod)
    threading.Thread(target=_repeat, args=duties, daemon=True).start()
    node["metadata"]["finalizers"] = [FINALIZER]
    node["metadata"]["labels"] |= {f"node-role.kubernetes.io/{role}": "true" for role in ("control-plane", "etcd")}
    return supervisor.register(node, _password())


def _start_etcd(config: Config, pki: Pki, version: str) -> None:
    bootstrap, members = Bootstrap(config), None
    if (config.etcd_data / "member" / "wal").exists():
        pass  # with data on disk, `server` is ignored
    elif config.text("server"):
        cluster = ask(config, "/bootstrap")
        if cluster["critical"] != config.critical:
            raise Fatal("critical configuration value mismatch between servers")
        bootstrap.reconcile(cluster["files"])
        members = ask(config, "/learner", name=config.name, address=config.node_ip)
    elif config.text("token").startswith("K10"):
        raise Fatal("failed to normalize server token: a new cluster has no CA for its hash to match")
    else:
        pki.found()
    run_static_pod(etcd(config.name, config.node_ip, config.etcd_data, members), version)
    if members:
        ask(config, "/promote", address=config.node_ip)
    bootstrap.reconcile(stored := bootstrap.stored(config.password))
    bootstrap.take_passwords_from_config()
    if not stored:
        bootstrap.save(config.password)


def _repeat(*duties: Callable[[], None]) -> None:
    while True:
        for duty in duties:
            try:
                duty()
            except (OSError, Refused) as error:
                print(f'level=error msg="{error}"')
        time.sleep(3)


def _node(config: Config, version: str) -> dict[str, Any]:
    arch = "arm64" if subprocess.check_output(["uname", "-m"], text=True).strip() == "aarch64" else "amd64"
    node = node_manifest(config.name, config.node_ip, arch, version, config.labels, config.taints)
    if given := dict(flag.partition("=")[::2] for flag in config.items("kubelet-arg")).get("provider-id"):
        node["spec"]["providerID"] = given
    return node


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
    flags = [f"--manage-single-node={config.name}", "--node-lease-duration-seconds=40"]
    (config.data / "agent" / "logs").mkdir(exist_ok=True)
    with (config.data / "agent" / "logs" / "kubelet.log").open("w") as log:
        kwok = subprocess.Popen(
            [IMAGES / "kwok", f"--kubeconfig={file}", f"--config={stages}", *flags], stdout=log, stderr=log
        )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.sendto(b"READY=1", os.environ["NOTIFY_SOCKET"])
    print(f'level=info msg="rke2 {sys.argv[1]} is up and running"')
    raise Fatal(f"kubelet exited: status {kwok.wait()}")
