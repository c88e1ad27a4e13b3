"""Decide: a pure function from a host's facts and its wanted state to the steps between them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from gpuyard.faults import Fault
from gpuyard.host.claim import digest
from gpuyard.host.facts import Facts
from gpuyard.host.policy_checks import shortfalls
from gpuyard.render.node_files import CONFIG_FILE, manifest_files, policy_paths, startup_paths, with_settings
from gpuyard.render.nodes import WantedNode
from gpuyard.site.rke2 import release_of

_REPAIR = "Raise the host's revision to repair it"
_OTHER_TOKENS = (
    "Apply them with `gpuyard rotate SITE tokens`; or put rke2.token and rke2.agentToken back, from a server's config"
)
_AS_IT_IS = "The stack does not know it yet. Run once with a site that says what it runs, or use state: absent"


@dataclass(frozen=True)
class Steps:
    drain: bool = False
    # The parts of its setup that are due.
    prepare: frozenset[str] = frozenset()
    install: bool = False
    write: Mapping[str, str] = field(default_factory=dict)
    rotate_certificates: bool = False
    start: bool = False
    # How a live node differs from the site in ways that this run may not mend. Then nothing is done.
    drift: tuple[Fault, ...] = ()


def decide(
    node: WantedNode, facts: Facts, files: Mapping[str, str], was_member: bool = False, tokens: str = ""
) -> Steps:
    stale = stale_files(node, facts, files)
    install, claim = facts.rke2_version != node.version, facts.claim
    running = facts.units.get(node.unit) == "active"
    record = setup_record(node)
    prepare = frozenset(part for part in {*record, *facts.prepared} if record.get(part) != facts.prepared.get(part))
    remedy = _REPAIR if was_member else _AS_IT_IS
    unmet = [*_startup_drift(node, facts, files, remedy), *shortfalls(node, facts, remedy)]
    if not (claim and claim.joined):
        differs = install or bool(stale or prepare or unmet)
        return Steps(
            drain=differs and running, prepare=prepare, install=install, write=stale, start=differs or not running
        )
    if claim.tokens not in ("", tokens):
        reason = "the tokens are not those that the node has, and RKE2 cannot start with others"
        return Steps(drift=(Fault("token-changed", reason, _OTHER_TOKENS),))

    rotate = was_member and claim.certificates != node.rotations.certificates
    reconfigured = has_other_settings(facts, files)
    differs = install or reconfigured or claim.outdated or rotate or bool(prepare or unmet)
    if claim.restarting and (was_member or release_of(facts.rke2_version or "") <= release_of(node.version)):
        # The files may be the wanted ones while the process is not; and the node may be back in use by now.
        return Steps(drain=True, prepare=prepare, install=install, write=stale, rotate_certificates=rotate, start=True)
    # Only a member's new revision is in a wave, and so may take the node out of service.
    if was_member and claim.revision != node.revision:
        start = differs or not running
        return Steps(
            drain=differs, prepare=prepare, install=install, write=stale, rotate_certificates=rotate, start=start
        )

    drift = unmet
    if install:
        reason = f"it has RKE2 {facts.rke2_version or 'no longer'}, and the site says {node.version}"
        drift.append(Fault("version-drift", reason, remedy))
    if reconfigured:
        drift.append(Fault("config-drift", f"{CONFIG_FILE} differs from what the site and its secrets give", remedy))
    if prepare:
        reason = f"it has not been given the site's {' and '.join(sorted(prepare)).replace('_', ' ')}"
        drift.append(Fault("setup-drift", reason, remedy))
    if not running:
        drift.append(Fault("service-down", f"{node.unit} is {facts.units.get(node.unit)}", remedy))
    return Steps(drift=tuple(drift)) if drift else Steps(write=stale)


def setup_record(node: WantedNode) -> dict[str, str]:
    """A repair does each part again: nothing tells whether a script's work is still there."""
    return {
        part: text + (f" (repair-{node.repairs})" if node.repairs else "") for part, text in node.setup.record.items()
    }


def stale_files(node: WantedNode, facts: Facts, files: Mapping[str, str]) -> dict[str, str]:
    # RKE2 withdraws what a manifest no longer holds, but not what a deleted manifest held.
    files = {path: "" for path in manifest_files(node) if path in facts.files} | dict(files)
    return {path: text for path, text in files.items() if facts.files.get(path) != digest(text)}


def obsolete_files(node: WantedNode, facts: Facts, files: Mapping[str, str]) -> list[str]:
    return [path for path in policy_paths(node.role) if path in facts.files and path not in files]


def _startup_drift(node: WantedNode, facts: Facts, files: Mapping[str, str], remedy: str) -> Iterator[Fault]:
    changed = {*stale_files(node, facts, files), *obsolete_files(node, facts, files)}
    for path in (path for path in startup_paths(node.role) if path in changed):
        yield Fault("config-drift", f"{path} differs from what the site and its secrets give", remedy)


def has_other_settings(facts: Facts, files: Mapping[str, str]) -> bool:
    return facts.settings != digest(with_settings(files[CONFIG_FILE], {"server": None}))
