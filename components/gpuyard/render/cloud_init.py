"""What a new machine is told at its first boot."""

from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from typing import Any

from gpuyard.render.json_text import as_json
from gpuyard.site.machines import Machine


def cloud_config(document: Mapping[str, Any]) -> str:
    return f"#cloud-config\n{as_json(document, indent=1)}\n"


def user_data(machine: Machine, authorized_keys: Sequence[str], private_host_key: str, public_host_key: str) -> str:
    user: dict[str, Any] = {"name": machine.user, "ssh_authorized_keys": list(authorized_keys)}
    if machine.user != "root":
        user |= {"sudo": "ALL=(ALL) NOPASSWD:ALL", "shell": "/bin/bash", "lock_passwd": True}
        # useradd fails where the image has a group of that name, as Ubuntu's has `admin`.
        user |= {"no_user_group": True}
    return cloud_config(
        {
            "hostname": machine.name,
            "preserve_hostname": False,
            "prefer_fqdn_over_hostname": False,
            "manage_etc_hosts": "localhost",
            "users": [user],
            "disable_root": machine.user != "root",
            "ssh_pwauth": False,
            "ssh_deletekeys": True,
            "ssh_keys": {"ed25519_private": private_host_key, "ed25519_public": public_host_key},
        }
    )


def meta_data(machine: Machine) -> dict[str, Any]:
    return {"instance-id": f"{machine.vm_name}-{machine.generation}", "local-hostname": machine.name}


def network_config(machine: Machine, mac_address: str) -> dict[str, Any]:
    """It finds the interface by its MAC address: only netplan can match a name by a pattern."""
    network, version = machine.network, ip_address(machine.address).version
    names = {key: list(value) for key, value in {"addresses": network.dns, "search": network.search}.items() if value}
    interface = {
        "match": {"macaddress": mac_address},
        "set-name": "eth0",
        "dhcp4": False,
        "addresses": [f"{machine.address}/{network.prefix_length}"],
        "routes": [{"to": "0.0.0.0/0" if version == 4 else "::/0", "via": network.gateway}],
    }
    return {"version": 2, "ethernets": {"eth0": interface | ({"nameservers": names} if names else {})}}
