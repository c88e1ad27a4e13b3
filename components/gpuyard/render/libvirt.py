"""A machine as a libvirt domain."""

from xml.etree.ElementTree import Element, SubElement, tostring

from gpuyard.site.machines import Libvirt, Machine, Size

MAC_PREFIX = "52:54:00"


def domain_xml(machine: Machine, settings: Libvirt, uuid: str, mark: str, disk: tuple[str, str], seed: str) -> str:
    """`disk` is a path and a format. Paths, because AppArmor's helper cannot follow a volume's name."""
    assert isinstance(machine.size, Size)  # the checks require it
    arm = machine.arch == "arm64"
    domain = Element("domain", type="qemu" if settings.emulation else "kvm")
    for tag, text in {"name": machine.vm_name, "uuid": uuid, "description": mark, "vcpu": machine.size.cpu}.items():
        SubElement(domain, tag).text = str(text)
    SubElement(domain, "memory", unit="MiB").text = str(machine.size.memory_mib)
    system = SubElement(domain, "os", {"firmware": "efi"} if arm or settings.firmware == "efi" else {})
    SubElement(system, "type", arch="aarch64" if arm else "x86_64", machine="virt" if arm else "q35").text = "hvm"
    features = SubElement(domain, "features")
    features.extend(map(Element, ("acpi",) if arm else ("acpi", "apic")))
    SubElement(domain, "cpu", mode="maximum" if settings.emulation else "host-passthrough")

    devices = SubElement(domain, "devices")
    # The seed is a disk, since cloud kernels have no driver for q35's CD drive.
    for target, (path, form) in {"vda": disk, "vdb": (seed, "raw")}.items():
        drive = SubElement(devices, "disk", type="file", device="disk")
        SubElement(drive, "driver", name="qemu", type=form)
        SubElement(drive, "source", file=path)
        SubElement(drive, "target", dev=target, bus="virtio")
        drive.append(Element("readonly") if path == seed else Element("boot", order="1"))
    kind = "bridge" if settings.bridge else "network"
    interface = SubElement(devices, "interface", type=kind)
    SubElement(interface, "source", {kind: machine.network.name})
    SubElement(interface, "mac", address=machine.mac_address(MAC_PREFIX))
    SubElement(interface, "model", type="virtio")
    SubElement(SubElement(devices, "serial", type="pty"), "log", file=console_log(machine))
    SubElement(SubElement(devices, "rng", model="virtio"), "backend", model="random").text = "/dev/urandom"
    if not arm:  # the boot loader of Debian's images starts over for ever without one
        SubElement(SubElement(devices, "video"), "model", type="vga")
    return tostring(domain, encoding="unicode")


def console_log(machine: Machine) -> str:
    return f"/var/log/libvirt/qemu/{machine.vm_name}-console.log"
