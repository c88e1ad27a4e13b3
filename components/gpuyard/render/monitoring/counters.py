"""What the operator's DCGM exporter reports. A list of one's own replaces the exporter's, so this has those too."""

from typing import Any

from gpuyard.render.fingerprint import digest_of
from gpuyard.render.values import given_value
from gpuyard.site import GpuOperatorSettings

# The exporter refuses a line with a further comma.
COUNTERS = {
    "DCGM_FI_DEV_GPU_UTIL": ("gauge", "Percent of the time that a kernel ran. Absent on MIG."),
    "DCGM_FI_DEV_MEM_COPY_UTIL": ("gauge", "Percent of the time that memory was read or written."),
    "DCGM_FI_DEV_ENC_UTIL": ("gauge", "Percent of the time that the video encoder worked."),
    "DCGM_FI_DEV_DEC_UTIL": ("gauge", "Percent of the time that the video decoder worked."),
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE": ("gauge", "How busy the compute engine was from 0 to 1."),
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE": ("gauge", "How busy the tensor cores were from 0 to 1."),
    "DCGM_FI_PROF_DRAM_ACTIVE": ("gauge", "How busy the memory bus was from 0 to 1."),
    "DCGM_FI_PROF_PCIE_TX_BYTES": ("gauge", "Bytes a second that leave the card over PCIe."),
    "DCGM_FI_PROF_PCIE_RX_BYTES": ("gauge", "Bytes a second that reach the card over PCIe."),
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": ("counter", "Traffic over all of the card's NVLinks."),
    "DCGM_FI_DEV_FB_USED": ("gauge", "MiB of GPU memory that programs hold."),
    "DCGM_FI_DEV_FB_FREE": ("gauge", "MiB of GPU memory that programs can still get."),
    "DCGM_FI_DEV_FB_RESERVED": ("gauge", "MiB of GPU memory that the driver keeps."),
    "DCGM_FI_DEV_SM_CLOCK": ("gauge", "MHz at which the cores run."),
    "DCGM_FI_DEV_MEM_CLOCK": ("gauge", "MHz at which the memory runs."),
    "DCGM_FI_DEV_GPU_TEMP": ("gauge", "Degrees Celsius of the chip."),
    "DCGM_FI_DEV_MEMORY_TEMP": ("gauge", "Degrees Celsius of the memory."),
    "DCGM_FI_DEV_POWER_USAGE": ("gauge", "Watts that the card draws."),
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": ("counter", "Millijoules used since the driver was loaded."),
    "DCGM_FI_DEV_THERMAL_VIOLATION": ("counter", "Time spent slowed down by heat."),
    "DCGM_FI_DEV_POWER_VIOLATION": ("counter", "Time spent slowed down by the power limit."),
    "DCGM_FI_DEV_XID_ERRORS": ("gauge", "The code of the latest XID. It stays after the event."),
    "DCGM_EXP_XID_ERRORS_COUNT": ("gauge", "XIDs of each code in the exporter's recent window."),
    "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL": ("counter", "Memory errors that ECC corrected since the driver was loaded."),
    "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": ("counter", "Memory errors beyond ECC since the driver was loaded."),
    "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": ("counter", "Memory rows replaced after errors that ECC corrected."),
    "DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS": ("counter", "Memory rows replaced after errors beyond ECC."),
    "DCGM_FI_DEV_ROW_REMAP_FAILURE": ("gauge", "1 once a bad memory row could not be replaced."),
    "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": ("counter", "PCIe packets that had to be sent again."),
    "DCGM_FI_DEV_VGPU_LICENSE_STATUS": ("gauge", "Whether a virtual GPU holds its licence."),
    "DCGM_FI_DRIVER_VERSION": ("label", "The driver's release as a label of every series."),
}
_CSV = "".join(f"{name}, {kind}, {meaning}\n" for name, (kind, meaning) in COUNTERS.items())
# The exporter mounts the file by subPath, so only a new name brings it a new list.
_NAME = f"gpuyard-dcgm-counters-{digest_of(_CSV)}"


def counter_values(operator: GpuOperatorSettings, monitored: bool) -> dict[str, Any]:
    return {"dcgmExporter": {"config": {"name": _NAME}}} if _are_ours(operator, monitored) else {}


def counter_maps(operator: GpuOperatorSettings, monitored: bool) -> list[dict[str, Any]]:
    metadata = {"name": _NAME, "namespace": operator.namespace}
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"dcgm-metrics.csv": _CSV}}
    return [config_map] if _are_ours(operator, monitored) else []


def _are_ours(operator: GpuOperatorSettings, monitored: bool) -> bool:
    return monitored and operator.mode == "install" and given_value(operator, "dcgmExporter", "config", "name") is None
