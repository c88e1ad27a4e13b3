"""The node runner: observes one host, decides, and acts, under the host's lock."""

import os
import socket
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from gpuyard.host.checks import Fault, budget_faults, preflight, quorum_faults
from gpuyard.host.facts import CLAIM_FILE, Claim, Facts, observe
from gpuyard.host.health import Health, node_obstacle
from gpuyard.host.install import install_staged, mirror_faults, stage_rke2, write_file
from gpuyard.host.ports import ETCD_PORT
from gpuyard.host.shell import Shell, open_shell
from gpuyard.host.steps import Steps, decide, digest
from gpuyard.kube.api import Api
from gpuyard.kube.drain import drain, pool_health, return_to_service
from gpuyard.kube.kubeconfig import for_site
from gpuyard.kube.nodes import mark_node, server_addresses
from gpuyard.render.node_files import node_files
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.waiting import Failure, Report


def converge(node: WantedNode, secrets: Mapping[str, str], api: Api | None, was_member: bool, report: Report) -> None:
    """Workers are given the `api`. A server has none until it runs, and then uses its own kubeconfig."""
    with locked_shell(node, secrets, report) as shell:
        servers = server_addresses(api) if api else node.peers
        facts = observe(shell, node, servers)
        stored = facts.claim
        if stored and not stored.joined and api and node_obstacle(api, node) is None:
            # Its join outlasted the deadline and then succeeded, so it may run jobs by now.
            facts = replace(facts, claim=stored.model_copy(update={"joined": True}))
        tokens = digest(secrets.get(SERVER_TOKEN, "") + secrets[AGENT_TOKEN])
        steps = decide(node, facts, node_files(node, secrets.__getitem__), was_member, tokens)
        faults = [*preflight(node, facts, servers, was_member), *(mirror_faults(node) if steps.install else ())]
        refuse([*faults, *(() if any(fault.code == "other-node" for fault in faults) else steps.drift)])
        done = Claim(
            cluster=node.cluster,
            node=node.name,
            role=node.role,
            joined=True,
            life=node.life,
            revision=node.revision,
            tokens=tokens,
        )

        _act(shell, node, facts, steps, api, done, report)
        health = Health(shell, node, report)
        health.await_service()
        api = api or _own_api(shell, node)
        health.await_node(api)
        if stored != done or steps.start:
            _record(shell, done)
        mark_node(api, node.name, node.labels, node.taints, report)
        return_to_service(api, node, report)


@contextmanager
def locked_shell(node: WantedNode, secrets: Mapping[str, str], report: Report) -> Iterator[Shell]:
    report("connecting")
    holder = f"process {os.getpid()} on {socket.gethostname()}"
    with open_shell(node.ssh, secrets) as shell, nullcontext() if shell.sudo_error else shell.locked(holder):
        yield shell


def refuse(faults: Iterable[Fault]) -> None:
    if lines := [f"- {fault}" for fault in faults]:
        raise Failure("\n".join(["preflight failed, and the host was not changed:", *lines]))


def require_quorum(shell: Shell, node: WantedNode, api: Api, leaves: bool) -> None:
    others = {name: address for name, address in server_addresses(api, only_ready=False).items() if name != node.name}
    refuse(quorum_faults(node, observe(shell, node, others), others, leaves))


def admin_kubeconfig(shell: Shell, cluster: str, endpoint: str) -> str:
    return for_site(shell.run("admin_kubeconfig.sh"), cluster, server_url(endpoint, API_PORT))


def _act(
    shell: Shell, node: WantedNode, facts: Facts, steps: Steps, api: Api | None, done: Claim, report: Report
) -> None:
    if steps.install:
        stage_rke2(shell, node, report)
    if steps.drain and api:
        refuse(budget_faults(node, *pool_health(api, str(node.pool))))
        drain(api, node, report)
    elif steps.drain:
        _make_way_for_server(shell, node, facts, report)
    if steps.drain and facts.claim and facts.claim.joined:
        _record(shell, facts.claim.model_copy(update={"restarting": True}))
    if steps.install:
        install_staged(shell, node)
    if facts.claim is None:
        _record(shell, done.model_copy(update={"joined": False}))
    for path, text in steps.write.items():
        write_file(shell, path, text)
    if steps.start:
        report(f"starting RKE2 {node.version}")
        shell.run("start.sh", unit=node.unit)


def _make_way_for_server(shell: Shell, node: WantedNode, facts: Facts, report: Report) -> None:
    # etcd outlives RKE2's own process, so a server whose unit has failed may still be voting.
    votes = ETCD_PORT in facts.listeners
    try:
        api = _own_api(shell, node)
        api.get("/version")
    except Failure:
        broken = (
            facts.units.get(node.unit) != "active"
            or not facts.claim
            or facts.claim.restarting
            or not facts.claim.joined
        )
        if not broken:
            raise
        # It may itself be the way to the API, and then only its restart brings that back.
        refuse(
            quorum_faults(node, facts, node.peers, leaves=False) if votes and facts.claim and facts.claim.joined else ()
        )
        return
    if votes:
        require_quorum(shell, node, api, leaves=False)
    drain(api, node, report)
    if votes:
        require_quorum(shell, node, api, leaves=False)  # a drain can take hours


def _own_api(shell: Shell, node: WantedNode) -> Api:
    return Api(kubeconfig=admin_kubeconfig(shell, node.cluster, node.endpoint))


def _record(shell: Shell, claim: Claim) -> None:
    write_file(shell, CLAIM_FILE, claim.model_dump_json() + "\n")
