"""The GPU catalogue, and the cards that a host or an instance type declares."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from gpuyard.site.fields import Model, Text, Whole
from gpuyard.site.findings import Invalid, suggest

Arch = Literal["amd64", "arm64"]


@dataclass(frozen=True)
class GpuModel:
    pci_ids: tuple[str, ...]
    only_arch: Arch | None = None


GPU_MODELS = {
    "t4": GpuModel(("1eb8",)),
    "v100-16gb": GpuModel(("1db1", "1db4")),
    "v100-32gb": GpuModel(("1db5", "1db6")),
    "a10": GpuModel(("2236",)),
    "a30": GpuModel(("20b7",)),
    "a40": GpuModel(("2235",)),
    "a100-40gb": GpuModel(("20b0", "20b1", "20f1")),
    "a100-80gb": GpuModel(("20b2", "20b5")),
    "l4": GpuModel(("27b8",)),
    "l40s": GpuModel(("26b9",)),
    "h100-80gb": GpuModel(("2330", "2331")),
    "h100-nvl": GpuModel(("2321",)),
    "h200": GpuModel(("2335", "233b")),
    "gh200-96gb": GpuModel(("2342",), "arm64"),
    "gh200-144gb": GpuModel(("2348",), "arm64"),
    "b200": GpuModel(("2901",)),
    "gb10": GpuModel(("2e12",), "arm64"),
    "rtx-pro-6000": GpuModel(("2bb5", "2bb1", "2bb4")),
}
MODEL_OF_PCI_ID = {pci_id: name for name, model in GPU_MODELS.items() for pci_id in model.pci_ids}


def _known_model(text: str) -> str:
    name = text.lower()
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
