"""Mocks of three platforms, which refuse what the SDKs' types and the Terraform providers behind them refuse."""

import importlib
import re
from collections.abc import Mapping, Sequence
from ipaddress import ip_address, ip_network
from typing import get_args, get_origin

from pulumi import _types

from support.mocked_stack import MockedStack, Refusal
from support.sites import REMOVE, edited, stack

SECRETS = {"login": "pass-word-of-the-platform", "licence": "key-of-a-licence"}
LOGIN = {"secret": "login"}
PROVIDER = "machineProviders.vcenter"
SETTINGS = {
    "vsphere": stack("vsphere")["machineProviders"]["vcenter"]["vsphere"] | {"password": LOGIN},
    "openstack": {"authUrl": "https://keystone.example.com:5000", "project": "gpus", "user": "ops", "password": LOGIN},
    "vcd": {"url": "https://vcd.example.com", "org": "acme", "vdc": "ams", "catalog": "linux", "apiToken": LOGIN},
}


def site_on(platform, edits=None):
    """The shipped vSphere stack, moved to that platform. In `edits`, `~` stands for its settings."""
    moved = stack("vsphere", {f"{PROVIDER}.vsphere": REMOVE, "controlPlane.machines.options": REMOVE})
    # The add-ons would only take time.
    moved = edited(moved, {f"{PROVIDER}.{platform}": SETTINGS[platform], "monitoring": REMOVE})
    return edited(moved, {key.replace("~", f"{PROVIDER}.{platform}"): value for key, value in (edits or {}).items()})


def stack_on(platform):
    return MockedStack({"vsphere": Vcenter, "openstack": Cloud, "vcd": Director}[platform](), dict(SECRETS))


def require(condition, complaint):
    if not condition:
        raise Refusal(complaint)


def check_types(value, kind, place):
    """By Pulumi's own reading of the SDK, and not that of `options`."""
    kind = _types.unwrap_type(kind)
    if _types.is_input_type(kind):
        require(isinstance(value, dict), f"{place} is no object")
        fields, names = _types.input_type_types(kind), _types.input_type_py_to_pulumi_names(kind)
        optional = kind.__init__.__kwdefaults__ or {}
        for key in (key for python, key in names.items() if python not in optional):
            require(key in value, f"{place}.{key} is required")
        for key, item in value.items():
            require(key in fields, f"{place}.{key} is unknown")
            check_types(item, fields[key], f"{place}.{key}")
    elif get_origin(kind) in (Sequence, Mapping):
        require(isinstance(value, list if get_origin(kind) is Sequence else dict), f"{place} is no {kind}")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            check_types(item, get_args(kind)[-1], f"{place}[{key}]")
    else:
        whole = kind is int and type(value) is float and value.is_integer()
        require(whole or type(value) is kind, f"{place} is no {kind.__name__}")


class MockedPlatform:
    package: str

    def __init__(self):
        self.untrusted = False

    def owns(self, token):
        return token.startswith(f"{self.package}:") or token == f"pulumi:providers:{self.package}"

    def admit(self, resource, is_new):
        inputs, (_, path, name) = resource.inputs, resource.type.split(":")
        sdk = importlib.import_module(f"pulumi_{self.package}")
        if path == "providers":
            self.login = inputs = {key: {"true": True, "false": False}.get(text, text) for key, text in inputs.items()}
            module, name = sdk, "Provider"
        else:
            require(f"pulumi:providers:{self.package}" in resource.request.provider, "it has the default provider")
            module = getattr(sdk, path.partition("/")[0], sdk)
        check_types(inputs, getattr(module, f"{name}Args"), resource.name)
        if is_new or name == "Provider":
            getattr(self, f"new_{name}")(inputs)

    def call(self, token, arguments):
        require(not self.untrusted, "tls: failed to verify certificate: x509: certificate signed by unknown authority")
        return getattr(self, token.rpartition(":")[2])(**arguments)


def _named(name, among, what):
    require(name in among, f"{what} '{name}' not found")
    return {"id": f"{what}:{name}"}


