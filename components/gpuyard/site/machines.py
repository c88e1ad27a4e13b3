"""VMs that the program creates: where they are made, and the groups that ask for them."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, StrictBool, TypeAdapter, model_validator

from gpuyard.site.fields import (
    DNS_NAME,
    Duration,
    IpAddress,
    Model,
    Name,
    Network,
    ObjectName,
    Passthrough,
    Quantity,
    Text,
    Whole,
    gibibytes,
    matching,
    read_with,
)
from gpuyard.site.findings import Invalid
from gpuyard.site.gpu_catalog import Arch
from gpuyard.site.gpus import Cards
from gpuyard.site.hosts import HostSsh, NodeState, Ssh
from gpuyard.site.labels import Labels
from gpuyard.site.platforms import CloudDirector, OpenStack, Vsphere
from gpuyard.site.rke2 import Rke2Override
from gpuyard.site.systems import System

PLATFORMS = ("libvirt", "vsphere", "openstack", "vcd", "custom")
_MOST_ADDRESSES = 4096

PlatformName = Annotated[
    Text, matching(r"[^\x00-\x20\x7f]([^\x00-\x1f\x7f]*[^\x00-\x20\x7f])?", "not a name", "Write it on one line")
]
PublicKey = Annotated[
    Text,
    matching(
        r"(ssh|ecdsa|sk)-[-\w.@]+ [A-Za-z0-9+/]+=*( [^\x00-\x1f]*)?\n?",
        "not a public SSH key",
        "Paste the line in a .pub file",
    ),
    AfterValidator(lambda text: " ".join(text.split()[:2])),
]


class Libvirt(Model):
    hypervisors: dict[Name, HostSsh] = Field(
        min_length=1, description="Each one's `address`, and what differs from the site's `ssh`. A group is spread out."
    )
    pool: PlatformName = Field("default", description="The storage pool that has the images, and gets the disks.")
    bridge: StrictBool = Field(False, description="`network.name` is a bridge, and not one of libvirt's networks.")
    firmware: Literal["bios", "efi"] = Field("bios", description="How amd64 machines boot; arm64 always has EFI.")
    emulation: StrictBool = Field(False, description="Emulates the processor where there is no KVM. It is slow.")


class CustomPlatform(Model):
    platform: Annotated[Text, matching(r"([A-Za-z_]\w*\.)+[A-Za-z_]\w*", "not a class", "Write it as MODULE.CLASS")] = (
        Field(description="Your subclass of `gpuyard.Platform`, as MODULE.CLASS.")
    )
    settings: Passthrough = Field({}, description="Given to it as they are.")


class MachineNetwork(Model):
    name: PlatformName = Field(description="The platform's name for the network.")
    cidr: Network = Field(description="Its addresses.")
    gateway: IpAddress = Field(description="Its router. RKE2 needs a default route, even offline.")
    dns: tuple[IpAddress, ...] = Field((), description="Name servers.")
    search: tuple[Annotated[Text, matching(DNS_NAME, "not a domain", "Write one such as example.com")], ...] = Field(
        (), description="Domains in which short names are looked up."
    )

    @property
    def prefix_length(self) -> int:
        return int(self.cidr.partition("/")[2])


class MachineProvider(Model):
    libvirt: Libvirt | None = Field(None, description="Platform: hypervisors that are reached by SSH.")
    vsphere: Vsphere | None = Field(None, description="Platform: a vCenter.")
    openstack: OpenStack | None = Field(None, description="Platform: an OpenStack cloud.")
    vcd: CloudDirector | None = Field(None, description="Platform: VMware Cloud Director.")
    custom: CustomPlatform | None = Field(None, description="Platform: one of your own.")
    network: MachineNetwork = Field(description="The network that its machines are on.")
    authorized_keys: tuple[PublicKey, ...] = Field(
        (), description="Who may log in to new machines. The public half of `ssh.keyFile` is added."
    )

    @model_validator(mode="after")
    def _one_platform(self) -> Self:
        if len(given := [key for key in PLATFORMS if getattr(self, key)]) != 1:
            reason = f"a provider has one platform, and this has {' and '.join(given) or 'none'}"
            raise Invalid(reason, f"Give exactly one of {', '.join(PLATFORMS)}")
        return self

    @property
    def platform(self) -> str:
        return next(key for key in PLATFORMS if getattr(self, key))

    @property
    def home(self) -> str:
        """Where a machine's ID means something."""
        reached = self.vsphere or self.openstack or self.vcd
        return f"{self.platform} {reached.home}" if reached else self.platform


def _whole_mebibytes(quantity: str) -> str:
    if gibibytes(quantity) < 0.25 or not quantity.endswith("i"):
        raise Invalid("not a size for a machine", "Give it with a binary unit, as in 32Gi")
    return quantity


Bytes = Annotated[Quantity, AfterValidator(_whole_mebibytes)]


