"""gpuyard plan and gpuyard up: Pulumi with the policy pack, and what it means for running GPUs."""

from gpuyard.cli.planning.command import plan, up

__all__ = ["plan", "up"]
