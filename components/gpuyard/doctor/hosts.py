"""The layers that only SSH shows."""

import base64
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from gpuyard.faults import Fault
from gpuyard.host.checks import access_faults, ownership, preflight, reach_faults
from gpuyard.host.facts import Facts, by_key, parse_facts, probe_values
from gpuyard.host.files import effective_config, read_config_files
from gpuyard.host.gpu_checks import before_a_cut, card_faults, stack_faults
from gpuyard.host.gpu_facts import PATIENCE, GpuFacts, gpu_probe_values, parse_gpu_facts
from gpuyard.host.policy_checks import left_to_the_owner, obstacles, shortfalls, weak_spots
from gpuyard.host.shell import Shell
from gpuyard.render.nodes import WantedNode
from gpuyard.site.rke2 import token_password
from gpuyard.waiting import Failure

# A restart renews them from 120 days before, so this leaves time for an ordinary roll.
_EXPIRING = timedelta(days=60)
_ABOUT_THE_SERVERS = ("port-closed", "endpoint-silent")


@dataclass(frozen=True)
class Seen:
    facts: Facts
    gpus: GpuFacts
    # When each of RKE2's certificates ends, by file.
    certificates: Mapping[str, datetime]
    logs: str = ""
    # What the host itself knows to be secret, to keep it out of a bundle.
    secrets: tuple[str, ...] = field(default=(), repr=False)


def look_at(
    shell: Shell, node: WantedNode, servers: Mapping[str, str], with_logs: bool, patience: int = PATIENCE
) -> Seen:
    others = {name: address for name, address in servers.items() if name != node.name}
    values, asked = probe_values(_as_a_joiner(node), others) | gpu_probe_values(patience), time.time()
    said = shell.run_together(("probe.sh", "probe_gpus.sh", "certificates.sh"), values, 6 * patience + 240)
    seen = Seen(
        parse_facts(said, asked, time.time(), shell.sudo_error), parse_gpu_facts(said), dict(_certificates(said))
    )
    if not with_logs or shell.sudo_error:
        return seen
    secrets: list[str] = []
    with suppress(Failure):  # a config that cannot be read is not in RKE2's log either
        config = effective_config(read_config_files(shell))
        secrets = [token_password(str(its)) for key, its in config.items() if key.endswith(("token", "-key")) and its]
    logs = shell.run("support_logs.sh", unit=node.unit, data_dir=node.data_dir)
    return replace(seen, logs=logs, secrets=tuple(secrets))


def host_faults(node: WantedNode, seen: Seen, running: Mapping[str, str]) -> list[tuple[str, Fault]]:
    """`running` are the servers whose RKE2 is up."""
    facts = seen.facts
    faults = [("ssh", replace(fault, warning=fault.code == "clock-skew")) for fault in access_faults(facts)]
    faults += [("pci", fault) for fault in card_faults(node, facts.gpus)]
    joining = facts.sudo_error is None and not (facts.claim and facts.claim.joined)
    faults += [(layer, before_a_cut(fault) if joining else fault) for layer, fault in stack_faults(node, seen.gpus)]
    if facts.sudo_error is None:
        known = {fault.code for _, fault in faults}
        faults += [("rke2", fault) for fault in _rke2(node, facts, running) if fault.code not in known]
    return faults + [("certificates", fault) for fault in _expiry(seen.certificates)]


def _rke2(node: WantedNode, facts: Facts, running: Mapping[str, str]) -> Iterator[Fault]:
    others = {name: address for name, address in running.items() if name != node.name}
    if not (facts.claim and facts.claim.joined):
        faults = preflight(_as_a_joiner(node), facts, others, was_member=False)
        yield from (fault for fault in faults if others or fault.code not in _ABOUT_THE_SERVERS)
        yield Fault("not-joined", "it has not joined the cluster", "Run `pulumi up`")
        return
    yield from ownership(node, facts, was_member=True)
    if (state := facts.units.get(node.unit)) != "active":
        remedy = f"See `journalctl -u {node.unit}`; raising the host's revision repairs it"
        yield Fault("service-down", f"{node.unit} is {state}", remedy)
    if facts.rke2_version != node.version:
        reason = f"it has RKE2 {facts.rke2_version or 'no longer'}, and the site says {node.version}"
        yield Fault("version-drift", reason, "Run `pulumi up`, or raise the host's revision", warning=True)
    unmet = shortfalls(node, facts, "Run `pulumi up`, or raise the host's revision")
    for fault in (*unmet, *obstacles(node, facts), *left_to_the_owner(node, facts), *weak_spots(node, facts)):
        yield replace(fault, warning=True)
    # A worker gets by with any one server, but etcd's members need each other.
    for fault in reach_faults(_as_a_joiner(node), facts, others) if others else ():
        yield replace(fault, warning=node.role == "agent")


def _as_a_joiner(node: WantedNode) -> WantedNode:
    """Once the cluster runs, its founder needs the same ports as any server."""
    return node.model_copy(update={"founder": False})


def _certificates(said: str) -> Iterator[tuple[str, datetime]]:
    from cryptography import x509  # slow to import

    for line in by_key(said)["certificates"]:
        file, _, text = line.rpartition(" ")
        with suppress(ValueError):
            yield file, x509.load_der_x509_certificate(base64.b64decode(text)).not_valid_after_utc


def _expiry(certificates: Mapping[str, datetime]) -> Iterator[Fault]:
    if not certificates:
        return
    file, now = min(certificates, key=certificates.__getitem__), datetime.now(UTC)
    if (ends := certificates[file]) < now:
        remedy = "Restart RKE2 on it by hand, the servers first: that renews all but a CA"
        yield Fault("certificate-expired", f"{file} expired on {ends:%Y-%m-%d}", remedy)
    elif ends < now + _EXPIRING:
        remedy = "Run `gpuyard rotate SITE certificates`"
        yield Fault("certificate-expiring", f"{file} expires on {ends:%Y-%m-%d}", remedy, warning=True)
