"""Decide: a pure function from a host's facts and its wanted state to the steps between them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuyard.host.checks import Fault
from gpuyard.host.facts import Facts
from gpuyard.render.node_files import CONFIG_FILE, chart_values_file
from gpuyard.render.nodes import WantedNode

_REPAIR = "Raise the host's revision to repair it"
_FINISH_JOIN = "It joined after its run had given up. Run once with the site as it was then, or use state: absent"


@dataclass(frozen=True)
class Steps:
    drain: bool = False
    install: bool = False
    write: Mapping[str, str] = field(default_factory=dict)
    start: bool = False
    # How a live node differs from the site in ways that this run may not mend. Then nothing is done.
    drift: tuple[Fault, ...] = ()


def decide(
    node: WantedNode, facts: Facts, files: Mapping[str, str], was_member: bool = False, tokens: str = ""
) -> Steps:
    if chart_values_file(node) in facts.files:
        # RKE2 withdraws what a manifest no longer holds, but not what a deleted manifest held.
        files = {chart_values_file(node): "", **files}
    stale = {path: text for path, text in files.items() if facts.files.get(path) != digest(text)}
    install, claim = facts.rke2_version != node.version, facts.claim
    running = facts.units.get(node.unit) == "active"
    if not (claim and claim.joined):
        differs = install or bool(stale)
        return Steps(drain=differs and running, install=install, write=stale, start=differs or not running)
    if claim.tokens not in ("", tokens):
        reason = "the tokens are not those that the node has, and RKE2 cannot start with others"
        remedy = "Put rke2.token and rke2.agentToken back; a server's config.yaml has both"
        return Steps(drift=(Fault("token-changed", reason, remedy),))

    differs = install or CONFIG_FILE in stale
    if claim.restarting:
        # The files may be the wanted ones while the process is not; and the node may be back in use by now.
        return Steps(drain=True, install=install, write=stale, start=True)
    # Only a member's new revision is in a wave, and so may take the node out of service.
    if was_member and claim.revision != node.revision:
        return Steps(drain=differs, install=install, write=stale, start=differs or not running)

    drift, remedy = [], _REPAIR if was_member else _FINISH_JOIN
    if install:
        reason = f"it has RKE2 {facts.rke2_version or 'no longer'}, and the site says {node.version}"
        drift.append(Fault("version-drift", reason, remedy))
    if CONFIG_FILE in stale:
        drift.append(Fault("config-drift", f"{CONFIG_FILE} differs from what the site and its secrets give", remedy))
    if not running:
        drift.append(Fault("service-down", f"{node.unit} is {facts.units.get(node.unit)}", remedy))
    return Steps(drift=tuple(drift)) if drift else Steps(write=stale)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
