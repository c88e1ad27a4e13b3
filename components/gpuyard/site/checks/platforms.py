"""What a group may ask of its platform. Whether the SDK knows an option is told at preview, where that is at hand."""

from collections.abc import Iterator, Mapping

from gpuyard.site.checks.secrets import written_out
from gpuyard.site.findings import Finding, Place, bare
from gpuyard.site.gpus import implied_arch
from gpuyard.site.machines import MachineProvider, MachineSource, Size
from gpuyard.site.platforms import OpenStack

_NAME = "A VM is named by the site and its group's namePrefix"
_SIZE, _IMAGE = "Use the group's size", "Use the group's image"
_BOOT = "Remove it: gpuyard gives the machine its first-boot data"
_ON = "Remove it: a node has to run"
_PLACED = "Set it on the provider; a group that belongs elsewhere takes a provider of its own"

# The arguments that gpuyard decides, and what to do in their place. After a dot comes a key of a map.
DECIDED = {
    "vsphere": {
        "name": _NAME,
        **dict.fromkeys(["numCpus", "memory"], _SIZE),
        **dict.fromkeys(["clone", "ovfDeploy", "guestId", "firmware"], _IMAGE),
        **dict.fromkeys(["resourcePoolId", "datacenterId", "datastoreId", "datastoreClusterId", "folder"], _PLACED),
        **{
            f"extraConfig.guestinfo.{data}{end}": _BOOT
            for data in ("userdata", "metadata")
            for end in ("", ".encoding")
        },
        "replaceTrigger": "Give the machine state: absent, and its successor is made",
    },
    "openstack": {
        "name": _NAME,
        **dict.fromkeys(["imageId", "imageName"], _IMAGE),
        **dict.fromkeys(["userData", "configDrive", "metadata.gpuyard-boot"], _BOOT),
        **dict.fromkeys(["region", "securityGroups", "availabilityZoneHints"], _PLACED),
        "networkMode": "Remove it: the machine gets a port on its provider's network",
        "powerState": _ON,
    },
    "vcd": {
        "name": _NAME,
        "computerName": _NAME,
        **dict.fromkeys(["cpus", "memory", "overrideTemplateDisks"], _SIZE),
        **dict.fromkeys(["vappTemplateId", "templateName", "catalogName", "copyFromVmId"], _IMAGE),
        **dict.fromkeys(["org", "vdc", "vappName"], _PLACED),
        "customization": _BOOT,
        **{
            f"guestProperties.{key}": _BOOT
            for key in ("user-data", "network-config", "instance-id", "hostname", "local-hostname", "gpuyard-boot")
        },
        "powerOn": _ON,
    },
}
# A flavour's name decides these too.
_BY_FLAVOUR = {"openstack": ("flavorId", "flavorName"), "vcd": ("sizingPolicyId",)}


def platform_faults(provider: MachineProvider, source: MachineSource, place: Place) -> Iterator[Finding]:
    yield from written_out(source.options, (*place, "options"))
    if provider.platform not in DECIDED:
        return
    options = {bare(key): value for key, value in source.options.items() if value is not None}
    yield from _contradictions(provider.platform, source, place)
    if provider.openstack:
        yield from _on_openstack(provider.openstack, source, options, place)
        return
    yield from _on_vmware(source, options, place)
    if provider.vsphere:
        yield from _on_vsphere(source, options, place)
    elif ":" in provider.network.cidr:
        at = ("machineProviders", source.provider, "network", "cidr")
        yield Finding(at, "a Cloud Director VM's first address is IPv4", "Use an IPv4 network", provider.network.cidr)


def _contradictions(platform: str, source: MachineSource, place: Place) -> Iterator[Finding]:
    by_flavour = dict.fromkeys(_BY_FLAVOUR.get(platform, ()) if isinstance(source.size, str) else (), _SIZE)
    for path, remedy in (DECIDED[platform] | by_flavour).items():
        argument, _, inner = path.partition(".")
        for key, value in source.options.items():
            if bare(key) == bare(argument) and (not inner or (isinstance(value, dict) and inner in value)):
                yield Finding((*place, "options", key, *filter(None, [inner])), "gpuyard decides this", remedy)


def _on_openstack(
    cloud: OpenStack, source: MachineSource, options: Mapping[str, object], place: Place
) -> Iterator[Finding]:
    if cloud.boot_volume and not cloud.boot_volume.size and isinstance(source.size, str):
        remedy = "Set the provider's bootVolume.size, or write {cpu, memory, disk} and name it as options.flavorName"
        yield Finding((*place, "size"), "a flavour does not say how large a boot volume is", remedy, source.size)
    if {"flavorid", "flavorname"} <= options.keys():
        yield Finding((*place, "options"), "it names a flavour twice", "Keep flavorId or flavorName")
    devices = options.get("blockdevices")
    for index, device in enumerate(devices if isinstance(devices, list) else ()):
        if isinstance(device, dict) and not device.get("bootIndex", device.get("boot_index")):
            at = (*place, "options", "blockDevices", index)
            yield Finding(at, "it would be a second disk to boot from", "Add bootIndex: -1")
    if "schedulerhints" in options and place[0] == "controlPlane" and cloud.anti_affinity != "none":
        reason = "only one set of hints counts, and the servers have theirs to keep them apart"
        yield Finding((*place, "options", "schedulerHints"), reason, "Remove it, or set antiAffinity: none")


def _on_vmware(source: MachineSource, options: Mapping[str, object], place: Place) -> Iterator[Finding]:
    if (source.arch or implied_arch(source.gpus)) == "arm64":
        yield Finding((*place, "arch"), "VMware's hypervisor runs amd64 machines", "Add arm64 nodes as hosts", "arm64")
    if not isinstance(size := source.size, Size):
        return
    if size.memory_mib % 4:
        yield Finding((*place, "size", "memory"), "VMware gives memory in steps of 4Mi", "Round it", size.memory)
    cores = options.get("numcorespersocket", options.get("cpucores"))
    if isinstance(cores, int) and cores > 0 and size.cpu % cores:
        reason = f"{size.cpu} CPUs do not fill sockets of {cores} cores"
        yield Finding((*place, "options"), reason, "Give a number of cores that divides them")


def _on_vsphere(source: MachineSource, options: Mapping[str, object], place: Place) -> Iterator[Finding]:
    if isinstance(source.size, str):
        yield Finding((*place, "size"), "vSphere has no flavours", "Write {cpu, memory, disk}", source.size)
    if options.get("pcideviceids"):
        at = (*place, "options", "pciDeviceIds")
        if not options.get("hostsystemid"):
            yield Finding(at, "a device's address means something on one host", "Add hostSystemId, as in host-42")
        if source.replicas > 1:
            reason = f"{source.replicas} machines would ask for the same devices"
            yield Finding(at, reason, "Give each such machine a pool of its own")
