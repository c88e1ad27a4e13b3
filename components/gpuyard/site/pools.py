"""Node pools: one vocabulary of labels, taints and GPU settings, over one source of nodes."""

import re
from typing import Annotated, Literal

from pydantic import Field, JsonValue, PlainSerializer

from gpuyard.site.drivers import Driver, Prepare
from gpuyard.site.fields import Duration, Model, ObjectName, Text, Whole, matching, read_with
from gpuyard.site.findings import Invalid
from gpuyard.site.gpus import Cards
from gpuyard.site.karpenter import KarpenterSource
from gpuyard.site.labels import GPU_RESOURCE, Labels, LabelValue, Taint
from gpuyard.site.machines import MachineSource
from gpuyard.site.mig import NO_MIG
from gpuyard.site.rke2 import Rke2Override
from gpuyard.site.sharing import Mig, Mps, TimeSlicing

Allocation = Literal["devicePlugin", "dra", "vfio"]
BARE_GPU_TAINT = f"{GPU_RESOURCE}:NoSchedule"


class HostSource(Model):
    names: tuple[ObjectName, ...] = Field((), description="Exactly these hosts.")
    selector: Labels | None = Field(None, description="Hosts that have these labels; never a server.")
    replicas: Whole | None = Field(None, ge=0, description="How many of the selected hosts; by default, all.")


class MachineHosts(HostSource):
    """Never written: it stands for the pool's `machines`."""


class ExistingNodes(Model):
    selector: Labels = Field(min_length=1, description="Nodes that have these labels.")
    gpus: Cards = Field((), description="The cards of each; without it, one GPU a node is expected.")


class GpuTaint(Model):
    value: LabelValue = Field("true", description="The value of the nvidia.com/gpu taint.")


def _taint_or_off(value: object) -> GpuTaint | Literal[False]:
    # A blank value counts as left out, so a taint without one is written as kubectl takes it.
    if value == BARE_GPU_TAINT:
        return GpuTaint.model_construct(value="")
    if isinstance(value, str):
        if not (match := re.fullmatch(rf"{re.escape(GPU_RESOURCE)}=(.+):NoSchedule", value)):
            raise Invalid("not the GPU taint", f"Write {BARE_GPU_TAINT}, {{value: TEXT}} or false")
        value = {"value": match[1]}
    return False if value is False else GpuTaint.model_validate({} if value is True else value)


def _as_written(taint: GpuTaint | Literal[False]) -> JsonValue:
    return False if taint is False else {"value": taint.value} if taint.value else BARE_GPU_TAINT


class Gpu(Model):
    taint: Annotated[
        GpuTaint | Literal[False], read_with(_taint_or_off, GpuTaint | bool | str), PlainSerializer(_as_written)
    ] = Field(
        default_factory=GpuTaint,
        description="`nvidia.com/gpu:NoSchedule` has no value. `false` is for a site that has only GPU nodes.",
    )
    driver: Driver = Field(default_factory=Driver, description="The NVIDIA driver.")
    allocation: Allocation = Field("devicePlugin", description="How pods, or with `vfio` VMs, get the GPUs.")
    mig: Mig | None = Field(None, description="One of NVIDIA's layouts, or profiles by GPU; the rest stay whole.")
    time_slicing: TimeSlicing | None = Field(None, description="Pods take turns, with no isolation.")
    mps: Mps | None = Field(None, description="Pods run side by side, on equal shares.")

    @property
    def sharing(self) -> dict[str, JsonValue]:
        """Empty where the device plugin hands GPUs out whole."""
        given = self.model_dump(mode="json", by_alias=True, include={"allocation", "mig", "time_slicing", "mps"})
        return {key: value for key, value in given.items() if value and value not in (NO_MIG, "devicePlugin")}


class Rollout(Model):
    max_unavailable: Annotated[
        Text, matching(r"[1-9]\d*|(100|[1-9]\d?)%", "not a count or a percentage", "Write 1 or more, or 1% to 100%")
    ] = Field("1", description="How many nodes may be out at once. A percentage rounds down, to at least one.")
    wait_for_gpu_jobs: Duration = Field("0s", description="How long GPU jobs may take to finish before a drain.")
    drain_timeout: Duration = Field("30m", description="How long a drain may take.")
    reboot_timeout: Duration = Field("30m", description="How long a host may take to come back from a reboot.")

    def batch_size(self, nodes: int) -> int:
        count = int(self.max_unavailable.rstrip("%"))
        return max(nodes * count // 100, 1) if self.max_unavailable.endswith("%") else count


class NodePool(Model):
    hosts: HostSource | None = Field(None, description="Source: hosts of the site's catalogue.")
    machines: MachineSource | None = Field(None, description="Source: VMs that the program creates.")
    karpenter: KarpenterSource | None = Field(None, description="Source: nodes that Karpenter launches.")
    nodes: ExistingNodes | None = Field(None, description="Source: nodes that an existing cluster already has.")
    labels: Labels = Field({}, description="Set on every node.")
    taints: tuple[Taint, ...] = Field((), description="Set on every node. A GPU pool has the GPU taint too.")
    gpu: Gpu | None = Field(None, description="Makes this a GPU pool; `{}` takes the defaults.")
    prepare: Prepare = Field(default_factory=Prepare, description="Kernel arguments and scripts for its hosts.")
    rke2: Rke2Override = Field(default_factory=Rke2Override, description="RKE2 settings for this pool's hosts.")
    rollout: Rollout = Field(default_factory=Rollout, description="How its hosts are restarted or removed.")
    state: Literal["present", "absent"] = Field(
        "present", description="`absent` is how a pool leaves, whatever its source."
    )
    revision: Whole = Field(0, ge=0, description="Raise it to repair drift on all of its hosts.")

    @property
    def sources(self) -> list[str]:
        given = (key for key in ("hosts", "machines", "karpenter", "nodes") if getattr(self, key) is not None)
        return [key for key in given if not isinstance(getattr(self, key), MachineHosts)]

    @property
    def has_hosts(self) -> bool:
        """Whether gpuyard joins its nodes."""
        return bool(self.hosts or self.machines)

    @property
    def all_taints(self) -> tuple[Taint, ...]:
        if self.gpu and self.gpu.taint:
            return (Taint(key=GPU_RESOURCE, value=self.gpu.taint.value, effect="NoSchedule"), *self.taints)
        return self.taints

    @property
    def takes_any_pod(self) -> bool:
        return self.state == "present" and not any(taint.repels for taint in self.all_taints)
