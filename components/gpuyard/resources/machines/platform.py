"""The one interface between gpuyard and whatever makes VMs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pulumi

from gpuyard.render import cloud_init
from gpuyard.resources.run import Run, Secrets
from gpuyard.resources.secrets import resolved
from gpuyard.site import Machine, MachineProvider, Site


@dataclass(frozen=True, kw_only=True)
class PlatformArgs:
    # Its key under `machineProviders`.
    name: str
    provider: MachineProvider
    # Its hosts include the machines.
    site: Site
    secrets: Secrets
    run: Run


@dataclass(frozen=True)
class Boot:
    """What cloud-init is to be given."""

    machine: Machine
    # A secret: it holds the host key.
    user_data: pulumi.Output[str]
    public_host_key: pulumi.Output[str] | None = None
    # Whether the VM has booted, so that its inputs are ignored. What they were looked up from may be gone by now.
    settled: bool = False

    @property
    def meta_data(self) -> dict[str, Any]:
        return cloud_init.meta_data(self.machine)

    def network_config(self, mac_address: str) -> dict[str, Any]:
        return cloud_init.network_config(self.machine, mac_address)


class Platform(ABC):
    """Give every resource the `opts` that come with the call, or a parent that has them: they keep live VMs safe."""

    def __init__(self, args: PlatformArgs, opts: pulumi.ResourceOptions) -> None:
        """A subclass makes its Pulumi provider here, and whatever all of its machines share."""
        self.args, self.opts = args, opts

    @abstractmethod
    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        """Declares one VM that is switched on, and returns it. It is called in every run for as long as that exists.

        Once the VM has booted, changes to the inputs of these resources are ignored.
        """

    def keep_apart(self, servers: Sequence[pulumi.CustomResource], opts: pulumi.ResourceOptions) -> None:  # noqa: B027
        """Called last, with the VMs of the servers on this platform, if it has more than one."""

    def resolved(self, passthrough: Mapping[str, Any]) -> dict[str, Any]:
        """With the value of each `{secret: NAME}`."""
        return dict(resolved(passthrough, self.args.secrets))
