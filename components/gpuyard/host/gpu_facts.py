"""The facts of a host's GPU stack, from the PCI bus up to the container toolkit."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gpuyard.host.facts import by_key
from gpuyard.host.shell import Shell

NVIDIA = "10de"
PATIENCE = 30
_GPU_FIELDS = (
    "index,name,pci.device_id,pci.bus_id,memory.total,driver_version,compute_cap,mig.mode.current,mig.mode.pending,"
    "persistence_mode,ecc.errors.uncorrected.volatile.total"
)
_ROW_FIELDS = "remapped_rows.uncorrectable,remapped_rows.pending,remapped_rows.failure"
_VENDORS = {NVIDIA: "NVIDIA", "1002": "AMD", "8086": "Intel", "1da3": "Intel", "9999": "MetaX"}


@dataclass(frozen=True)
class Card:
    address: str
    vendor_id: str
    device_id: str
    pci_class: str
    # The kernel's driver that has it, if any.
    driver: str
    iommu: bool

    @property
    def vendor(self) -> str:
        return _VENDORS.get(self.vendor_id, self.vendor_id)


@dataclass(frozen=True)
class GpuFacts:
    cards: tuple[Card, ...] = ()
    # "nvswitch" or "nvlink5", on a host that needs Fabric Manager.
    fabric: str = ""
    fabric_manager: bool = False
    secure_boot: bool = False
    key_enrolled: bool = False
    nouveau_blocked: bool = False
    # The driver came from NVIDIA's own installer, and not from packages.
    runfile: bool = False
    module_version: str | None = None
    open_module: bool = False
    library_version: str | None = None
    # The program that did not answer.
    hung: str | None = None
    has_smi: bool = False
    smi_error: str | None = None
    # As nvidia-smi lists them, by its names for the columns.
    gpus: tuple[Mapping[str, str], ...] = ()
    remapped_rows: tuple[Mapping[str, str], ...] = ()
    # The version of each program of the host's own toolkit.
    toolkit: Mapping[str, str] = field(default_factory=dict)
    operators_toolkit: bool = False
    holders: Mapping[int, str] = field(default_factory=dict)

    @property
    def nvidia_cards(self) -> list[Card]:
        return [card for card in self.cards if card.vendor_id == NVIDIA]


def observe_gpus(shell: Shell, patience: int = PATIENCE) -> GpuFacts:
    return parse_gpu_facts(shell.run_together(["probe_gpus.sh"], gpu_probe_values(patience), 6 * patience + 120))


def gpu_probe_values(patience: int) -> dict[str, str]:
    return {"patience": str(patience), "gpu_fields": _GPU_FIELDS, "row_fields": _ROW_FIELDS}


def parse_gpu_facts(output: str) -> GpuFacts:
    said = by_key(output)
    rows = (line.split(",") for line in said["cards"])
    module, smi = " ".join(said["module"][:1]), said["smi"]
    return GpuFacts(
        cards=tuple(
            Card(at, vendor, device, kind, driver, bool(iommu)) for at, vendor, device, kind, driver, iommu in rows
        ),
        fabric=min(said["fabric"], default=""),
        fabric_manager=bool(said["fabric_manager"]),
        secure_boot=bool(said["secure_boot"]),
        key_enrolled=bool(said["key_enrolled"]),
        nouveau_blocked=bool(said["nouveau_blocked"]),
        runfile=bool(said["runfile"]),
        module_version=_version(r"\s(\d{3}\.[\d.]+)\s", module + " "),
        open_module="Open Kernel Module" in module,
        library_version=_version(r"\.so\.(\d{3}\.[\d.]+)$", "".join(said["library"])),
        hung=next(iter(said["hung"]), None),
        has_smi=bool(smi),
        smi_error=" ".join(filter(None, smi))[:300] if smi and smi[-1] != "exit 0" else None,
        gpus=_table(smi),
        remapped_rows=_table(said["rows"]),
        toolkit={
            tool: _version(r"(\d+\.\d+\.\d+)", said[tool][0]) or "no version"
            for tool in ("nvidia-ctk", "nvidia-container-cli")
            if said[tool]
        },
        operators_toolkit=bool(said["operators_toolkit"]),
        holders={int(pid): name for pid, _, name in (line.partition(" ") for line in said["holders"])},
    )


def _version(pattern: str, text: str) -> str | None:
    return match[1] if (match := re.search(pattern, text)) else None


def _table(lines: Sequence[str]) -> tuple[Mapping[str, str], ...]:
    """Warnings may stand between the rows."""
    rows = (line for line in lines if ", " in line and not line.startswith("WARNING"))
    return tuple(csv.DictReader(rows, skipinitialspace=True, restval="")) if lines[-1:] == ["exit 0"] else ()
