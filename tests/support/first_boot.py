"""What a VM's inputs give cloud-init, on each platform."""

import json
from base64 import b64decode

KINDS = {"vsphere": "VirtualMachine", "openstack": "Instance", "vcd": "Vm"}
CARRIERS = {"vsphere": "extraConfig", "openstack": "userData", "vcd": "guestProperties"}


def user_data_of(platform, vm):
    carrier = vm.inputs[CARRIERS[platform]]
    key = {"vsphere": "guestinfo.userdata", "vcd": "user-data"}.get(platform)
    return b64decode(carrier[key]).decode() if key else carrier


def network_config_of(platform, vm):
    key = {"vsphere": "guestinfo.metadata", "vcd": "network-config"}[platform]
    return json.loads(b64decode(vm.inputs[CARRIERS[platform]][key]))["network"]