class Size(Model):
    cpu: Whole = Field(ge=1, description="Virtual CPUs.")
    memory: Bytes = Field(description="Memory, as in 32Gi.")
    disk: Bytes = Field(description="The one disk, which is at least as large as the image's.")

    @property
    def memory_mib(self) -> int:
        return round(gibibytes(self.memory) * 1024)

    @property
    def disk_gib(self) -> int:
        return int(-(-gibibytes(self.disk) // 1))

    def __str__(self) -> str:
        return f"{self.cpu} CPUs, {self.memory_mib / 1024:g}Gi of memory and {self.disk_gib}Gi of disk"


def _size_or_flavour(value: object) -> Size | str:
    return Size.model_validate(value) if isinstance(value, dict | Size) else _FLAVOUR.validate_python(value)


_FLAVOUR = TypeAdapter[str](PlatformName, config=ConfigDict(defer_build=True))
SizeOrFlavour = Annotated[Size | str, read_with(_size_or_flavour)]


def _ends(text: str) -> tuple[IPv4Address | IPv6Address, int]:
    """The first address of a range, and how many it has."""
    first, dash, last = (part.strip() for part in text.replace("\u2013", "-").partition("-"))
    try:
        start, end = ip_address(first), ip_address(last if dash else first)
    except ValueError:
        raise Invalid("not a range of addresses", "Write both ends in full, as in 192.0.2.40-192.0.2.49") from None
    if start.version != end.version or not 0 < (count := int(end) - int(start) + 1) <= _MOST_ADDRESSES:
        raise Invalid(f"a range runs upwards, over at most {_MOST_ADDRESSES} addresses", "Put the lower end first")
    return start, count


def _range(text: str) -> str:
    start, count = _ends(text)
    return f"{start}-{start + count - 1}" if count > 1 else str(start)


Range = Annotated[Text, AfterValidator(_range)]
Ranges = Annotated[
    tuple[Range, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given, str | tuple[str, ...]),
]


class MachineOverride(Model):
    state: NodeState = Field(
        "present", description="`absent` drains it and deletes its VM; `lost` removes a dead node, and keeps its VM."
    )
    hold: StrictBool = Field(False, description="Leaves the node and its VM untouched, whatever else changes.")
    revision: Whole = Field(0, ge=0, description="Raise it to repair drift, with a drain and a restart if need be.")
    labels: Labels = Field({}, description="Set on the Node.")
    rke2: Rke2Override = Field(default_factory=Rke2Override, description="RKE2 settings for this machine alone.")


class MachineSource(Model):
    provider: Name = Field(description="One of the site's `machineProviders`.")
    replicas: Whole = Field(ge=0, description="How many. Absent and lost machines do not count.")
    image: PlatformName = Field(description="The platform's template or image, which has cloud-init.")
    size: SizeOrFlavour = Field(description="CPUs, memory and disk, or the name of one of the platform's flavours.")
    addresses: Ranges = Field(min_length=1, description="One range or several. Machine N has the Nth address.")
    name_prefix: Name | None = Field(None, description="Machines are PREFIX-N; by default the pool's name, or `cp`.")
    arch: Arch | None = Field(None, description="By default what the GPU model implies, else amd64.")
    os: System | None = Field(None, description="If given, the image must run it.")
    gpus: Cards = Field((), description="The NVIDIA cards that the flavour or template gives each machine.")
    options: Passthrough = Field({}, description="More arguments for the platform's VM resource.")
    ssh: Ssh = Field(default_factory=Ssh, description="Overrides the site's `ssh`, key by key.")
    boot_timeout: Duration = Field("10m", description="How long a new machine may take to boot.")
    nodes: dict[ObjectName, MachineOverride] = Field({}, description="Single machines, by name.")

    @property
    def all_addresses(self) -> list[str]:
        return [str(start + offset) for start, count in map(_ends, self.addresses) for offset in range(count)]


class Blueprint(Model):
    """What a VM is made from. It never changes afterwards: a new blueprint is a new machine."""

    provider: str
    image: str
    size: SizeOrFlavour
    arch: Arch
    network: MachineNetwork
    options: Passthrough = {}

    def differences(self, other: "Blueprint") -> list[str]:
        return [key for key in Blueprint.model_fields if _compared(self, key) != _compared(other, key)]


def _compared(blueprint: Blueprint, key: str) -> object:
    """1Gi is 1024Mi."""
    return str(blueprint.size) if key == "size" else getattr(blueprint, key)


class Machine(Blueprint):
    """One VM. This is stored in the stack's state: a new field needs a default."""

    cluster: str
    name: str
    # None for a server.
    pool: str | None = None
    address: str
    user: str
    home: str
    hypervisor: str | None = None
    # How many machines have had this name before.
    generation: int = 0

    @property
    def vm_name(self) -> str:
        """Several sites may share a platform."""
        return f"{self.cluster}-{self.name}"

    def mac_address(self, prefix: str) -> str:
        """Three bytes of a vendor, and the end of its address. VMware allows static ones only the low 22 bits."""
        return ":".join([prefix, *(f"{byte:02x}" for byte in (int(ip_address(self.address)) % 2**22).to_bytes(3))])
