"""Nested values, as charts and manifests have them."""

from collections.abc import Mapping
from typing import Any

from gpuyard.site import GpuOperatorSettings


def given_value(settings: GpuOperatorSettings, *keys: str) -> Any:
    return value_at(settings.values, *keys)


def value_at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def filled(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}
