"""Hybrid GPU Kubernetes clusters from one site file. The models that the components take are in `gpuyard.site`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuyard.resources import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """The components load on first use, so that offline commands and tasks never import Pulumi."""
    if name[:1].isupper() or name in ("__all__", "build_site", "read_stack_config"):
        return getattr(import_module("gpuyard.resources"), name)
    raise AttributeError(f"module 'gpuyard' has no attribute {name!r}")
