"""Builds the twin of a site: its mirrors, hosts and surroundings. The cluster is left to `pulumi up`."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from gpuyard.lab.apt_repositories import write_nvidia_mirror
from gpuyard.lab.hardware import write_hardware
from gpuyard.lab.hosts import HostKit
from gpuyard.lab.mirror import (
    write_dra_chart,
    write_karpenter_chart,
    write_monitoring_charts,
    write_operator_chart,
    write_rke2_release,
)
from gpuyard.lab.project import write_project
from gpuyard.lab.sandbox import Sandbox, read_record
from gpuyard.lab.tools import Tools
from gpuyard.lab.twin import Lab
from gpuyard.render.rendering import Rendering
from gpuyard.render.validation import check_document
from gpuyard.site import Site, SiteError
from gpuyard.site.findings import errors_in
from gpuyard.waiting import Failure, wait_for

# As sandbox.sh sets it.
_BRIDGE = "198.51.100.254"
_NAMED_BALANCER = "198.51.100.253"
_MODULE = (sys.executable, "-P", "-m")


@contextmanager
def empty_lab(folder: Path, project: Path, tools: Tools, with_hosts: bool = False, keep: bool = False) -> Iterator[Lab]:
    """Pulumi and the `project`, with no network. With `keep`, a lab that was not interrupted stays up."""
    if Lab.find(folder):
        raise Failure(f"a lab is already running in {folder}. End it with `gpuyard-lab down`.")
    if read_record(folder):
        shutil.rmtree(folder)  # of a lab that was killed
    if folder.exists():
        raise Failure(
            f"{folder} is there already, and is no lab. Name a new folder: a lab removes its own when it ends."
        )
    _make_parents(folder)
    folder.mkdir(mode=0o700)
    try:
        lab = Lab(folder, Sandbox.start(folder, with_hosts))
    except BaseException:
        shutil.rmtree(folder)  # or the next run would take it for the user's own
        raise
    try:
        write_project(folder, project, tools)
        yield lab
    except KeyboardInterrupt:
        keep = False
        raise
    finally:
        if keep:
            lab.sandbox.keep()
        else:
            lab.remove()


def _make_parents(folder: Path) -> None:
    """They outlast the lab, and after a run with sudo the user's own `up` must still write to .gpuyard."""
    for parent in (each for each in reversed(folder.parents) if not each.exists()):
        parent.mkdir(exist_ok=True)
        above = parent.parent.stat()
        with suppress(OSError):  # only root can, or needs to
            os.chown(parent, above.st_uid, above.st_gid)


@contextmanager
def twin_of(
    document: dict[str, Any],
    folder: Path,
    project: Path,
    tools: Tools,
    keep: bool = False,
    others: Sequence[dict[str, Any]] = (),
) -> Iterator[Lab]:
    """It also has what the `others` need. Unless one of the sites has servers, the cluster is someone else's."""
    renderings = [sound(each) for each in (document, *others)]
    sites = [each.site for each in renderings]
    with_hosts = any(site.control_plane for site in sites)
    with empty_lab(folder, project, tools, with_hosts, keep) as lab:
        for site in sites:
            _write_mirrors(folder / "mirror", site, tools, _BRIDGE if with_hosts else "127.0.0.1")
        drivers = (pool.gpu.driver for site in sites for pool in site.node_pools.values() if pool.gpu)
        if packaged := [driver for driver in drivers if driver.source == "packages"]:
            write_nvidia_mirror(folder / "mirror/nvidia", packaged)
        (folder / "hardware").mkdir()
        write_hardware(folder / "hardware", renderings)
        balanced = _place_endpoints(lab, sites) if with_hosts else []
        if with_hosts:
            _boot_hosts(lab, sites, tools)
        elif cluster := sites[0].existing_cluster:
            _start_their_cluster(lab, cluster.context)
        runtime = "rancher" if sites[0].distribution != "other" else "plain"
        lab.spawn("controllers", *_MODULE, "gpuyard.lab.controllers", folder, runtime, *balanced)
        yield lab


def sound(document: dict[str, Any]) -> Rendering:
    rendering, findings = check_document(document, None)
    if rendering is None or errors_in(findings):
        raise SiteError(errors_in(findings))
    return rendering


def _start_their_cluster(lab: Lab, context: str) -> None:
    lab.spawn("cluster", *_MODULE, "gpuyard.lab.standins.managed_cluster", lab.folder, context)
    ready, log = (lab.folder / "kubeconfig").exists, (lab.folder / "cluster.log").read_text
    wait_for("the API server", lambda: None if ready() else "starting", 120, lambda _: None, log)


def _place_endpoints(lab: Lab, sites: Sequence[Site]) -> list[str]:
    """The addresses at which the lab is to run a balancer."""
    taken = {host.address for site in sites for host in site.hosts.values()}
    endpoints = {
        site.rke2.endpoint.address: site.rke2.endpoint.vip for site in sites if site.rke2 and site.rke2.endpoint
    }
    balanced = set()
    for address, vip in endpoints.items():
        if not re.fullmatch(r"[\d.]+", address):
            lab.run("tee", "--append", "/run/lab/names", stdin=f"{_NAMED_BALANCER} {address}\n")
            balanced.add(_NAMED_BALANCER)
        elif vip:
            lab.run("ip", "route", "add", f"{address}/32", "dev", "lab")
        elif address not in taken:
            balanced.add(address)
    for address in balanced:
        lab.run("ip", "address", "add", f"{address}/32", "dev", "lab")
    return sorted(balanced)


def _write_mirrors(mirror: Path, site: Site, tools: Tools, controllers: str) -> None:
    write_operator_chart(mirror / "charts", site.operator.version)
    write_dra_chart(mirror / "charts", site.operator.dra.version)
    if (chart := site.karpenter.chart) and chart.name and chart.version:
        write_karpenter_chart(mirror / "charts", chart.name, chart.version, tools.karpenter_crds)
    write_monitoring_charts(mirror / "charts", site.monitoring, controllers)
    if site.rke2:
        write_rke2_release(mirror / "rke2", site.rke2.version)


def _boot_hosts(lab: Lab, sites: Sequence[Site], tools: Tools) -> None:
    kit = HostKit.of(lab.folder, tools)
    kit.save()
    (lab.folder / "ssh").mkdir()
    (lab.folder / "ssh/known_hosts").touch()
    _make_key(lab, lab.folder / "ssh/key")
    # Of two that have one address, the second takes a lost one's place, and is booted when that has gone.
    hosts: dict[str, tuple[str, str]] = {}
    for site in sites:
        for name, host in site.as_written.hosts.items():
            if host.state != "lost" and name not in (each for each, _ in hosts.values()):
                hosts.setdefault(host.address, (name, site.ssh.user or "root"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda address: boot_host(lab, kit, hosts[address][0], address, hosts[address][1]), hosts))


def boot_host(lab: Lab, kit: HostKit, name: str, address: str, user: str) -> None:
    """It lets the lab's key in, and its own is known."""
    settings = kit.machine(name) / "root/etc/ssh"
    settings.mkdir(parents=True)
    shutil.copy(lab.folder / "ssh/key.pub", settings / "authorized_keys")
    host_key = _make_key(lab, settings / "ssh_host_ed25519_key")
    with (lab.folder / "ssh/known_hosts").open("a") as known:
        known.write(f"{address} {host_key}")
    lab.run(*kit.boot(name, address, user))


def _make_key(lab: Lab, file: Path) -> str:
    lab.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", file)
    return file.with_suffix(".pub").read_text()
