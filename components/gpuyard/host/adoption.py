"""Takes over a running RKE2 that the stack does not know. The site must describe it, since nothing is restarted."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import yaml

from gpuyard.faults import Fault
from gpuyard.host.checks import ADOPT_OR_WIPE, preflight, refuse
from gpuyard.host.claim import Claim, record
from gpuyard.host.facts import Facts
from gpuyard.host.files import BACKUP, back_up, effective_config, read_config_files, read_file, write_file
from gpuyard.host.health import node_obstacle
from gpuyard.host.policy import Policy
from gpuyard.host.policy_adoption import policy_differences
from gpuyard.host.servers import own_api
from gpuyard.host.settings import differences
from gpuyard.host.shell import Shell
from gpuyard.host.steps import has_other_settings
from gpuyard.host.tokens import tokens_in_use
from gpuyard.kube.api import Api, qualified_name
from gpuyard.kube.drain import evictable_pods
from gpuyard.kube.nodes import NODES
from gpuyard.render.merging import with_secrets
from gpuyard.render.node_files import CONFIG_FILE, REGISTRATION_FILE, kube_vip_file, node_files, policy_paths
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.render.scheduling import untolerated
from gpuyard.site.findings import some_of
from gpuyard.site.rke2 import release_of, token_password
from gpuyard.waiting import Report

_CHART_CONFIGS = "/apis/helm.cattle.io/v1/namespaces/kube-system/helmchartconfigs"


def awaits_adoption(node: WantedNode, facts: Facts, files: Mapping[str, str]) -> bool:
    if facts.sudo_error is not None or facts.units.get(node.unit) != "active":
        return False
    if (claim := facts.claim) is None:
        return True
    ours = claim.joined and claim.is_of(node) and claim.life >= node.life and not (claim.restarting or claim.outdated)
    return ours and has_other_settings(facts, files)


def adopt(
    shell: Shell, node: WantedNode, facts: Facts, secrets: Mapping[str, str], api: Api | None, report: Report
) -> None:
    theirs, claim = read_config_files(shell), Claim.fulfilled(node, secrets)
    config = effective_config(theirs)
    tokens = tokens_in_use(shell, config) if api is None else {AGENT_TOKEN: token_password(str(config.get("token")))}
    if api is None and tokens.get(SERVER_TOKEN) != secrets[SERVER_TOKEN]:
        refuse([Fault("foreign-rke2", "it is a server whose token is not the site's", ADOPT_OR_WIPE)])
    api = api or own_api(shell, node)
    if obstacle := node_obstacle(api, node):
        reason = f"it runs RKE2, but is no healthy Node {node.name} of this cluster: {obstacle}"
        refuse([Fault("foreign-rke2", reason, f"Name the host as its Node is named. {ADOPT_OR_WIPE}")])
    files = node_files(node, secrets.__getitem__)
    refuse(
        [
            *preflight(node, replace(facts, claim=claim, files={}), {}, was_member=True),
            *_agent_token(node, tokens[AGENT_TOKEN], secrets),
            *_version(node, facts),
            *differences(node, config, with_secrets(node.config, secrets.__getitem__)),
            *policy_differences(shell, node, facts, files),
            *_manifests(shell, node, secrets, api),
            *_evictions(node, api),
        ]
    )
    report(f"adopting it; its config is kept in {BACKUP}")
    for path, text in theirs.items():
        if text != files.get(path):
            back_up(shell, path, text)
    for path in (REGISTRATION_FILE, CONFIG_FILE):
        write_file(shell, path, files[path])
    if drop_ins := [path for path in theirs if path not in files]:
        shell.run("remove_files.sh", files="\n".join(drop_ins))
    policy = Policy(shell, node, facts, {}, report)
    policy.write({path: files[path] for path in policy_paths(node.role) if path in files})
    policy.trust()
    shell.run("skip_chart_configs.sh", data_dir=node.data_dir)
    record(shell, claim)


def _agent_token(node: WantedNode, in_use: str, secrets: Mapping[str, str]) -> Iterator[Fault]:
    """An agent of our own servers may have joined with any token: theirs has been compared already."""
    if (node.role == "server" or node.guest) and in_use != token_password(secrets[AGENT_TOKEN]):
        remedy = "Give that token as rke2.agentToken; a server has it in server/agent-token, in RKE2's data-dir"
        yield Fault("adopt-token", "its agent token is not the site's", remedy)


def at_its_own_release(node: WantedNode, facts: Facts, report: Report) -> WantedNode:
    """A cluster may be taken over in the middle of an upgrade. The next run's preview then names the rest of it."""
    claim, version = facts.claim, facts.rke2_version
    if claim and claim.joined and not claim.restarting and version and _may_follow(version, node.version):
        if version != node.version:
            report(f"it stays at {version} until the next run")
        return node.model_copy(update={"version": version})
    return node


def _may_follow(running: str, wanted: str) -> bool:
    return release_of(running) <= release_of(wanted) and release_of(wanted)[1] - release_of(running)[1] <= 1


def _version(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    if not (facts.rke2_version and _may_follow(facts.rke2_version, node.version)):
        reason = f"it has RKE2 {facts.rke2_version}, and the site says {node.version}"
        yield Fault("adopt-version", reason, "Set rke2.version to the newest release that any node runs")


def _manifests(shell: Shell, node: WantedNode, secrets: Mapping[str, str], api: Api) -> Iterator[Fault]:
    """RKE2 applies ours at once, over what is there."""
    if node.vip and not read_file(shell, kube_vip_file(node)):
        reason = "a second kube-vip would fight with whatever holds the endpoint now"
        yield Fault("adopt-vip", reason, "Adopt it without vip; later, take the old holder away and set vip")
    for chart, values in with_secrets(node.chart_values, secrets.__getitem__).items():
        theirs = (api.get(f"{_CHART_CONFIGS}/{chart}") or {}).get("spec", {}).get("valuesContent") or ""
        if lost := list(_missing_from(values, yaml.safe_load(theirs) or {})):
            reason = f"the cluster's values for {chart} have {some_of(lost)}, which the site's would replace"
            yield Fault("adopt-config", reason, f"Copy them to rke2.chartValues.{chart}")


def _missing_from(ours: Any, theirs: Any, place: str = "") -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key, value in theirs.items():
            yield from _missing_from(ours.get(key), value, f"{place}.{key}".removeprefix("."))
    elif ours != theirs and not (
        isinstance(ours, list) and isinstance(theirs, list) and all(i in ours for i in theirs)
    ):
        yield place


def _evictions(node: WantedNode, api: Api) -> Iterator[Fault]:
    present = (api.get(f"{NODES}/{node.name}") or {}).get("spec", {}).get("taints") or ()
    new = [taint for taint in node.taints if taint.effect == "NoExecute" and taint.manifest() not in present]
    pods = [pod for pod in evictable_pods(api, node.name) if untolerated(new, pod["spec"].get("tolerations") or ())]
    if pods:
        reason = f"the taint {new[0]} would evict {some_of([qualified_name(pod) for pod in pods])}"
        yield Fault("adopt-evicts", reason, "Name the host in a pool without that taint, or move those pods first")
