"""How the hosts differ from what the last run made of them."""

from collections.abc import Mapping
from dataclasses import replace

from gpuyard.doctor.examination import Examination
from gpuyard.doctor.report import Checkup
from gpuyard.faults import Fault
from gpuyard.host.facts import Facts
from gpuyard.host.steps import decide, stale_files
from gpuyard.render.node_files import CONFIG_FILE, node_files, startup_paths
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import Rendering
from gpuyard.waiting import Report


def find_drift(
    rendering: Rendering,
    members: Mapping[str, WantedNode],
    applied: Mapping[str, Mapping[str, str]],
    secrets: Mapping[str, str],
    report: Report,
) -> list[Checkup]:
    """`applied` has the secrets that each member was last given. Held and lost hosts are left alone."""
    hosts = rendering.site.hosts
    nodes = {
        name: member.model_copy(update={"ssh": hosts[name].login(rendering.site.ssh)})
        for name, member in sorted(members.items())
        if name in hosts and hosts[name].address == member.address
        if not hosts[name].hold and hosts[name].state != "lost"
    }
    examination = Examination(replace(rendering, nodes=nodes), secrets)
    examination.examine_hosts(report)
    for name, seen in examination.seen.items():
        checkup, drift = examination.checkups[name], _differences(nodes[name], seen.facts, applied[name])
        codes = {fault.code for fault in drift}
        checkup.faults = [entry for entry in checkup.faults if entry[1].code not in codes]
        checkup.faults += [("rke2", fault) for fault in drift]
    return list(examination.checkups.values())


def _differences(node: WantedNode, facts: Facts, secrets: Mapping[str, str]) -> list[Fault]:
    if not (facts.claim and facts.claim.joined):
        return []  # the doctor's own checks say that
    files = node_files(node, secrets.__getitem__)
    # As if no roll were under way on it, since `decide` would then speak of steps and not of drift.
    at_rest = facts.claim.model_copy(update={"restarting": False, "revision": node.revision})
    faults = list(decide(node, replace(facts, claim=at_rest), files, True, at_rest.tokens).drift)
    if edited := sorted(stale_files(node, facts, files).keys() - {CONFIG_FILE, *startup_paths(node.role)}):
        reason = f"{', '.join(edited)} differs from what the site gives"
        faults.append(Fault("config-drift", reason, "Raise the host's revision to repair it"))
    return faults
