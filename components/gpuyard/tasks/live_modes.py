"""Which of the operator's modes have reached the cluster. The survey stores them before the release is applied."""

from collections.abc import Mapping
from typing import Any

from gpuyard.render.modes import VALIDATOR_FOR_DRA, Modes
from gpuyard.render.values import value_at
from gpuyard.tasks.state_secrets import revealed


def applied_modes(asked: Modes, release: Mapping[str, Any] | None) -> Modes:
    """`release` has the outputs of the operator's Release, if the state has one."""
    values = revealed(release.get("values")) if release is not None else {}
    if values is None:
        return asked  # turning a live mode off would be the worse mistake
    checks = value_at(values, "validator", "plugin", "env") or ()
    has_dra = all(entry in checks for entry in VALIDATOR_FOR_DRA["plugin"]["env"])
    per_pool = value_at(values, "driver", "nvidiaDriverCRD", "deployDefaultCR") is False
    applied = {
        "drivers": asked.drivers if per_pool else None,
        "sandbox": asked.sandbox and value_at(values, "sandboxWorkloads", "enabled") is True,
        "driver_on": value_at(values, "driver", "enabled") is True,
    }
    return (asked if has_dra else Modes()).model_copy(update=applied)
