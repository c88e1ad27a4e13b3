"""The commands that run beside the service, or while it is stopped."""

import subprocess
import time
from pathlib import Path

from .bootstrap import Bootstrap
from .config import Config, Fatal
from .pki import Pki
from .pods import etcd, etcdctl, run_static_pod, stop_pod


def save_snapshot(config: Config, name: str) -> None:
    """The running server takes it, if the config has the token that it started with."""
    if not _is_running():
        raise Fatal("connect: connection refused")
    Bootstrap(config).stored(config.password)
    folder = Path(config.text("etcd-snapshot-dir") or config.data / "server" / "db" / "snapshots")
    folder.mkdir(exist_ok=True)
    etcdctl("--command-timeout=20s", "snapshot", "save", str(folder / f"{name}-{config.name}-{time.time():.0f}"))


def rotate_certificates(data: Path) -> None:
    if (data / "server").exists():
        Pki(data / "server" / "tls").discard_leaves()


def restore(config: Config, snapshot: str, from_s3: bool) -> None:
    if config.text("server"):
        raise Fatal("cannot perform cluster-reset while server URL is set")
    if _is_running():
        raise Fatal("listen tcp :9345: bind: address already in use")
    if from_s3:
        raise Fatal("the stand-in does not implement S3")
    if not Path(snapshot).is_file():
        raise Fatal(f"etcd: snapshot path does not exist: {snapshot}")
    stop_pod("etcd")
    data, peer = config.etcd_data, f"http://{config.node_ip}:2380"
    if data.exists():
        data.rename(f"{data}-old-{time.time():.0f}")
    member = [
        f"--name={config.name}",
        f"--initial-cluster={config.name}={peer}",
        f"--initial-advertise-peer-urls={peer}",
    ]
    etcdctl("snapshot", "restore", snapshot, f"--data-dir={data}", *member)
    run_static_pod(etcd(config.name, config.node_ip, data, None))
    try:
        bootstrap = Bootstrap(config)
        bootstrap.reconcile(bootstrap.stored(config.password), resetting=True)
    finally:
        stop_pod("etcd")
    print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")


def _is_running() -> bool:
    return subprocess.call(["systemctl", "is-active", "--quiet", "rke2-server"]) == 0
