"""Observe: one round trip gives a host's typed facts."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuyard.host.claim import CLAIM_FILE, Claim
from gpuyard.host.ports import supervisor_urls, tcp_targets
from gpuyard.host.shell import Shell
from gpuyard.render.hardening import CIS_SYSCTLS, RIVAL_UNITS
from gpuyard.render.node_files import MARK, environment_file, policy_paths
from gpuyard.render.nodes import WantedNode

TOOLS = ("curl", "find", "gzip", "ip", "iptables", "sha256sum", "ss", "tar", "timeout")
# Not with RKE2's files: a driver and kernel arguments stay when the node leaves.
SETUP_FILE = "/var/lib/gpuyard/prepared"
UNITS = ("rke2-server", "rke2-agent", "NetworkManager", *RIVAL_UNITS["disable"])


@dataclass(frozen=True)
class Facts:
    sudo_error: str | None = None
    clock_skew: float = 0
    system: str = ""
    machine: str = ""
    kernel: str = ""
    # The parts of its setup that have been begun or done.
    prepared: Mapping[str, str] = field(default_factory=dict)
    systemd: bool = False
    missing_tools: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    enabled_units: tuple[str, ...] = ()
    ufw: bool = False
    cni_unmanaged: bool = False
    # Empty where it is off.
    selinux: str = ""
    selinux_policy: bool = False
    sysctls: Mapping[str, str] = field(default_factory=dict)
    etcd_account: bool = False
    trust_store: bool = False
    # The digest of our CAs in it.
    trusted: str = ""
    # Someone else's, in the place of files that a site may give.
    foreign_files: tuple[str, ...] = ()
    # The names that RKE2's environment file sets.
    variables: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    default_route: bool = False
    listeners: Mapping[int, str] = field(default_factory=dict)
    gpus: tuple[str, ...] = ()
    driver_loaded: bool = False
    rke2_version: str | None = None
    rke2_rpm: bool = False
    rke2_data: bool = False
    etcd_data: bool = False
    claim: Claim | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    # The digest of config.yaml without its `server`.
    settings: str = ""
    open_ports: frozenset[tuple[str, int]] = frozenset()
    supervisors: frozenset[str] = frozenset()

    @property
    def firewalld(self) -> bool:
        return self.units.get("firewalld") == "active"

    @property
    def network_manager_meddles(self) -> bool:
        return self.units.get("NetworkManager") == "active" and not self.cni_unmanaged


def observe(shell: Shell, node: WantedNode, servers: Mapping[str, str]) -> Facts:
    asked = time.time()
    output = shell.run_together(["probe.sh"], probe_values(node, servers), 120)
    return parse_facts(output, asked, time.time(), shell.sudo_error)


def probe_values(node: WantedNode, servers: Mapping[str, str]) -> dict[str, str]:
    return {
        "tools": " ".join(TOOLS),
        "units": " ".join(UNITS),
        "data_dir": node.data_dir,
        "claim_file": CLAIM_FILE,
        "setup_file": SETUP_FILE,
        "sysctls": " ".join(CIS_SYSCTLS),
        "policy_files": " ".join(policy_paths(node.role)),
        "environment_file": environment_file(node.role),
        "mark": MARK,
        "tcp_targets": "\n".join(f"{address} {port}" for address, port in tcp_targets(node, servers)),
        "supervisor_urls": "\n".join(supervisor_urls(node)),
    }


def by_key(output: str) -> dict[str, list[str]]:
    said: dict[str, list[str]] = defaultdict(list)
    for line in output.splitlines():
        key, _, value = line.partition("=")
        said[key].append(value)
    return said


def parse_facts(output: str, asked: float, answered: float, sudo_error: str | None = None) -> Facts:
    said = by_key(output)

    def pairs(key: str) -> list[tuple[str, str]]:
        return [value.partition(" ")[::2] for value in said[key]]

    # The host read its clock at some moment between the two.
    clock = float(said["clock"][0])
    return Facts(
        sudo_error=sudo_error,
        clock_skew=clock - min(max(clock, int(asked)), answered),
        system="".join(said["system"]),
        machine="".join(said["machine"]),
        kernel="".join(said["kernel"]),
        prepared=dict(pairs("prepared")),
        systemd=bool(said["systemd"]),
        missing_tools=tuple(said["missing_tools"]),
        units=dict(pairs("units")),
        enabled_units=tuple(said["enabled_units"]),
        ufw=bool(said["ufw"]),
        cni_unmanaged=bool(said["cni_unmanaged"]),
        selinux={"1": "enforcing", "0": "permissive"}.get("".join(said["selinux"]), ""),
        selinux_policy=bool(said["selinux_policy"]),
        sysctls=dict(pairs("sysctls")),
        etcd_account=bool(said["etcd_account"]),
        trust_store=bool(said["trust_store"]),
        trusted="".join(said["trusted"]),
        foreign_files=tuple(said["foreign_files"]),
        variables=tuple(said["variables"]),
        addresses=tuple(said["addresses"]),
        default_route=bool(said["default_route"]),
        listeners={int(port): program for port, program in pairs("listeners")},
        gpus=tuple(said["gpus"]),
        driver_loaded=bool(said["driver_loaded"]),
        rke2_version=next(iter(said["rke2_version"]), None),
        rke2_rpm=bool(said["rke2_rpm"]),
        rke2_data=bool(said["rke2_data"]),
        etcd_data=bool(said["etcd_data"]),
        claim=Claim.parse("".join(said["claim"])),
        files={path: digest for digest, path in pairs("files")},
        settings="".join(said["settings"]).partition(" ")[0],
        open_ports=frozenset((address, int(port)) for address, port in pairs("open_ports")),
        supervisors=frozenset(said["supervisors"]),
    )
