"""The gpuyard command."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuyard.cli import (  # noqa: F401
        artifacts,
        check,
        doctor,
        importing,
        kubeconfig,
        new_project,
        planning,
        render,
        restore,
        rotate,
        snapshot,
        teardown,
    )


def __getattr__(name: str) -> ModuleType:
    """A command loads on first use, so that none waits for the imports of the others."""
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
