"""The lab's mirrors: stand-ins packed as RKE2's release and as Helm charts."""

import hashlib
import io
import json
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

from gpuyard.lab.cache import run_quietly
from gpuyard.lab.standins.metrics_adapter import ADAPTER_PORT
from gpuyard.render.monitoring.access import MONITORING_API, STACK_RELEASE
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.site import MonitoringSettings

_STANDINS = Path(__file__).with_name("standins")


def write_rke2_release(mirror: Path, version: str) -> None:
    program = io.BytesIO(b"#!/usr/bin/python3\n")
    with zipfile.ZipFile(program, "a") as archive:
        for module in (_STANDINS / "rke2").glob("*.py"):
            archive.write(module, f"rke2/{module.name}")
        archive.writestr("__main__.py", f"from rke2 import start\nstart({version!r})\n")
    unit = (_STANDINS / "rke2" / "rke2.service").read_text()
    files = {
        "bin/rke2": program.getvalue(),
        "bin/rke2-uninstall.sh": (_STANDINS / "rke2" / "uninstall.sh").read_bytes(),
        "bin/rke2-killall.sh": (_STANDINS / "rke2" / "killall.sh").read_bytes(),
        "share/rke2/kwok.yaml": (_STANDINS / "kwok.yaml").read_bytes(),
    }
    for role, other in (("server", "agent"), ("agent", "server")):
        files[f"lib/systemd/system/rke2-{role}.service"] = unit.format(role=role, other=other).encode()
    for arch in ("amd64", "arm64"):
        tarball = mirror / version / f"rke2.linux-{arch}.tar.gz"
        _write_archive(tarball, files)
        digest = hashlib.sha256(tarball.read_bytes()).hexdigest()
        tarball.with_name(f"sha256sum-{arch}.txt").write_text(f"{digest}  {tarball.name}\n")


def write_operator_chart(mirror: Path, version: str) -> None:
    _write_chart(mirror, "gpu-operator", version, _files_of(_STANDINS / "operator_chart"))


def write_dra_chart(mirror: Path, version: str) -> None:
    _write_chart(mirror, "dra-driver-nvidia-gpu", version, _files_of(_STANDINS / "dra_chart"))


def write_monitoring_charts(mirror: Path, settings: MonitoringSettings, address: str) -> None:
    """`address` is where the API servers reach the lab's controllers."""
    crds = {f"crds/{kind}.yaml": _loose_crd(kind) for kind in ("PodMonitor", "PrometheusRule", "ServiceMonitor")}
    _write_chart(mirror, STACK_RELEASE, settings.version, _files_of(_STANDINS / "monitoring_chart") | crds)
    values = {"values.yaml": json.dumps({"lab": {"address": address, "port": ADAPTER_PORT}}).encode()}
    _write_chart(mirror, ADAPTER_RELEASE, settings.adapter.version, _files_of(_STANDINS / "adapter_chart") | values)


def _loose_crd(kind: str) -> bytes:
    """Without the real schema. Helm leaves the real CRD in place where it was applied first."""
    (group, version), plural = MONITORING_API.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
    }
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    return json.dumps(head | {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}).encode()


def write_karpenter_chart(mirror: Path, name: str, version: str, crd_printer: Path) -> None:
    crds = {
        f"crds/{crd['metadata']['name']}.yaml": json.dumps(crd).encode()
        for crd in json.loads(run_quietly([crd_printer]))
    }
    _write_chart(mirror, name, version, _files_of(_STANDINS / "karpenter_chart") | crds)


def _files_of(folder: Path) -> dict[str, bytes]:
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def _write_chart(mirror: Path, name: str, version: str, files: dict[str, bytes]) -> None:
    files["Chart.yaml"] = json.dumps({"apiVersion": "v2", "name": name, "version": version}).encode()
    _write_archive(mirror / f"{name}-{version}.tgz", {f"{name}/{path}": content for path, content in files.items()})


def _write_archive(target: Path, files: Mapping[str, bytes]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(target, "w:gz") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(content), 0o755 if path.startswith("bin/") else 0o644
            archive.addfile(entry, io.BytesIO(content))
