"""Prints what cloud-init's own parsers make of a VM's guestinfo or guest properties, which come on stdin."""

import json
import sys
from xml.sax.saxutils import quoteattr

from cloudinit.sources import DataSourceOVF, DataSourceVMware

OVF = "http://schemas.dmtf.org/ovf/environment/1"


def from_guestinfo(given):
    def value(key):
        return DataSourceVMware.decode(key, given[f"guestinfo.{key}.encoding"], given[f"guestinfo.{key}"])

    meta_data = DataSourceVMware.process_metadata(DataSourceVMware.load_json_or_yaml(value("metadata")))
    return meta_data, value("userdata"), meta_data["network"]["config"]


def from_guest_properties(given):
    properties = "".join(f"<Property oe:key={quoteattr(k)} oe:value={quoteattr(v)}/>" for k, v in given.items())
    document = (
        f'<Environment xmlns="{OVF}" xmlns:oe="{OVF}"><PropertySection>{properties}</PropertySection></Environment>'
    )
    meta_data, user_data, _ = DataSourceOVF.read_ovf_environment(document, read_network=True)
    return meta_data, user_data.decode(), meta_data["network-config"]


if __name__ == "__main__":
    print(json.dumps({"vsphere": from_guestinfo, "vcd": from_guest_properties}[sys.argv[1]](json.load(sys.stdin))))
