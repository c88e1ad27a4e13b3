"""The files of the stand-ins for a host's kernel, and for each of NVIDIA's packages."""

import platform
from collections.abc import Mapping
from pathlib import Path

# By path: text, or a Path for a link to it.
Files = Mapping[str, str | Path]

_HOST = Path(__file__).with_name("standins") / "host"
_LIBRARIES = "usr/lib/x86_64-linux-gnu"
_PROGRAMS = ("modprobe", "sysctl", "update-ca-certificates", "update-grub", "update-initramfs")
PREINSTALLED = "580.126.20"


def kernel(with_nouveau: bool) -> Files:
    blacklist = "" if with_nouveau else "blacklist nouveau\n"
    return {
        **{f"usr/sbin/{name}": standin(f"{name}.sh") for name in _PROGRAMS},
        **{f"opt/lab/{name}": standin(f"{name}.sh") for name in ("kernel", "nvidia-smi", "operators_driver")},
        "etc/systemd/system/kernel.service": standin("kernel.service"),
        "etc/systemd/system/multi-user.target.wants/kernel.service": Path("../kernel.service"),
        # It would write to this machine's own kernel.
        "etc/systemd/system/systemd-sysctl.service": Path("/dev/null"),
        "etc/modprobe.d/owner.conf": blacklist,
        "boot/initrd.img": blacklist,
        "etc/default/grub": "GRUB_CMDLINE_LINUX=quiet\n",
        "boot/cmdline": "ro quiet\n",
    }


def module_line(version: str, is_open: bool = True) -> str:
    kind = "Open Kernel Module for x86_64" if is_open else "x86_64 Kernel Module"
    return f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\n"


def library(version: str) -> Files:
    name = f"libnvidia-ml.so.{version}"
    return {f"{_LIBRARIES}/{name}": "", f"{_LIBRARIES}/libnvidia-ml.so.1": Path(name)}


def preinstalled_driver() -> Files:
    module = f"usr/lib/modules/{platform.release()}/updates/dkms/nvidia.ko"
    return {module: module_line(PREINSTALLED), "usr/bin/nvidia-smi": standin("nvidia-smi.sh"), **library(PREINSTALLED)}


def saying(line: str) -> str:
    return f"#!/bin/sh\necho '{line}'\n"


def standin(name: str) -> str:
    return (_HOST / name).read_text()


def write_files(root: Path, files: Files) -> None:
    for name, content in files.items():
        file = root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        if isinstance(content, Path):
            file.symlink_to(content)
        else:
            file.write_text(content)
            file.chmod(0o755 if content.startswith("#!") else 0o644)
