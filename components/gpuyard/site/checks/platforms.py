"""What a group may ask of its platform."""

from collections.abc import Iterator

from gpuyard.site.findings import Finding, Place
from gpuyard.site.machines import MachineProvider, MachineSource


def platform_faults(provider: MachineProvider, source: MachineSource, place: Place) -> Iterator[Finding]:
    if provider.vsphere and isinstance(source.size, str):
        yield Finding((*place, "size"), "vSphere has no flavours", "Write {cpu, memory, disk}", source.size)
