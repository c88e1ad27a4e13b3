"""Decide: a pure function from a host's facts and its wanted state to the steps between them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuyard.host.checks import Fault
from gpuyard.host.facts import Facts
from gpuyard.render.node_files import REGISTRATION_FILE, chart_values_file
from gpuyard.render.nodes import WantedNode


@dataclass(frozen=True)
class Steps:
    install: bool = False
    write: Mapping[str, str] = field(default_factory=dict)
    start: bool = False
    # How a live node differs from the site in ways that only a restart would mend. Then nothing is done.
    drift: tuple[Fault, ...] = ()


def decide(node: WantedNode, facts: Facts, files: Mapping[str, str]) -> Steps:
    if chart_values_file(node) in facts.files:
        # RKE2 withdraws what a manifest no longer holds, but not what a deleted manifest held.
        files = {chart_values_file(node): "", **files}
    stale = {path: text for path, text in files.items() if facts.files.get(path) != _digest(text)}
    install = facts.rke2_version != node.version
    running = facts.units.get(node.unit) == "active"
    if not (facts.claim and facts.claim.joined):
        return Steps(install, stale, start=install or bool(stale) or not running)

    drift = []
    if install:
        reason = f"it has RKE2 {facts.rke2_version or 'no longer'}, and the site says {node.version}"
        drift.append(Fault("version-drift", reason, "Put the site's version back on the host"))
    if edited := sorted(stale.keys() - {REGISTRATION_FILE}):
        reason = (
            f"{', '.join(edited)} differs from what the site and its secrets give, and a live node is not restarted"
        )
        drift.append(
            Fault(
                "config-drift",
                reason,
                "Undo the edit to the file or the secret. If the stack's state was lost, "
                "give rke2.token and rke2.agentToken the values in a server's config.yaml",
            )
        )
    if not running:
        reason = f"{node.unit} is {facts.units.get(node.unit)}"
        drift.append(Fault("service-down", reason, f"Start it, or read `journalctl -u {node.unit}`"))
    return Steps(drift=tuple(drift)) if drift else Steps(write=stale)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
