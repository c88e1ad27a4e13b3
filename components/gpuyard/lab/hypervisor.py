"""A lab host that runs real libvirt and QEMU, and a Debian image with real cloud-init for its guests."""

import shutil
from pathlib import Path

from gpuyard.lab.build import boot_host
from gpuyard.lab.cache import cached, run_quietly
from gpuyard.lab.hardware import write_host
from gpuyard.lab.hosts import HostKit
from gpuyard.lab.standins.rke2.pods import IMAGES
from gpuyard.lab.tools import OWN_NAMESPACES, SCRIPTS, Tools
from gpuyard.lab.twin import Lab
from gpuyard.site import Host, MachineNetwork

GUEST_IMAGE = "debian-12.qcow2"

_POOL = "/var/lib/libvirt/images"
_LIBVIRT = ("libvirt-daemon-system", "libvirt-clients", "qemu-system-x86", "qemu-utils", "genisoimage")
_DISK_TOOLS = ("dosfstools", "e2fsprogs", "fdisk", "mtools", "syslinux", "syslinux-common")
_GUEST = ("cloud-init", "cloud-guest-utils", "e2fsprogs", "linux-image-cloud-amd64", "netplan.io", "udev")
# What the RKE2 stand-in runs on a worker.
_GUEST_PROGRAMS = ("kubectl", "kwok")


def boot_hypervisor(lab: Lab, tools: Tools, name: str, address: str, network: MachineNetwork) -> None:
    """It has the guests' disk in its default pool, and a bridge of the network's name. The lab is their gateway."""
    base, volumes = HostKit.load(lab.folder), lab.folder / f"{name}-volumes"
    kit = HostKit(folder=lab.folder, image=hypervisor_image(base.image), binds=[f"--bind={volumes}:{_POOL}"])
    volumes.mkdir()
    shutil.copy(guest_disk(base.image, tools), volumes / GUEST_IMAGE)
    write_host(kit.machine(name), Host(address=address, kind="metal"), None)
    boot_host(lab, kit, name, address, "root")
    lab.on_host(name, "bash", "-c", (SCRIPTS / "start_hypervisor.sh").read_text(), "start", address, network.name)
    lab.run("ip", "address", "replace", f"{network.gateway}/32", "dev", "lab")
    lab.run("ip", "route", "replace", network.cidr, "dev", "lab")


def hypervisor_image(base: Path) -> Path:
    packages = (*_LIBVIRT, *_DISK_TOOLS)
    notice = "Building the image of a hypervisor: about two minutes."
    return cached("hypervisor", _recipe(base, *packages), notice, lambda folder: _extend(base, folder, packages))


def guest_disk(base: Path, tools: Tools) -> Path:
    script, programs = SCRIPTS / "build_guest_disk.sh", [tools.programs[name] for name in _GUEST_PROGRAMS]

    def build(folder: Path) -> None:
        root = folder / "root"
        root.mkdir()
        _extend(base, root, _GUEST)
        (images := root / IMAGES.relative_to("/")).mkdir(parents=True)
        for program in programs:
            shutil.copy(program, images)
        run_quietly([*OWN_NAMESPACES, "bash", SCRIPTS / "in_image.sh", hypervisor_image(base), folder, script])

    recipe = _recipe(base, *_GUEST, *programs, script.read_text())
    return cached("guest", recipe, "Building a disk for the guests: about two minutes.", build) / "guest.qcow2"


def _recipe(*parts: str | Path) -> str:
    return " ".join(map(str, parts)) + (SCRIPTS / "extend_image.sh").read_text()


def _extend(base: Path, folder: Path, packages: tuple[str, ...]) -> None:
    run_quietly([*OWN_NAMESPACES, "bash", SCRIPTS / "extend_image.sh", base, folder, *packages])
