"""How a host stands to the site's private network and hardening."""

from collections.abc import Iterator

from gpuyard.faults import Fault
from gpuyard.host.claim import digest
from gpuyard.host.facts import Facts
from gpuyard.render.hardening import CIS_SYSCTLS, FIREWALLD, RIVAL_UNITS
from gpuyard.render.node_files import environment_file
from gpuyard.render.nodes import WantedNode
from gpuyard.render.private_network import PROXY_VARIABLES
from gpuyard.site.systems import PACKAGING, system_named


def obstacles(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    """What gpuyard cannot mend itself."""
    hardening = node.hardening
    if node.network.authorities and not facts.trust_store:
        yield Fault("missing-tools", "it has no trust store for caFiles", "Install ca-certificates")
    if hardening.cis and not facts.sysctls:
        yield Fault("missing-tools", "it lacks sysctl, which hardening.cis needs", "Install procps")
    if node.network.proxy and (others := [name for name in facts.variables if name.upper() not in PROXY_VARIABLES]):
        reason = f"the proxy's settings would replace {environment_file(node.role)}, which sets {', '.join(others)}"
        yield Fault("foreign-config", reason, f"Move those to /etc/sysconfig/{node.unit}, which RKE2 reads too")
    if hardening.selinux == "enforcing" and facts.selinux != "enforcing":
        reason = f"SELinux is {facts.selinux or 'off'}, and the site says enforcing"
        yield Fault("selinux-off", reason, "Have the host enforce it, or use hardening.selinux: auto")
    system = system_named(facts.system)
    if lacks_selinux_policy(node, facts) and system and PACKAGING[system].manager != "dnf":
        reason = f"SELinux is on, and RKE2 has no policy for {system}"
        yield Fault("selinux-policy", reason, "Switch it off on this host")
    if facts.ufw and hardening.firewall in ("manage", "disable"):
        remedy = "Run `ufw disable`; or open the ports yourself, with hardening.firewall: keep"
        yield Fault("other-firewall", "ufw is on, and gpuyard handles only firewalld", remedy)


def left_to_the_owner(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    """What a key of `hardening` would mend."""
    ours = units_to_switch_off(node, facts)
    theirs = [
        unit for unit in _rivals(facts) if unit not in ours and not (unit == FIREWALLD and node.hardening.firewall)
    ]
    if units := " ".join(theirs):
        remedy = f"Run `systemctl disable --now {units}`, or set hardening.firewall: manage"
        yield Fault("conflicting-service", f"{units} would fight with the cluster's network", remedy)
    if facts.selinux == "enforcing" and not facts.selinux_policy and not node.hardening.selinux:
        yield Fault("selinux-policy", "SELinux is enforcing without RKE2's policy", "Set hardening.selinux: auto")
    # A script may be what prepares it.
    if not (node.hardening.cis or node.setup.scripts) and (lacks := _lacks_for_profile(node, facts)):
        yield Fault("cis-unprepared", lacks, "Set hardening.cis: true, which prepares the host")


def shortfalls(node: WantedNode, facts: Facts, remedy: str) -> Iterator[Fault]:
    """What a restart would mend, beside the files."""
    authorities = node.network.authorities
    if facts.trusted != (authorities and digest(authorities)):
        yield Fault("trust-drift", "its trust store does not hold the site's caFiles, and only those", remedy)
    if node.hardening.cis and (lacks := _lacks_for_profile(node, facts)):
        yield Fault("cis-unprepared", lacks, remedy)
    if lacks_selinux_policy(node, facts):
        yield Fault("selinux-policy", "SELinux is on without RKE2's policy", remedy)
    if node.hardening.firewall == "disable" and FIREWALLD in _rivals(facts):
        yield Fault("conflicting-service", "firewalld is on, and the site says disable", remedy)


def weak_spots(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    """Of a live node. No run stops for these."""
    if node.hardening.firewall == "manage" and not facts.firewalld:
        reason = "firewalld does not run, so every port is open"
        yield Fault("no-firewall", reason, "Drain it and start firewalld: the openings are in place", warning=True)
    if facts.network_manager_meddles:
        reason = "NetworkManager may take over the CNI's interfaces"
        remedy = "They are made unmanaged when gpuyard next restarts it; reboot it after that"
        yield Fault("network-manager", reason, remedy, warning=True)


def lacks_selinux_policy(node: WantedNode, facts: Facts) -> bool:
    return bool(node.hardening.selinux and facts.selinux and not facts.selinux_policy)


def units_to_switch_off(node: WantedNode, facts: Facts) -> list[str]:
    return [unit for unit in _rivals(facts) if unit in RIVAL_UNITS.get(node.hardening.firewall or "", ())]


def _rivals(facts: Facts) -> list[str]:
    on = {*facts.enabled_units, *([FIREWALLD] if facts.firewalld else ())}
    return sorted(on.intersection(RIVAL_UNITS["disable"]))


def _lacks_for_profile(node: WantedNode, facts: Facts) -> str:
    profile, wanted = node.config.get("profile"), CIS_SYSCTLS.items()
    lacks = [f"{key}={value}" for key, value in wanted if profile == "cis" and facts.sysctls.get(key, value) != value]
    lacks += ["the user and group etcd"] if profile and node.role == "server" and not facts.etcd_account else []
    return f"RKE2's {profile} profile does not start without {', '.join(lacks)}" if lacks else ""
