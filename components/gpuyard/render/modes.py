"""The operator's cluster-wide modes that some pools need. Each stays on, for the nodes that have yet to leave it."""

from typing import Any

from pydantic import Field

from gpuyard.render.values import given_value
from gpuyard.site import GpuClass, GpuOperatorSettings
from gpuyard.site.fields import Model
from gpuyard.site.labels import DRA_LABEL

OPERATOR_DRIVER_ROOT = "/run/nvidia/driver"
# Has the driver's manager stop the DRA plugin before it unloads the driver.
STOP_DRA_PLUGIN = {"name": "NODE_LABEL_FOR_GPU_POD_EVICTION", "value": DRA_LABEL}
# The validator must run on DRA nodes too: the MIG manager, GFD and DCGM wait for a file that it writes. Its last step
# waits for the device plugin's resources, which gpuyard counts itself, so that step runs a check that does nothing.
VALIDATOR_FOR_DRA = {"plugin": {"env": [{"name": "COMPONENT", "value": "mofed"}]}}


class Modes(Model):
    # Where the DRA plugin finds the operator's driver, or the hosts', unless the values give another `dra_path`.
    dra_root: str | None = None
    dra_path: str | None = None
    # A claim that outlives its class still needs its feature gate.
    dra_gates: tuple[str, ...] = ()
    classes: dict[str, GpuClass] = {}
    sandbox: bool = False
    # With NVIDIADrivers in place of the one driver, a digest of each pool's.
    drivers: dict[str, str] | None = None
    # A digest of the one driver, where it serves DRA.
    shared_driver: str | None = None
    # These are not stored with the rest, since the release's values and the labels of `nodes` pools say them.
    driver_on: bool | None = Field(None, exclude=True)
    node_sources: dict[str, str] = Field({}, exclude=True)

    def as_stored(self) -> "Modes":
        """Modes that differ from the default only in what is not stored would still show as a change."""
        return self.model_copy(update={"driver_on": None, "node_sources": {}})

    @property
    def driver_path(self) -> str | None:
        return self.dra_path or self.dra_root

    @property
    def relabels_nodes(self) -> bool:
        return bool(self.dra_root or self.sandbox)

    @property
    def shared_driver_stops_dra(self) -> bool:
        return self.dra_root == OPERATOR_DRIVER_ROOT and self.drivers is None

    def chart_values(self) -> dict[str, Any]:
        values: dict[str, Any] = {"validator": VALIDATOR_FOR_DRA, "cdi": {"enabled": True}} if self.dra_root else {}
        if self.sandbox:
            values["sandboxWorkloads"] = {"enabled": True, "defaultWorkload": "container", "mode": "kubevirt"}
        if self.drivers is not None:
            # The default one would select every GPU node, and an overlap stops them all.
            values["driver"] = {"nvidiaDriverCRD": {"enabled": True, "deployDefaultCR": False}}
        if self.shared_driver_stops_dra:
            values["driver"] = {"manager": {"env": [STOP_DRA_PLUGIN]}}
        if self.driver_on is not None:
            values["driver"] = {"enabled": self.driver_on} | values.get("driver", {})
        return values


def agrees_to_own_drivers(settings: GpuOperatorSettings) -> bool:
    return given_value(settings, "driver", "nvidiaDriverCRD", "enabled") is True
