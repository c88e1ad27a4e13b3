"""The lab's pinned programs. Prebuilt ones come first; a Go build is the fallback."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from gpuyard.lab.cache import cache_folder, cached, run_quietly
from gpuyard.waiting import Failure

SCRIPTS = Path(__file__).with_name("scripts")
# Building an image mounts things; in namespaces of its own, an interrupted run leaves none.
OWN_NAMESPACES = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
NEWER_ENGINE = "3.277.0"
# It starts a policy pack as that engine's own Python host would.
PACK_HOST = "pack-host"

_GO_MODULES = Path(__file__).with_name("go")
_CONDA_PACKAGES = (
    "etcd==3.4.16",
    "kubernetes-client==1.34.3",
    "kubernetes-server==1.34.3",
    "openssl=3",
    "pulumi-core==3.125.0",
    "pulumi-sdk-python==3.125.0",
)
_CONDA_PROGRAMS = (
    "etcd",
    "etcdctl",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "openssl",
    "pulumi",
)
_WORKFLOW_PACKAGES = ("actionlint==1.7.12", "jq=1")
# From this release on, Go fetches the toolchain that a go.mod asks for.
_LEAST_GO = (1, 21)
_PROVIDER_VERSION = "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=v4.24.1"
_SYSTEM_PACKAGES = {
    "debootstrap": "debootstrap",
    "systemd-nspawn": "systemd-container",
    "gpg": "gnupg",
    "ip": "iproute2",
    "ssh": "openssh-client",
}


@dataclass(frozen=True)
class Tools:
    programs: dict[str, Path]
    kubernetes_plugin: Path
    # None where only the stand-in can be had.
    command_plugin: Path | None
    karpenter_crds: Path
    # None without root.
    host_image: Path | None


def install_tools() -> Tools:
    if sys.platform != "linux":
        raise Failure("the lab needs Linux. `gpuyard check`, `gpuyard render` and Pulumi itself do not.")
    conda = _conda("programs", _CONDA_PACKAGES, "Installing Pulumi, etcd and Kubernetes: under a minute.")
    programs = {name: conda / "bin" / name for name in _CONDA_PROGRAMS}
    if os.environ.get("GPUYARD_NEWER_ENGINE"):
        programs["pulumi"] = _newer_engine(conda)
        programs[PACK_HOST] = _go_build(PACK_HOST, "engine", "./packhost", "seconds after Pulumi")
    programs["prometheus"] = prometheus_tool("prometheus")
    image = _host_image() if os.geteuid() == 0 else None
    kubernetes = _prebuilt_plugin("kubernetes", programs["pulumi"]) or _go_build(
        "pulumi-resource-kubernetes", "provider", "./kubernetes", "8 to 12 minutes", _PROVIDER_VERSION
    )
    minutes = "1 minute after the Kubernetes provider, else 6"
    programs["karpenter"] = _go_build("karpenter", "provider", "sigs.k8s.io/karpenter/kwok", minutes)
    crds = _go_build("karpenter-crds", "provider", "./crds", "seconds after Karpenter")
    programs["kwok"] = _go_build("kwok", "kwok", "sigs.k8s.io/kwok/cmd/kwok", "2 minutes")
    return Tools(programs, kubernetes, _prebuilt_plugin("command", programs["pulumi"]), crds, image)


def prometheus_tool(name: Literal["prometheus", "promtool"]) -> Path:
    """conda-forge's Prometheus comes without promtool."""
    if name == "prometheus":
        return _conda("prometheus", ("prometheus==2.34.0",), "Installing Prometheus: a few seconds.") / "bin" / name
    if found := shutil.which(name):
        return Path(found)
    if not shutil.which("apt-get"):
        raise Failure("promtool is not on the PATH, and there is no apt-get to fetch it. Install Prometheus' tools.")
    script = SCRIPTS / "unpack_promtool.sh"

    def build(folder: Path) -> None:
        run_quietly(["bash", script, folder])

    return cached(name, script.read_text(), "Downloading promtool with apt-get: under a minute.", build) / name


def workflow_tool(name: Literal["actionlint", "jq"]) -> Path:
    """Apart from the lab's programs, so that linting does not wait for Kubernetes."""
    return _conda("workflows", _WORKFLOW_PACKAGES, "Installing actionlint and jq: a few seconds.") / "bin" / name