class Vcenter(MockedPlatform):
    package = "vsphere"

    def __init__(self):
        super().__init__()
        disk = {"size": 10, "thinProvisioned": True, "eagerlyScrub": False}
        plain = {"guestId": "ubuntu64Guest", "firmware": "efi", "efiSecureBootEnabled": True, "scsiType": "pvscsi"}
        plain |= {"disks": [disk], "vappTransports": []}
        self.templates = {
            "ubuntu-24.04": plain,
            "rocky-9": plain | {"guestId": "rockylinux_64Guest", "firmware": "bios", "efiSecureBootEnabled": False},
            "from-an-ova": plain | {"vappTransports": ["iso"]},
            "two-disks": plain | {"disks": [disk, disk]},
        }

    def getDatacenter(self, name):
        return _named(name, ["ams"], "datacenter")

    def getComputeCluster(self, name, datacenterId):
        return _named(name, ["main"], "cluster") | {"resourcePoolId": "pool:root"}

    def getResourcePool(self, name, datacenterId):
        return _named(name, ["main/Resources/k8s"], "pool")

    def getDatastore(self, name, datacenterId):
        return _named(name, ["ssd"], "datastore")

    def getDatastoreCluster(self, name, datacenterId):
        return _named(name, ["fast"], "pod")

    def getNetwork(self, name, datacenterId):
        return _named(name, ["k8s"], "network")

    def getVirtualMachine(self, name, datacenterId, **scan_counts):
        return _named(name, self.templates, "vm") | self.templates[name]

    def new_Provider(self, given):
        require(all(given.get(key) for key in ("user", "password", "vsphereServer")), "no login")

    def new_VirtualMachine(self, vm):
        require(1 <= len(vm["name"]) <= 80, "expected length of name to be in the range (1 - 80)")
        require(vm.get("networkInterfaces"), "network_interface parameter is required")
        require(
            ("datastoreId" in vm) != ("datastoreClusterId" in vm), "datastore_id conflicts with datastore_cluster_id"
        )
        require("datacenterId" not in vm, "data center id is to be set only when deploying from ovf")
        require(vm["resourcePoolId"].startswith("pool:"), "could not find resource pool")
        require(vm.get("hostSystemId") or not vm.get("pciDeviceIds"), "host_system_id must be set")
        template = self.templates[vm["clone"]["templateUuid"].removeprefix("vm:")]
        require(vm.get("guestId") == template["guestId"], "invalid guest ID for clone")
        # The provider takes this without a word, and the clone does not boot.
        require(vm.get("firmware", "bios") == template["firmware"], "no operating system was found")
        require(len(vm["disks"]) >= len(template["disks"]), "not enough disks in configuration")
        require(vm["disks"][0]["size"] >= template["disks"][0]["size"], "disk must be at least the same size of source")
        require(len({disk.get("unitNumber", 0) for disk in vm["disks"]}) == len(vm["disks"]), "duplicate unit_number")
        has_drive = any(each.get("clientDevice") for each in vm.get("cdroms", ()))
        require(has_drive or template["vappTransports"] != ["iso"], "requires a client CDROM device")
        first = vm["networkInterfaces"][0]
        require(first.get("useStaticMac"), "mac_address can only be set with use_static_mac")
        require(re.fullmatch(r"00:50:56:[0-3][0-9a-f](:[0-9a-f]{2}){2}", first["macAddress"]), "a reserved MAC address")

    def new_ComputeClusterVmAntiAffinityRule(self, rule):
        require(len(set(rule["virtualMachineIds"])) > 1 and rule["computeClusterId"] == "cluster:main", "invalid rule")


