"""The node runner: observes one host, decides, and acts, under the host's lock."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpuyard.faults import Fault
from gpuyard.host.adoption import adopt, at_its_own_release, awaits_adoption
from gpuyard.host.checks import budget_faults, preflight, refuse
from gpuyard.host.claim import Claim, record
from gpuyard.host.facts import Facts, observe
from gpuyard.host.health import Health, await_api, node_obstacle
from gpuyard.host.install import install_faults, install_staged, stage_rke2
from gpuyard.host.policy import Policy
from gpuyard.host.policy_checks import obstacles
from gpuyard.host.proxy import route_of
from gpuyard.host.reboot import Boot, await_reboot, current_boot
from gpuyard.host.servers import admin_kubeconfig, make_way_for_restart, own_api
from gpuyard.host.setup import Setup
from gpuyard.host.shell import Shell, locked_shell
from gpuyard.host.steps import Steps, decide, obsolete_files
from gpuyard.kube.api import Api
from gpuyard.kube.drain import drain, pool_health, return_to_service
from gpuyard.kube.nodes import (
    NODES,
    delete_dead_node,
    internal_addresses,
    label_node,
    mark_node,
    oldest_server,
    server_addresses,
)
from gpuyard.kube.pod_security import ENFORCE_LABEL, unrestricted_namespaces
from gpuyard.render.hardening import SYSCTL_FILE
from gpuyard.render.node_files import node_files
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.findings import some_of
from gpuyard.site.labels import ALLOCATION_LABELS
from gpuyard.site.rke2 import release_of
from gpuyard.waiting import Report


def converge(node: WantedNode, secrets: Mapping[str, str], api: Api | None, was_member: bool, report: Report) -> str:
    """Returns the release that it runs. Workers are given the `api`; a server uses its own kubeconfig."""
    if api:
        await_api(api, report)
    outcome = _visit(node, secrets, api, was_member, False, report)
    if isinstance(outcome, Boot):
        await_reboot(node, secrets, outcome, report)
        # The host remembers how far it got, so this is the same as resuming a run that was cut short.
        outcome = _visit(node, secrets, api, was_member, True, report)
    assert isinstance(outcome, str)
    return outcome


def _visit(
    node: WantedNode, secrets: Mapping[str, str], api: Api | None, was_member: bool, rebooted: bool, report: Report
) -> str | Boot:
    """Returns the boot that is ending, if it has set off a reboot."""
    report("connecting")
    with locked_shell(node.ssh, secrets) as shell:
        servers = server_addresses(api) if api else node.peers
        facts, files = observe(shell, node, servers), node_files(node, secrets.__getitem__)
        if not was_member and awaits_adoption(node, facts, files):
            adopt(shell, node, facts, secrets, api, report)
            facts = observe(shell, node, servers)
        node = node if was_member else at_its_own_release(node, facts, report)
        stored, done = facts.claim, Claim.fulfilled(node, secrets)
        if stored and not stored.joined and api and not rebooted and node_obstacle(api, node) is None:
            # Its join outlasted the deadline and then succeeded, so it may run jobs by now.
            facts = replace(facts, claim=stored.model_copy(update={"joined": True}))
        steps = decide(node, facts, files, was_member, done.tokens)
        route = route_of(node, secrets)
        setup, policy = (
            Setup(shell, node, facts, steps.prepare, route, report),
            Policy(shell, node, facts, route, report),
        )
        faults = [*preflight(node, facts, servers, was_member), *(install_faults(node, facts) if steps.install else ())]
        faults += [*setup.faults(), *(_restart_faults(shell, node, facts, steps) if steps.start else ())]
        faults += _worker_faults(node, steps, api) if api else _founder_faults(node, facts, secrets)
        refuse([*faults, *(() if any(fault.code == "other-node" for fault in faults) else steps.drift)])
        _stage(policy, setup, steps)
        _make_way(shell, node, facts, steps, api, report)
        setup.apply()
        _lay_down(policy, steps, obsolete_files(node, facts, files), done)
        new = not (facts.claim and facts.claim.joined)
        resumes = facts.claim and (new or facts.claim.restarting)
        if steps.prepare or rebooted or (resumes and steps.start):
            if (boot := current_boot(shell)).reboot_due and not rebooted:
                report("rebooting")
                shell.run("reboot.sh")
                return boot
            if steps.prepare or rebooted or node.setup.record:
                setup.verify(boot, rebooted)
        _start(shell, node, steps, report)

        health = Health(shell, node, report)
        health.await_service()
        api = api or own_api(shell, node)
        health.await_node(api)
        if new and node.allocation != "devicePlugin":
            # Before the operator gives it the device plugin. On a live node they change only behind a drain.
            label_node(api, node.name, ALLOCATION_LABELS[node.allocation], report)
        if stored != done or steps.start:
            record(shell, done)
        if node.founder and not was_member:  # the others join through it
            health.await_endpoint(Api(kubeconfig=admin_kubeconfig(shell, node.cluster, node.endpoint)))
        mark_node(api, node.name, node.labels, node.taints, report)
        return_to_service(api, node, report)
    return node.version


def _worker_faults(node: WantedNode, steps: Steps, api: Api) -> Iterator[Fault]:
    found = api.get(f"{NODES}/{node.name}")
    if found and (addresses := internal_addresses(found)) and node.address not in addresses:
        reason = f"the cluster has a Node of this name already, at {', '.join(addresses)}"
        yield Fault("name-taken", reason, "Give the host another name, or delete that Node if it is dead")
    oldest = oldest_server(api) if steps.install else None
    if oldest and release_of(node.version)[:2] > release_of(oldest)[:2]:
        reason = f"a server runs {oldest}, and a kubelet may not be of a newer minor release"
        yield Fault("ahead-of-servers", reason, "Lower rke2.version, or run again once the servers are upgraded")


def _founder_faults(node: WantedNode, facts: Facts, secrets: Mapping[str, str]) -> Iterator[Fault]:
    if node.founder and not facts.etcd_data and secrets[SERVER_TOKEN] == secrets[AGENT_TOKEN]:
        reason = "rke2.token and rke2.agentToken hold the same value"
        yield Fault("shared-token", reason, "Give the agents a token of their own, or leave agentToken out")


def _restart_faults(shell: Shell, node: WantedNode, facts: Facts, steps: Steps) -> Iterator[Fault]:
    yield from obstacles(node, facts)
    restricts = SYSCTL_FILE in steps.write and "pod-security-admission-config-file" not in node.config
    serves = node.role == "server" and facts.units.get(node.unit) == "active" and facts.claim and facts.claim.joined
    if restricts and serves and (namespaces := list(unrestricted_namespaces(own_api(shell, node)))):
        reason = f"under hardening.cis, pods of {some_of(namespaces, 12)} could not start again after a drain"
        remedy = f"Label those namespaces {ENFORCE_LABEL}=baseline or privileged, or have their pods meet restricted"
        yield Fault("pod-security", reason, remedy)


def _stage(policy: Policy, setup: Setup, steps: Steps) -> None:
    if steps.start:
        policy.stage()
    setup.stage()
    if steps.install:
        stage_rke2(policy.shell, policy.node, policy.route, policy.report)


def _make_way(shell: Shell, node: WantedNode, facts: Facts, steps: Steps, api: Api | None, report: Report) -> None:
    if api and facts.claim is None:
        # A host that was rebuilt has lost its node password, which goes only with its old Node.
        delete_dead_node(api, node.name, report)
    if steps.drain and api:
        refuse(budget_faults(node.name, node.rollout, node.held_fellows, *pool_health(api, str(node.pool))))
        drain(api, node, report)
    elif steps.drain:
        make_way_for_restart(shell, node, facts, report)
    if steps.drain and facts.claim and facts.claim.joined:
        record(shell, facts.claim, restarting=True)


def _lay_down(policy: Policy, steps: Steps, obsolete: list[str], done: Claim) -> None:
    if steps.install:
        install_staged(policy.shell, policy.node)
    if policy.facts.claim is None:
        record(policy.shell, done, joined=False)
    policy.write(steps.write, obsolete)
    if steps.start:
        policy.apply([*steps.write, *obsolete])
    else:
        policy.admit_networks()


def _start(shell: Shell, node: WantedNode, steps: Steps, report: Report) -> None:
    if steps.rotate_certificates:
        report("rotating its certificates")
        shell.run("rotate_certificates.sh", seconds=600, unit=node.unit, data_dir=node.data_dir)
    if steps.start:
        report(f"starting RKE2 {node.version}")
        shell.run("start.sh", unit=node.unit)
