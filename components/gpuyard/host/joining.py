"""The cloud-init with which a machine that gpuyard never logs in to makes itself an agent."""

import base64
import gzip
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from gpuyard.host.proxy import route_of
from gpuyard.host.ssh import SCRIPTS
from gpuyard.render.cloud_init import cloud_config
from gpuyard.render.downloads import SELINUX_KEY, SELINUX_REPOSITORY, release_files
from gpuyard.render.hardening import RIVAL_UNITS, SYSCTL_FILE
from gpuyard.render.karpenter_nodes import LaunchedNode
from gpuyard.render.merging import with_secrets
from gpuyard.render.node_files import MARK, REGISTRATION_FILE, node_files
from gpuyard.render.private_network import CA_FILE

_HOME = "/var/lib/gpuyard/join"
_SCRIPT, _VALUES = f"{_HOME}/join.sh", f"{_HOME}/values"
# The same scripts that set up the site's own hosts.
_STEPS = "trust download verify install cis selinux_policy selinux_labels network_manager switch_off firewall start"
# EC2 takes 16 KiB of user data, so longer files are compressed.
_LONGEST_PLAIN = 1024


def joining_cloud_config(node: LaunchedNode, more: Mapping[str, Any], secrets: Mapping[str, str]) -> str:
    """`more` is the user's own cloud-config."""
    values = "".join(f"{name.upper()}={shlex.quote(value)}\n" for name, value in _values(node, secrets).items())
    files = node_files(node.agent, secrets.__getitem__) | {_VALUES: values, _SCRIPT: _script()}
    given = with_secrets(dict(more), secrets.__getitem__)
    ours: dict[str, list[Any]] = {
        "write_files": [_file(path, text) for path, text in sorted(files.items())],
        "runcmd": [["bash", _SCRIPT, _VALUES]],
    }
    return cloud_config(given | {key: [*given.get(key, ()), *entries] for key, entries in ours.items()})


def _values(node: LaunchedNode, secrets: Mapping[str, str]) -> dict[str, str]:
    agent, hardening = node.agent, node.agent.hardening
    tarball, checksums = release_files("ARCH")
    return {
        "provider_id": node.provider_id or "",
        "provider_id_file": str(PurePosixPath(REGISTRATION_FILE).with_name("60-gpuyard-provider-id.yaml")),
        "version": agent.version,
        "source": f"{node.rke2_url}/{quote(agent.version)}" if node.rke2_url else "",
        "tarball": tarball,
        "checksums": checksums,
        "staging": f"{_HOME}/staging",
        # Karpenter waits 15 minutes for a node.
        "seconds_allowed": "600",
        "data_dir": agent.data_dir,
        "role": agent.role,
        "unit": agent.unit,
        "mark": MARK,
        "ca_file": CA_FILE if agent.network.authorities else "",
        "sysctl_file": SYSCTL_FILE if hardening.cis else "",
        "selinux": hardening.selinux or "",
        "repository": "" if hardening.offline else SELINUX_REPOSITORY,
        "key": SELINUX_KEY,
        "firewall": hardening.firewall or "",
        "rivals": " ".join(RIVAL_UNITS.get(hardening.firewall or "", ())),
        **{name: str(value) for name, value in route_of(agent, secrets).items()},
    }


def _script() -> str:
    """Each step is a subshell, since it may exit, set a trap or change its folder."""

    def text(name: str) -> str:
        return (SCRIPTS / f"{name}.sh").read_text()

    return "\n".join([text("prelude"), *(f"run_{name}() (\n{text(name)})" for name in _STEPS.split()), text("join")])


def _file(path: str, text: str) -> dict[str, str]:
    """Proxmox's Karpenter runs user data as a template, so it must see no {{ of ours."""
    entry = {"path": path, "permissions": "0600"}
    if text.isascii() and "{{" not in text and len(text) <= _LONGEST_PLAIN:
        return entry | {"content": text}
    return entry | {"encoding": "gz+b64", "content": base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()}