class Cloud(MockedPlatform):
    package = "openstack"
    PROJECT_ID = "0123456789abcdef0123456789abcdef"

    def __init__(self):
        super().__init__()
        self.project, self.images, self._rules, self._taken = "gpus", ["ubuntu-24.04", "rocky-9"], set(), set()
        self.subnet = {"id": "subnet", "cidr": "192.0.2.0/24", "gatewayIp": "192.0.2.1"}
        self.subnet["dnsNameservers"] = ["198.51.100.53"]
        sizes = {"cp": (4, 16, 80), "large": (8, 32, 200), "small": (4, 8, 60), "bare": (2, 4, 0), "twin": (2, 4, 0)}
        self.flavours = [
            {"id": f"flavor:{name}", "name": name, "vcpus": cpus, "ram": memory * 1024, "disk": disk}
            for name, (cpus, memory, disk) in sizes.items()
        ]

    def getAuthScope(self, name):
        return {"projectName": self.project, "projectId": self.PROJECT_ID}

    def getNetwork(self, name):
        return _named(name, ["k8s"], "network")

    def getSubnet(self, networkId, cidr):
        require(cidr == self.subnet["cidr"], "Your query returned no openstack_networking_subnet_v2.")
        return self.subnet

    def getSecGroup(self, name):
        return _named(name, ["backup"], "group")

    def getImage(self, name):
        return _named(name, self.images, "image")

    def getFlavor(self, **wanted):
        found = [each for each in self.flavours if wanted.items() <= each.items()]
        require(len(found) == 1, f"Your query returned {'more than one result' if found else 'no results'}.")
        return found[0]

    def new_Provider(self, given):
        require(given["authUrl"] and not given.get("cloud"), "it would read clouds.yaml")
        scope = given.keys() & {"tenantId", "tenantName"}
        if "applicationCredentialId" in given:
            require(given.get("applicationCredentialSecret") and not scope, "it cannot request a scope")
        else:
            require(given.get("password") and given.get("userDomainName") and len(scope) == 1, "no login")
            require(("projectDomainName" in given) == ("tenantName" in given), "only a project's name takes a domain")

    def new_SecGroup(self, group):
        require(group["name"] != "default", "Default security group already exists")

    def new_SecGroupRule(self, rule):
        require(rule["direction"] in ("ingress", "egress") and rule["ethertype"] in ("IPv4", "IPv6"), "bad rule")
        require(rule["protocol"] in ("tcp", "udp", "icmp" if rule["ethertype"] == "IPv4" else "ipv6-icmp"), "protocol")
        require(not ("remoteGroupId" in rule and "remoteIpPrefix" in rule), "remote_group_id conflicts with a prefix")
        require(("portRangeMin" in rule) == ("portRangeMax" in rule), "both ends of a port range must be specified")
        require(1 <= rule.get("portRangeMin", 1) <= rule.get("portRangeMax", 1) <= 65535, "invalid port range")
        if prefix := rule.get("remoteIpPrefix"):
            require(f"IPv{ip_network(prefix).version}" == rule["ethertype"], "Conflicting value ethertype for CIDR")
        same = frozenset(item for item in rule.items() if item[0] != "description")
        require(same not in self._rules, "Security group rule already exists")
        self._rules.add(same)

    def new_ServerGroup(self, group):
        require(group["policies"] in ("anti-affinity", "soft-anti-affinity"), "invalid policy")

    def new_Port(self, port):
        require(port["networkId"] == "network:k8s", "Network could not be found")
        require(not (port.get("noSecurityGroups") and port.get("securityGroupIds")), "Cannot have both")
        [fixed] = port["fixedIps"]
        require(ip_address(fixed["ipAddress"]) in ip_network(self.subnet["cidr"]), "not a valid IP for the subnet")
        require(fixed["ipAddress"] not in self._taken, "IP address already allocated")
        self._taken.add(fixed["ipAddress"])

    def new_Instance(self, vm):
        require(not {"availabilityZone", "availabilityZoneHints"} <= vm.keys(), "availability_zone conflicts")
        require(len(vm["userData"]) * 4 / 3 < 65535, "user_data is too long")
        require(all(len(text) <= 255 for pair in vm["metadata"].items() for text in pair), "metadata is too long")
        [flavour] = (
            each for each in self.flavours if vm.get("flavorId") == each["id"] or vm.get("flavorName") == each["name"]
        )
        devices = vm.get("blockDevices", [])
        roots = [each for each in devices if each.get("bootIndex", 0) == 0]
        require(len(roots) == 1 or not devices, "Block Device Mapping is Invalid: Boot sequence")
        for device in devices:
            require(device["sourceType"] == "blank" or device.get("uuid"), "You must specify a uuid")
            require(device["destinationType"] == "local" or device.get("volumeSize"), "You must specify a volume_size")
        if not roots or roots[0]["destinationType"] == "local":
            require(vm.get("imageId"), "Neither a boot device, image ID, or image name were able to be determined")
            require(flavour["disk"], "Only volume-backed servers are allowed for flavors with zero disk")


class Director(MockedPlatform):
    package = "vcd"

    def __init__(self):
        super().__init__()
        self.templates = ["ubuntu-24.04", "rocky-9"]

    def getCatalog(self, name, org):
        return _named(f"{org}/{name}", ["acme/linux", "provider/public"], "catalog")

    def getCatalogVappTemplate(self, name, catalogId):
        return _named(name, self.templates, "template")

    def getVmSizingPolicy(self, name):
        return _named(name, ["gold"], "policy")

    def new_Provider(self, given):
        require(given["url"].endswith("/api"), "no API there")
        by_token = given["authType"] == "api_token"
        require(by_token == ("apiToken" in given), "to use a token, the appropriate 'auth_type' must be set")
        require(by_token or (given.get("user") and given.get("password")), "no login")

    def new_Vm(self, vm):
        require(vm["vappTemplateId"] and not vm.keys() & {"templateName", "catalogName"}, "vapp_template_id conflicts")
        require(vm.get("memory", 0) % 4 == 0, "memory must be a multiple of 4")
        require(vm.get("cpus", 1) % vm.get("cpuCores", 1) == 0, "the CPUs are no multiple of the cores per socket")
        for nic in vm["networks"]:
            require(nic["type"] in ("org", "none"), "a standalone VM has no vApp network")
            require(nic["ipAllocationMode"] in ("POOL", "DHCP", "MANUAL", "NONE"), "invalid ip_allocation_mode")
            require(nic["ipAllocationMode"] != "MANUAL" or ip_address(nic["ip"]).version == 4, "invalid IPv4 address")
        for disk in vm.get("overrideTemplateDisks", ()):
            found = (disk["busType"], disk["busNumber"], disk["unitNumber"]) == ("paravirtual", 0, 0)
            require(found, "disk with that bus type, bus number and unit number not found")

    def new_VmAffinityRule(self, rule):
        require(rule["polarity"] in ("Affinity", "Anti-Affinity") and len(set(rule["vmIds"])) >= 2, "invalid rule")
