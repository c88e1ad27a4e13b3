"""The GPU catalogue, and the cards that a host or an instance type declares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from gpuyard.site.fields import Model, Text, Whole
from gpuyard.site.findings import Invalid, suggest
from gpuyard.site.mig import Profiles, four_slices, seven_slices

Arch = Literal["amd64", "arm64"]


@dataclass(frozen=True)
class GpuModel:
    pci_ids: tuple[str, ...]
    only_arch: Arch | None = None
    mig: Profiles = field(default_factory=dict)


_MIG_80GB = seven_slices(10, 20, 20, 40, 40, 80)
_RTX_VARIANTS = ("+gfx", "-me", "+me.all")
GPU_MODELS = {
    "t4": GpuModel(("1eb8",)),
    "v100-16gb": GpuModel(("1db1", "1db4")),
    "v100-32gb": GpuModel(("1db5", "1db6")),
    "a10": GpuModel(("2236",)),
    "a30": GpuModel(("20b7",), mig=four_slices(6, {1: ["+me"], 2: ["+me"]})),
    "a40": GpuModel(("2235",)),
    "a100-40gb": GpuModel(("20b0", "20b1", "20f1"), mig=seven_slices(5, 10, 10, 20, 20, 40)),
    "a100-80gb": GpuModel(("20b2", "20b5"), mig=_MIG_80GB),
    "l4": GpuModel(("27b8",)),
    "l40s": GpuModel(("26b9",)),
    "h100-80gb": GpuModel(("2330", "2331"), mig=_MIG_80GB),
    "h100-nvl": GpuModel(("2321",), mig=seven_slices(12, 24, 24, 47, 47, 94)),
    "h200": GpuModel(("2335", "233b"), mig=seven_slices(18, 35, 35, 71, 71, 141)),
    "gh200-96gb": GpuModel(("2342",), "arm64", seven_slices(12, 24, 24, 48, 48, 96)),
    "gh200-144gb": GpuModel(("2348",), "arm64", seven_slices(18, 36, 36, 72, 72, 144)),
    "b200": GpuModel(("2901",), mig=seven_slices(23, 45, 45, 90, 90, 180)),
    "gb10": GpuModel(("2e12",), "arm64"),
    "rtx-pro-6000": GpuModel(
        ("2bb5", "2bb1", "2bb4"), mig=four_slices(24, {1: ["+me", *_RTX_VARIANTS], 2: _RTX_VARIANTS, 4: ["+gfx"]})
    ),
}
# Words of a product's name that do not tell one of these models from another.
_ASIDES = re.compile(r"nvidia|tesla|sxm\d?|pcie|hbm\de?|blackwell|server|workstation|edition|max|q")
_OTHER_NAMES = {"h200-nvl": "h200", "h200-141gb": "h200", "gh200-480gb": "gh200-96gb", "gh200-144g": "gh200-144gb"}
MODEL_OF_PCI_ID = {pci_id: name for name, model in GPU_MODELS.items() for pci_id in model.pci_ids}


def _known_model(text: str) -> str:
    words = re.findall(r"[a-z0-9]+", text.lower())
    name = "-".join(word for word in words if not _ASIDES.fullmatch(word))
    # Only the NVL is an H100 of another size, and it says so.
    name = "h100-80gb" if name == "h100" and re.search("pcie|sxm", text.lower()) else _OTHER_NAMES.get(name, name)
    if name in GPU_MODELS:
        return name
    variants = [model for model in GPU_MODELS if model.startswith(f"{name}-")]
    raise Invalid("unknown GPU model", "Use " + " or ".join(variants) if variants else suggest(name, GPU_MODELS))


class Gpus(Model):
    model: Annotated[Text, AfterValidator(_known_model)] = Field(description="A model of the GPU catalogue.")
    count: Whole = Field(1, ge=1, le=64, description="How many such cards there are.")


def _as_list(value: object) -> object:
    return [value] if isinstance(value, dict | Gpus) else value


Cards = Annotated[tuple[Gpus, ...], BeforeValidator(_as_list)]


def card_count(cards: Iterable[Gpus]) -> int:
    return sum(gpus.count for gpus in cards)


def implied_arch(cards: Iterable[Gpus]) -> Arch | None:
    return next((arch for gpus in cards if (arch := GPU_MODELS[gpus.model].only_arch)), None)


def models_by_index(cards: Iterable[Gpus]) -> list[str]:
    return [gpus.model for gpus in cards for _ in range(gpus.count)]
