"""Ansible's connection variables, as a host's `ssh`."""

import re
from typing import Any

from gpuyard.cli.importing.draft import Blank, pruned
from gpuyard.cli.importing.reading import as_whole
from gpuyard.cli.importing.variables import Variables, flag, unreadable

_JUMP = re.compile(r"""(?:-J\s*|-o\s*["']?ProxyJump[= ]["']?)([^\s"']+)["']?""", re.IGNORECASE)
_HOP = re.compile(r"(?:(?P<user>[-\w.]+)@)?(?P<address>[-\w.]+|\[[\da-fA-F:]+\])(?::(?P<port>\d+))?")
_OURS = {"ansible_connection": ("ssh", "smart"), "ansible_become_user": ("root",), "ansible_become_method": ("sudo",)}


def login_of(variables: Variables) -> dict[str, Any]:
    """Of two spellings, Ansible prefers the one that names the plugin."""
    for key, ours in _OURS.items():
        if (given := variables.take(key)) and given.value not in ours:
            variables.skip(key, "gpuyard logs in over SSH, and becomes root with sudo")
    if (become := variables.take("ansible_become")) and flag(become.value) is not True:
        variables.skip(become.key, "gpuyard logs in over SSH, and becomes root with sudo")
    password = variables.take("ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
    sudo = variables.take("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password")
    return pruned(
        destination_of(variables)
        | {
            "keyFile": variables.text(variables.take("ansible_ssh_private_key_file", "ansible_private_key_file")),
            "password": variables.secret("sshPassword", password),
            "sudoPassword": variables.secret("sudoPassword", sudo),
            "jumpHosts": _jump_hosts(variables),
        }
    )


def destination_of(variables: Variables) -> dict[str, Any]:
    return pruned(
        {
            "address": variables.text(variables.take("ansible_ssh_host", "ansible_host")) or variables.host,
            "user": variables.text(variables.take("ansible_ssh_user", "ansible_user")),
            "port": as_whole(variables.text(variables.take("ansible_ssh_port", "ansible_port"))),
        }
    )


def _jump_hosts(variables: Variables) -> list[object]:
    hops: list[object] = []
    for key in ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"):
        if (given := variables.take(key)) is None:
            continue
        if reason := unreadable(given.value):
            variables.skip(key, reason)
            continue
        if (jump := _JUMP.search(str(given.value))) and not hops and jump[1] != "none":
            hops = [_hop(text, key) for text in jump[1].split(",")]
        if _JUMP.sub("", str(given.value)).strip():
            variables.skip(key, "of SSH's options only ProxyJump is carried over; put the others in ~/.ssh/config")
    return hops


def _hop(text: str, key: str) -> object:
    if hop := _HOP.fullmatch(text):
        return pruned({"address": hop["address"].strip("[]"), "user": hop["user"], "port": as_whole(hop["port"])})
    return Blank(f"the jump host in {key}, as {{address, user, port}}")
