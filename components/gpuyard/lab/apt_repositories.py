"""Real apt repositories of stand-in packages: NVIDIA's two, signed, and the little that a host needs of Debian's."""

import hashlib
import io
import platform
import tarfile
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from pathlib import Path

from gpuyard.lab.cache import run_quietly
from gpuyard.lab.driver_files import Files, library, module_line, saying, standin
from gpuyard.lab.tools import SCRIPTS
from gpuyard.site.drivers import Driver, satisfies

_DRIVERS = ("580.95.05", "580.126.20", "590.48.01")
_TOOLKITS = ("1.20.0-1", "1.21.0-1")
_UNITS = "usr/lib/systemd/system"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    files: Files = field(default_factory=dict)
    relations: Mapping[str, str] = field(default_factory=dict)

    @property
    def control(self) -> str:
        fields = {"Package": self.name, "Version": self.version, "Architecture": "all", **self.relations}
        fields |= {"Maintainer": "lab", "Description": "stand-in"}
        return "".join(f"{key}: {value}\n" for key, value in fields.items())


def versions_for(wanted: Sequence[Driver]) -> tuple[list[str], list[str]]:
    """Of the driver and of the toolkit: the lab's own, and any other that a site asks for."""
    asked = {each.version for each in wanted if each.version}
    lacking = (version for version in asked if not any(satisfies(each, version) for each in _DRIVERS))
    drivers = {version + ".0" * (2 - version.count(".")) for version in lacking}
    toolkits = {each.toolkit_version + "-1" * ("-" not in each.toolkit_version) for each in wanted}
    return sorted({*_DRIVERS, *drivers}), sorted({*_TOOLKITS, *toolkits})


def write_nvidia_mirror(mirror: Path, wanted: Sequence[Driver] = ()) -> None:
    drivers, toolkits = versions_for(wanted)
    cuda = [mirror / "cuda/debian12" / arch for arch in ("x86_64", "sbsa")]
    toolkit = [mirror / "libnvidia-container/stable/deb" / arch for arch in ("amd64", "arm64")]
    for folder in cuda:
        write_repository(folder, [package for version in drivers for package in _driver(version)])
    for folder in toolkit:
        write_repository(folder, [package for version in toolkits for package in _toolkit(version)])
    key = mirror / "libnvidia-container/gpgkey"
    with tempfile.TemporaryDirectory() as home:
        # In a PID namespace, gpg's agent ends with the script.
        run_quietly(["unshare", "--pid", "--fork", "bash", SCRIPTS / "sign.sh", home, key, *cuda, *toolkit])
    for folder in cuda:
        (folder / "3bf863cc.pub").write_bytes(key.read_bytes())


def write_debian_repository(root: Path) -> None:
    """It takes the place of the image's sources, which lead out of the lab."""
    kernel = platform.release()
    headers = Package(f"linux-headers-{kernel}", "1", {f"usr/lib/modules/{kernel}/build/Makefile": ""})
    write_repository(root / "opt/lab/debian", [Package("dkms", "1", {"usr/sbin/dkms": standin("dkms.sh")}), headers])
    (root / "etc/apt").mkdir(parents=True, exist_ok=True)
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/opt/lab/debian /\n")


def _driver(version: str) -> Iterator[Package]:
    full = f"{version}-1"
    kinds = {"nvidia-kernel-open-dkms": "nvidia-kernel-dkms", "nvidia-kernel-dkms": "nvidia-kernel-open-dkms"}
    for name, other in kinds.items():
        source = {"usr/src/nvidia/module": module_line(version, "open" in name)}
        yield Package(name, full, source, {"Depends": "dkms", "Conflicts": other})
    needs = {"Depends": f"libnvidia-ml1 (= {full}), nvidia-persistenced (= {full})"}
    yield Package("nvidia-driver-cuda", full, {"usr/bin/nvidia-smi": standin("nvidia-smi.sh")}, needs)
    yield Package("libnvidia-ml1", full, library(version))
    yield Package(
        "nvidia-persistenced", full, {f"{_UNITS}/nvidia-persistenced.service": standin("persistenced.service")}
    )
    unit = {f"{_UNITS}/nvidia-fabricmanager.service": standin("fabricmanager.service")}
    yield Package("nvidia-fabricmanager", full, {**unit, "usr/bin/nv-fabricmanager": Path("sleep")})
    yield Package("libnvidia-nscq", full)


def _toolkit(full: str) -> Iterator[Package]:
    version = full.partition("-")[0]
    needs = {"Depends": f"nvidia-container-toolkit-base (= {full}), libnvidia-container-tools (= {full})"}
    yield Package("nvidia-container-toolkit", full, relations=needs)
    ctk = {"usr/bin/nvidia-ctk": saying(f"NVIDIA Container Toolkit CLI version {version}")}
    yield Package("nvidia-container-toolkit-base", full, ctk)
    cli = {"usr/bin/nvidia-container-cli": saying(f"cli-version: {version}")}
    yield Package("libnvidia-container-tools", full, cli, {"Depends": f"libnvidia-container1 (>= {full})"})
    yield Package("libnvidia-container1", full)


def write_repository(folder: Path, packages: Sequence[Package]) -> None:
    folder.mkdir(parents=True)
    index = ""
    for package in packages:
        name, content = f"{package.name}_{package.version}_all.deb", _deb(package)
        (folder / name).write_bytes(content)
        index += f"{package.control}Filename: ./{name}\nSize: {len(content)}\nSHA256: {_sha256(content)}\n\n"
    (folder / "Packages").write_text(index)
    release = f"Date: {formatdate(usegmt=True)}\nSHA256:\n {_sha256(index.encode())} {len(index)} Packages\n"
    (folder / "Release").write_text(release)


def _deb(package: Package) -> bytes:
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": _tar({"control": package.control}),
        "data.tar": _tar(package.files),
    }
    header = "{:16}0           0     0     644     {:<10}`\n"
    return b"!<arch>\n" + b"".join(header.format(name, len(data)).encode() + data for name, data in members.items())


def _tar(files: Files) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for folder in sorted({parent for name in files for parent in Path(name).parents[:-1]}):
            entry = tarfile.TarInfo(f"./{folder}")
            entry.type, entry.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(entry)
        for name, content in files.items():
            entry, data = tarfile.TarInfo(f"./{name}"), b"" if isinstance(content, Path) else content.encode()
            entry.size, entry.mode = len(data), 0o755 if data.startswith(b"#!") else 0o644
            if isinstance(content, Path):
                entry.type, entry.linkname = tarfile.SYMTYPE, str(content)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
