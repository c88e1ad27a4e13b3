"""The hardware that a site describes, as the files through which hosts and stand-ins see it."""

import json
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from gpuyard.lab.apt_repositories import write_debian_repository
from gpuyard.lab.cloud import offered, types_of
from gpuyard.lab.driver_files import PREINSTALLED, kernel, module_line, preinstalled_driver, write_files
from gpuyard.lab.tools import SCRIPTS
from gpuyard.render.rendering import Rendering
from gpuyard.site import Gpus, Host, NodePool

_DRIVER_FILE = "root/opt/lab/proc-driver/nvidia/version"
BOOTED_HOSTS = Path("/run/lab/hosts")
# As their drivers name them, where that is not just the model in capitals.
PRODUCTS = {
    "t4": "Tesla T4",
    "v100-16gb": "Tesla V100-SXM2-16GB",
    "v100-32gb": "Tesla V100-SXM2-32GB",
    "a100-40gb": "NVIDIA A100-SXM4-40GB",
    "a100-80gb": "NVIDIA A100-SXM4-80GB",
    "h100-80gb": "NVIDIA H100 80GB HBM3",
    "gh200-96gb": "NVIDIA GH200 480GB",
    "gh200-144gb": "NVIDIA GH200 144G HBM3e",
}


def write_hardware(folder: Path, renderings: Sequence[Rendering]) -> None:
    """`machines/NAME` for each host and existing node; `types/NAME` for each instance type. The first site wins."""
    nodes: dict[str, dict[str, str]] = {}
    for rendering in renderings:
        site = rendering.site
        for name, host in site.as_written.hosts.items():
            if not (folder / "machines" / name).exists():
                write_host(folder / "machines" / name, host, _driver_of(name, host, rendering))
        for name, pool in site.node_pools.items():
            cards = {folder / "types" / key: each.gpus for key, each in types_of(site, name).items()}
            if source := pool.nodes:
                cards |= {folder / "machines" / node: source.gpus or _one_card(pool) for node in existing_nodes(name)}
                nodes = dict.fromkeys(existing_nodes(name), source.selector) | nodes
            for machine in (machine for machine in cards if not machine.exists()):
                _write_cards(machine, cards[machine], bool(pool.gpu and pool.gpu.driver.source == "preinstalled"))
    (folder / "instance-types.json").write_text(json.dumps(offered([each.site for each in renderings])))
    (folder / "existing-nodes.json").write_text(json.dumps(nodes))


def _driver_of(name: str, host: Host, rendering: Rendering) -> str | None:
    """A free host is made as the pool that would take it needs it."""
    pools = rendering.site.node_pools
    selecting = (pool for pool in pools.values() if pool.hosts and pool.hosts.selector is not None)
    matching = (pool for pool in selecting if pool.hosts and (pool.hosts.selector or {}).items() <= host.labels.items())
    its = pools.get(rendering.selection.pool_of.get(name, "")) or next(matching, None)
    return its.gpu.driver.source if its and its.gpu else None


def _one_card(pool: NodePool) -> tuple[Gpus, ...]:
    return (Gpus(model="l4"),) if pool.gpu else ()


def existing_nodes(pool: str) -> list[str]:
    return [f"{pool}-1", f"{pool}-2"]


def devices_of(machine: Path) -> list[Path]:
    """Its NVIDIA GPUs, in the order of the bus."""
    return [device for device in sorted(machine.glob("pci/*")) if (device / "product").exists()]


def cards_of(machine: Path) -> list[str]:
    return [(device / "device").read_text().strip().removeprefix("0x") for device in devices_of(machine)]


def is_host(machine: Path) -> bool:
    return (BOOTED_HOSTS / machine.name).exists()


def loaded_driver(machine: Path) -> str | None:
    file = (BOOTED_HOSTS / machine.name if is_host(machine) else machine) / _DRIVER_FILE
    try:
        return file.read_text().split("  ")[1]
    except (OSError, IndexError):
        return None


def place_toolkit(machine: Path) -> None:
    root, program = BOOTED_HOSTS / machine.name / "root", "usr/local/nvidia/toolkit/nvidia-ctk"
    if not (root / program).exists():
        write_files(root, {program: "#!/bin/sh\n"})


def write_host(machine: Path, host: Host, driver: str | None) -> None:
    """One that is to get packages is as a stock install leaves it, with nouveau."""
    _write_cards(machine, host.gpus, False)
    write_files(machine / "root", kernel(with_nouveau=driver == "packages"))
    write_debian_repository(machine / "root")
    if driver == "preinstalled":
        write_files(machine / "root", preinstalled_driver())
    if host.architecture == "arm64":
        uname = machine / "root/usr/local/bin/uname"
        uname.parent.mkdir(parents=True)
        shutil.copy(SCRIPTS / "arm64_uname.sh", uname)
        uname.chmod(0o755)


def _write_cards(machine: Path, cards: Iterable[Gpus], preinstalled: bool) -> None:
    (machine / "pci").mkdir(parents=True, exist_ok=True)
    (machine / _DRIVER_FILE).parents[1].mkdir(parents=True, exist_ok=True)
    for slot, gpus in enumerate(each for each in cards for _ in range(each.count)):
        product = gpus.spec.product_name if gpus.spec else PRODUCTS.get(gpus.model)
        facts = {"vendor": "0x10de", "device": f"0x{gpus.variant}", "class": "0x030200"}
        # No real bus has these two: they are what the card tells its driver.
        facts["product"] = product or f"NVIDIA {gpus.model.upper().replace('-', ' ')}"
        facts["memory"] = f"{int(gpus.card.memory * 1024 * 15 / 16)}Mi"
        write_files(machine / "pci" / f"0000:{slot + 1:02x}:00.0", {name: f"{text}\n" for name, text in facts.items()})
    if preinstalled:
        write_files(machine, {_DRIVER_FILE: module_line(PREINSTALLED)})
