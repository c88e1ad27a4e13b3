"""Finds a provider's platform. An SDK is imported only for a site that uses it."""

import sys
from importlib import import_module
from pathlib import Path

from gpuyard.resources.machines.platform import Platform
from gpuyard.resources.run import refuse
from gpuyard.site import Finding, MachineProvider

_SHIPPED = {
    "libvirt": "LibvirtPlatform",
    "vsphere": "VspherePlatform",
    "openstack": "OpenStackPlatform",
    "vcd": "CloudDirectorPlatform",
}


def platform_of(name: str, provider: MachineProvider) -> type[Platform]:
    kind, custom = provider.platform, provider.custom
    path = custom.platform if custom else f"{__package__}.{kind}.{_SHIPPED[kind]}"
    module, _, class_name = path.rpartition(".")
    if custom and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    place = ("machineProviders", name, kind, *(["platform"] if custom else []))
    try:
        found = getattr(import_module(module), class_name, None)
    except ModuleNotFoundError as error:
        remedy = "Put it beside Pulumi.yaml, or install it" if custom else f"Install gpuyard with its extra [{kind}]"
        refuse([Finding(place, f"it needs the module {error.name}, which is missing", remedy)])
    if not (isinstance(found, type) and issubclass(found, Platform)):
        refuse([Finding(place, f"{module} has no such subclass of gpuyard.Platform", "Name one", path)])
    assert isinstance(found, type)
    return found
