"""Brings RKE2's release files to a host, where they are verified and unpacked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpuyard.faults import Fault
from gpuyard.host.facts import Facts
from gpuyard.host.files import upload_file
from gpuyard.host.proxy import Route
from gpuyard.host.shell import Shell
from gpuyard.render.downloads import release_files
from gpuyard.render.nodes import WantedNode
from gpuyard.waiting import Report

_STAGING = "/var/lib/rancher/gpuyard-staging"
_TRANSFER_SECONDS = 1800


def install_faults(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    if facts.rke2_rpm and facts.claim:
        reason = "its RKE2 is from RPMs, which gpuyard's tarball cannot go over"
        remedy = "Give it hold: true for now; or let it leave with state: absent, and join it again"
        yield Fault("rpm-install", reason, remedy)
    if (folder := _local_folder(node)) and (
        missing := [f for f in release_files(node.arch) if not (folder / f).is_file()]
    ):
        reason = f"{folder} on this machine lacks {' and '.join(missing)}"
        yield Fault("mirror-incomplete", reason, "Download them from RKE2's release into that folder")


def stage_rke2(shell: Shell, node: WantedNode, route: Route, report: Report) -> None:
    """All that can fail about a release fails here, before a node is drained for it."""
    tarball, checksums = release_files(node.arch)
    folder = _local_folder(node)
    source = str(folder) if folder else f"{node.artifacts.url}/{quote(node.version)}"
    images = _image_archives(folder, node) if folder else []
    for name in (checksums, tarball, *images):
        report(f"fetching {name}")
        target = f"{_STAGING}/{name}"
        if folder:
            upload_file(shell, target, folder / name, _TRANSFER_SECONDS)
        else:
            limit, url = _TRANSFER_SECONDS, f"{source}/{name}"
            shell.run("download.sh", seconds=limit * 2, seconds_allowed=str(limit), url=url, target=target, **route)
    report(f"verifying RKE2 {node.version}")
    shell.run("verify.sh", seconds=600, checksums=checksums, version=node.version, source=source, **_staged(node))


def install_staged(shell: Shell, node: WantedNode) -> None:
    shell.run("install.sh", seconds=600, data_dir=node.data_dir, **_staged(node))


def _staged(node: WantedNode) -> dict[str, Any]:
    images = _image_archives(folder, node) if (folder := _local_folder(node)) else []
    return {"staging": _STAGING, "tarball": release_files(node.arch)[0], "images": " ".join(images)}


def _local_folder(node: WantedNode) -> Path | None:
    return Path(node.artifacts.path).expanduser() / node.version if node.artifacts.path else None


def _image_archives(folder: Path, node: WantedNode) -> list[str]:
    """Only names of the release's own form: they are split on spaces on the host."""
    names = (file.name for file in folder.glob(f"rke2-images*.linux-{node.arch}.tar.zst"))
    return sorted(name for name in names if name.replace("-", "").replace(".", "").isalnum())