def plugin_folder(home: Path, name: str) -> Path:
    return home / "plugins" / f"resource-{name}-v{version(f'pulumi-{name}')}"


def _newer_engine(conda: Path) -> Path:
    """With the default engine's Python host, since Go cannot build a newer one from its module."""
    stamp = f"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v{NEWER_ENGINE}"
    engine = _go_build("pulumi", "engine", "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi", "about 7 minutes", stamp)
    # An engine looks for its helpers in its own folder.
    for helper in (conda / "bin").glob("pulumi-*"):
        with suppress(FileExistsError):
            engine.with_name(helper.name).symlink_to(helper)
    return engine


def _conda(name: str, packages: tuple[str, ...], notice: str) -> Path:
    async def install(prefix: Path) -> None:
        import rattler

        records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=cache_folder() / "conda-packages", show_progress=False)

    def build(prefix: Path) -> None:
        if not find_spec("rattler"):
            command = f"{shlex.quote(sys.executable)} -m pip install py-rattler"
            raise Failure(f"gpuyard was installed without its extra `lab`, which fetches the tools. Run `{command}`.")
        try:
            asyncio.run(install(prefix))
        except Exception as error:  # rattler's errors share no base class
            raise Failure(f"cannot install {', '.join(packages)} from conda-forge: {error}") from None

    return cached(name, " ".join(packages), notice, build)


def _prebuilt_plugin(name: str, pulumi: Path) -> Path | None:
    """One that the user has, or that Pulumi can download."""
    ours = cache_folder() / "pulumi"
    homes = (Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi"), ours)
    files = [plugin_folder(home, name) / f"pulumi-resource-{name}" for home in homes]
    if not any(file.exists() for file in files) and not os.environ.get("GPUYARD_SKIP_PLUGIN_DOWNLOAD"):
        print(f"Asking Pulumi for its {name} plugin (GPUYARD_SKIP_PLUGIN_DOWNLOAD=1 skips this).", flush=True)
        command = [str(pulumi), "plugin", "install", "resource", name, version(f"pulumi-{name}")]
        with suppress(Failure):
            run_quietly(["timeout", "180", *command], env={"PULUMI_HOME": str(ours), "PULUMI_SKIP_UPDATE_CHECK": "1"})
    return next((file for file in files if file.exists()), None)


def _go_build(name: str, module: str, package: str, takes: str, variable: str = "") -> Path:
    source = _GO_MODULES / module
    recipe = package + variable + "".join(f.read_text() for f in sorted(source.rglob("*")) if f.is_file())

    def build(folder: Path) -> None:
        # Without optimisation the build takes about half the time, and the lab is not short of speed.
        flags = [
            "-buildvcs=false",
            "-gcflags=all=-N -l -dwarf=false",
            "-ldflags=-s -w" + (variable and f" -X {variable}"),
        ]
        environment = {"CGO_ENABLED": "0", "GOGC": "400", "GOWORK": "off", "GOTOOLCHAIN": "auto"}
        run_quietly([_go(), "build", *flags, "-o", folder / name, package], source, environment)

    return cached(name, recipe, f"Building {name} with Go, once. On two cores it takes {takes}.", build) / name


def _go() -> Path:
    if found := shutil.which("go"):
        said = subprocess.run([found, "env", "GOVERSION"], capture_output=True, text=True, cwd="/").stdout
        if tuple(map(int, re.findall(r"\d+", said)[:3])) >= _LEAST_GO:
            return Path(found)
    return _conda("go", ("go-nocgo=1.26",), "Installing Go: under a minute.") / "bin" / "go"


def _host_image() -> Path:
    if missing := [package for program, package in _SYSTEM_PACKAGES.items() if not shutil.which(program)]:
        if not shutil.which("apt-get"):
            raise Failure(f"the lab's hosts need {', '.join(missing)}. Install them, and run this again.")
        print(f"Installing {', '.join(missing)} with apt-get.", flush=True)
        run_quietly(["bash", SCRIPTS / "install_packages.sh", *missing])
    script = SCRIPTS / "build_image.sh"

    def build(folder: Path) -> None:
        run_quietly([*OWN_NAMESPACES, "bash", script, folder])

    return cached("host-image", script.read_text(), "Building a Debian image for the hosts: about a minute.", build)
