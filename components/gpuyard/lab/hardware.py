"""The hardware that a site describes, as the files through which hosts and stand-ins see it."""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpuyard.lab.tools import SCRIPTS
from gpuyard.render.rendering import Rendering
from gpuyard.site import Gpus, Host, Site
from gpuyard.site.gpus import GPU_MODELS, card_count
from gpuyard.site.labels import GPU_RESOURCE

_DRIVER_FILE = "root/opt/lab/proc-driver/nvidia/version"


def write_hardware(folder: Path, rendering: Rendering) -> None:
    """`machines/NAME` for each host and existing node; `types/NAME` for each instance type."""
    site = rendering.site
    for name, host in site.hosts.items():
        _write_host(
            folder / "machines" / name, host, name in rendering.nodes and rendering.nodes[name].driver == "preinstalled"
        )
    for name, pool in site.node_pools.items():
        preinstalled = bool(pool.gpu and pool.gpu.driver.source == "preinstalled")
        for node in existing_nodes(name) if pool.nodes else ():
            _write_cards(folder / "machines" / node, pool.nodes.gpus if pool.nodes else (), preinstalled)
        for type_name in pool.karpenter.instance_types if pool.karpenter else ():
            if known := site.catalog.instance_types.get(type_name):
                _write_cards(folder / "types" / type_name, known.gpus, preinstalled)
    (folder / "instance-types.json").write_text(json.dumps(_instance_types(site)))
    nodes = {
        node: pool.nodes.selector
        for name, pool in site.node_pools.items()
        if pool.nodes
        for node in existing_nodes(name)
    }
    (folder / "existing-nodes.json").write_text(json.dumps({"system-1": {}} | nodes))


def existing_nodes(pool: str) -> list[str]:
    return [f"{pool}-1", f"{pool}-2"]


def cards_of(machine: Path) -> list[str]:
    """Their PCI IDs, in the order of the bus."""
    ours = (device for device in sorted(machine.glob("pci/*")) if (device / "vendor").read_text().strip() == "0x10de")
    return [(device / "device").read_text().strip().removeprefix("0x") for device in ours]


def has_driver(machine: Path) -> bool:
    return (machine / _DRIVER_FILE).exists()


def _write_host(machine: Path, host: Host, preinstalled: bool) -> None:
    _write_cards(machine, host.gpus, preinstalled)
    if host.architecture == "arm64":
        uname = machine / "root/usr/local/bin/uname"
        uname.parent.mkdir(parents=True)
        shutil.copy(SCRIPTS / "arm64_uname.sh", uname)
        uname.chmod(0o755)


def _write_cards(machine: Path, cards: Iterable[Gpus], preinstalled: bool) -> None:
    (machine / "pci").mkdir(parents=True, exist_ok=True)
    (machine / _DRIVER_FILE).parents[1].mkdir(parents=True, exist_ok=True)
    for slot, pci_id in enumerate(GPU_MODELS[each.model].pci_ids[0] for each in cards for _ in range(each.count)):
        device = machine / "pci" / f"0000:{slot + 1:02x}:00.0"
        device.mkdir(exist_ok=True)
        for name, value in {"vendor": "0x10de", "device": f"0x{pci_id}", "class": "0x030200"}.items():
            (device / name).write_text(f"{value}\n")
    if preinstalled:
        (machine / _DRIVER_FILE).parent.mkdir(exist_ok=True)
        (machine / _DRIVER_FILE).write_text("NVRM version: stand-in\n")


def _instance_types(site: Site) -> list[dict[str, Any]]:
    where = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "lab"}
    offering = {
        "Price": 1,
        "Available": True,
        "Requirements": [{"key": k, "operator": "In", "values": [v]} for k, v in where.items()],
    }
    return [
        {
            "name": name,
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": {
                "cpu": size.cpu,
                "memory": size.memory,
                "pods": "110",
                GPU_RESOURCE: str(card_count(size.gpus)),
            },
            "offerings": [offering],
        }
        for name, size in site.catalog.instance_types.items()
    ]
