"""Lays a passthrough over derived settings, and resolves the secrets that it names."""

import json
from collections.abc import Callable
from typing import Any

from gpuyard.site.fields import secret_name
from gpuyard.site.findings import Finding, Place


def merge(derived: Any, given: Any, place: Place, remedy: Callable[[Place], str], conflicts: list[Finding]) -> Any:
    """Maps merge and lists add up. Anything else must agree with what is derived, or it joins `conflicts`."""
    if isinstance(derived, dict) and isinstance(given, dict):
        return derived | {
            key: merge(derived[key], value, (*place, key), remedy, conflicts) if key in derived else value
            for key, value in given.items()
        }
    if isinstance(derived, list) and isinstance(given, list):
        merged = list(derived)
        for index, item in enumerate(given):
            twin = next((at for at, ours in enumerate(derived) if _same_entry(ours, item)), None)
            if twin is None:
                merged.append(item)
            else:
                merged[twin] = merge(derived[twin], item, (*place, index), remedy, conflicts)
        return merged
    if derived != given:
        shown = "a map" if isinstance(derived, dict) else "a list" if isinstance(derived, list) else json.dumps(derived)
        conflicts.append(Finding(place, f"it contradicts what the site implies, {shown}", remedy(place), given))
    return derived


def _same_entry(ours: object, theirs: object) -> bool:
    named = (
        isinstance(ours, dict) and isinstance(theirs, dict) and "name" in ours and ours["name"] == theirs.get("name")
    )
    return named or ours == theirs


def with_secrets(value: Any, look_up: Callable[[str], object]) -> Any:
    """`value` with each `{secret: NAME}` replaced."""
    if (name := secret_name(value)) is not None:
        return look_up(name)
    if isinstance(value, dict):
        return {key: with_secrets(item, look_up) for key, item in value.items()}
    return [with_secrets(item, look_up) for item in value] if isinstance(value, list) else value
