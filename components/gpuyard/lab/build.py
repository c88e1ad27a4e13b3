"""Builds the twin of a site: its mirrors, hosts and surroundings. The cluster is left to `pulumi up`."""

import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gpuyard.lab.apt_repositories import write_nvidia_mirror
from gpuyard.lab.hardware import write_hardware
from gpuyard.lab.hosts import HostKit
from gpuyard.lab.mirror import (
    write_dra_chart,
    write_image_archives,
    write_karpenter_chart,
    write_monitoring_charts,
    write_operator_chart,
    write_rke2_release,
)
from gpuyard.lab.project import write_project
from gpuyard.lab.sandbox import Sandbox
from gpuyard.lab.tools import Tools
from gpuyard.lab.twin import Lab
from gpuyard.render.validation import check_document
from gpuyard.site import Site, SiteError
from gpuyard.site.findings import errors_in
from gpuyard.waiting import Failure, wait_for

# As sandbox.sh sets it.
_BRIDGE = "198.51.100.254"


@contextmanager
def empty_lab(folder: Path, project: Path, tools: Tools, with_hosts: bool = False, keep: bool = False) -> Iterator[Lab]:
    """Pulumi and the `project`, with no network. With `keep`, a lab that was not interrupted stays up."""
    if Lab.find(folder):
        raise Failure(f"a lab is already running in {folder}. End it with `make lab-down`.")
    if (folder / "sandbox").is_file():
        shutil.rmtree(folder)  # of a lab that was killed
    folder.mkdir(mode=0o700, parents=True)
    lab = Lab(folder, Sandbox.start(folder / "sandbox", with_hosts))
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


@contextmanager
def twin_of(document: dict[str, Any], folder: Path, project: Path, tools: Tools, keep: bool = False) -> Iterator[Lab]:
    rendering, findings = check_document(document, None)
    if rendering is None or errors_in(findings):
        raise SiteError(errors_in(findings))
    site = rendering.site
    with empty_lab(folder, project, tools, bool(site.hosts or site.machine_groups), keep) as lab:
        _write_mirrors(folder / "mirror", site, tools)
        if site.offline and site.rke2:
            archives = {each.name for each in rendering.artifacts if each.name.endswith(".tar.zst")}
            write_image_archives(folder / "mirror" / "rke2" / site.rke2.version, archives)
        (folder / "hardware").mkdir()
        write_hardware(folder / "hardware", rendering)
        module = [sys.executable, "-P", "-m"]
        if site.existing_cluster:
            lab.spawn("cluster", *module, "gpuyard.lab.standins.managed_cluster", folder, site.existing_cluster.context)
            log = (folder / "cluster.log").read_text
            wait_for(
                "the API server",
                lambda: None if (folder / "kubeconfig").exists() else "starting",
                120,
                lambda _: None,
                log,
            )
        else:
            _boot_hosts(lab, site, tools)
        runtime = "rancher" if site.distribution != "other" else "plain"
        lab.spawn("controllers", *module, "gpuyard.lab.controllers", folder, runtime, _place_endpoint(lab, site))
        yield lab


def _place_endpoint(lab: Lab, site: Site) -> str:
    """Its address, if the lab is to run a balancer there."""
    endpoint = site.rke2.endpoint if site.rke2 else None
    if endpoint is None or any(host.address == endpoint.address for host in site.hosts.values()):
        return ""
    lab.run("ip", "route" if endpoint.vip else "address", "add", f"{endpoint.address}/32", "dev", "lab")
    return "" if endpoint.vip else endpoint.address


def _write_mirrors(mirror: Path, site: Site, tools: Tools) -> None:
    write_operator_chart(mirror / "charts", site.operator.version)
    write_dra_chart(mirror / "charts", site.operator.dra.version)
    if any(pool.gpu and pool.gpu.driver.source == "packages" for pool in site.node_pools.values()):
        write_nvidia_mirror(mirror / "nvidia")
    if (chart := site.karpenter.chart) and chart.name and chart.version:
        write_karpenter_chart(mirror / "charts", chart.name, chart.version, tools.karpenter_crds)
    write_monitoring_charts(mirror / "charts", site.monitoring, "127.0.0.1" if site.existing_cluster else _BRIDGE)
    if site.rke2:
        write_rke2_release(mirror / "rke2", site.rke2.version)


def _boot_hosts(lab: Lab, site: Site, tools: Tools) -> None:
    kit, hosts = HostKit.of(lab.folder, tools), site.as_written.hosts
    kit.save()
    (lab.folder / "ssh").mkdir()
    (lab.folder / "ssh/known_hosts").touch()
    _make_key(lab, lab.folder / "ssh/key")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: boot_host(lab, kit, name, hosts[name].address, site.ssh.user or "root"), hosts))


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
