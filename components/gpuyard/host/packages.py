"""The NVIDIA driver and container toolkit, from packages."""

import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuyard.faults import Fault
from gpuyard.host.facts import Facts
from gpuyard.host.gpu_checks import secure_boot_fault
from gpuyard.host.gpu_facts import GpuFacts
from gpuyard.host.proxy import Route
from gpuyard.host.shell import Shell
from gpuyard.render.downloads import NVIDIA_REPOSITORIES, repository_files
from gpuyard.render.host_setup import Packages
from gpuyard.render.nodes import WantedNode
from gpuyard.site.drivers import branch_of
from gpuyard.site.systems import PACKAGING, TOOLKIT_PACKAGES, Packaging, lacks_packages, system_named
from gpuyard.waiting import Report

UPLOADED_MIRROR = "/var/lib/gpuyard/mirror"
_SECONDS = 3600


def package_faults(node: WantedNode, wanted: Packages, facts: Facts, gpus: GpuFacts) -> Iterator[Fault]:
    if (system := system_named(facts.system)) is None:
        yield Fault("packages-unavailable", f"gpuyard knows no driver packages for {facts.system}", "Use preinstalled")
        return
    if lack := lacks_packages(system, node.arch, wanted.version):
        yield Fault("packages-unavailable", *lack)
    if gpus.fabric and not PACKAGING[system].distro:
        reason = f"it has NVSwitches, and gpuyard knows no Fabric Manager for {system}"
        yield Fault("packages-unavailable", reason, "Install both yourself, as preinstalled")
    if gpus.runfile:
        reason = "it has a driver from NVIDIA's own installer, which packages cannot go over"
        yield Fault("driver-from-installer", reason, "Drain it and run nvidia-uninstall, or use preinstalled")
    if fault := secure_boot_fault(node, gpus):
        yield fault
    folder, files = _local_mirror(node), repository_files(node.arch, PACKAGING[system]).values()
    if folder and (missing := [name for name in files if name and not (folder / name).exists()]):
        reason = f"{folder} on this machine lacks {' and '.join(missing)}"
        yield Fault("mirror-incomplete", reason, "Copy them from NVIDIA's repositories into that folder")


@dataclass(frozen=True)
class Installer:
    shell: Shell
    node: WantedNode
    wanted: Packages
    facts: Facts
    gpus: GpuFacts
    route: Route
    report: Report

    def stage(self, unfinished: bool) -> str:
        """Returns the exact version. What can fail about the repositories fails here, before any drain."""
        if folder := _local_mirror(self.node):
            self._upload(folder)
        self.report(f"fetching the driver {self.wanted.version}")
        return self._run("stage", self.wanted.version, unfinished).strip()

    def install(self, version: str) -> None:
        self.report(f"installing the driver {version}, with the {self.wanted.modules} modules")
        self._run("install", version)
        gpus = self.gpus
        # A system with a driver of its own has one kind of modules.
        other_kind = bool(self._packaging.distro) and gpus.open_module != (self.wanted.modules == "open")
        stale = gpus.module_version is not None and (gpus.module_version != version or other_kind)
        taken = any(card.driver not in ("", "nvidia", "vfio-pci") for card in gpus.nvidia_cards)
        self.shell.run(
            "load_driver.sh",
            seconds=900,
            modules="nvidia nvidia_uvm" + (" ib_umad" if gpus.fabric == "nvlink5" else ""),
            units="nvidia-persistenced" + (" nvidia-fabricmanager" if gpus.fabric else ""),
            in_the_way="yes" if stale or taken or gpus.hung else "",
        )

    @property
    def _packaging(self) -> Packaging:
        system = system_named(self.facts.system)
        assert system  # preflight has seen to it
        return PACKAGING[system]

    def _run(self, action: str, version: str, unfinished: bool = False) -> str:
        packaging, wanted, fabric = self._packaging, self.wanted, self.gpus.fabric
        driver = packaging.driver_packages(version, wanted.modules) + (
            packaging.fabric_packages(version) if fabric else []
        )
        others = packaging.header_packages(self.facts.kernel) + ["nvlsm", "infiniband-diags"] * (fabric == "nvlink5")
        stream = f"{branch_of(version)}-{'open' if wanted.modules == 'open' else 'dkms'}"
        values = {
            key: name and self._url(name) for key, name in repository_files(self.node.arch, packaging).items()
        } | {
            "action": action,
            "version": version,
            "unfinished": "yes" if unfinished else "",
            "driver_packages": " ".join(driver),
            "other_packages": "\n".join(others),
            "toolkit_packages": " ".join(TOOLKIT_PACKAGES),
            "toolkit_version": wanted.toolkit,
            "also_from": packaging.also_from,
            "epel": packaging.epel,
            "stream": stream if packaging.distro else "",
        }
        return self.shell.run(
            f"packages_{packaging.manager}.sh", payload=None, seconds=_SECONDS, **values, **self.route
        )

    def _url(self, name: str) -> str:
        if mirror := self.node.setup.mirror:
            return f"{mirror.url or f'file://{UPLOADED_MIRROR}'}/{name}"
        repository, _, rest = name.partition("/")
        return f"{NVIDIA_REPOSITORIES[repository]}/{rest}"

    def _upload(self, folder: Path) -> None:
        self.report(f"uploading this system's part of {folder}")
        names = {
            name
            for key, name in repository_files(self.node.arch, self._packaging).items()
            if name and key != "cuda_key"
        }
        with tempfile.TemporaryFile() as payload:
            with tarfile.open(fileobj=payload, mode="w", dereference=True) as archive:
                for name in sorted(names):
                    archive.add(folder / name, name)
            payload.seek(0)
            self.shell.run("unpack.sh", payload=payload, seconds=_SECONDS, folder=UPLOADED_MIRROR)


def _local_mirror(node: WantedNode) -> Path | None:
    mirror = node.setup.mirror
    return Path(mirror.path).expanduser() if mirror and mirror.path else None
