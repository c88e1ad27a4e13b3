"""The whole program under Pulumi's mocks does what `check`, `render` and `plan` say of a site."""

import pulumi
import pytest

from gpuyard.change.warnings import karpenter_replaces, operator_restarts
from gpuyard.cli.teardown import stop_retaining
from gpuyard.site.findings import dotted
from gpuyard.tasks.nodes import JoinNode
from gpuyard.tasks.protocol import REQUEST, TASK
from support.checking import check, written
from support.platforms import stack_on
from support.sites import EXTENSION, edited, local, rendered, stack

PRIVATE = {"hardening.firewall": "manage", "proxy.url": "http://proxy.example.com:3128"}


@pytest.fixture
def mocked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mocked = stack_on("vsphere")
    mocked.secrets = {"join": "their-token"}
    return mocked


@pytest.mark.parametrize(
    "site",
    [local(PRIVATE), edited(EXTENSION, PRIVATE | {"existingCluster.cni": "cilium"})],
    ids=["own", "extension"],
)
def test_each_node_is_asked_for_what_the_whole_site_renders(mocked, site):
    given = [each.inputs.get("environment", {}) for each in mocked.up(site).all("Command").values()]
    asked = [JoinNode.model_validate_json(each[REQUEST]).node for each in given if each.get(TASK) == JoinNode.kind]
    assert {node.name: node for node in asked} == rendered(site).nodes


@pytest.mark.parametrize(
    ("after", "place", "release"),
    [
        ({}, "monitoring", "monitoring/kube-prometheus-stack"),
        ({"monitoring.mode": "existing"}, "monitoring", "monitoring/kube-prometheus-stack"),
        ({"monitoring": {}, "gpuOperator.mode": "existing"}, "gpuOperator", "gpu-operator/gpu-operator"),
    ],
)
def test_a_release_that_leaves_the_site_is_said_to_go_on_running(mocked, tmp_path, after, place, release):
    def told():
        return [each for each in mocked.warnings if "goes on running" in each]

    old, new = local({"monitoring": {}}), local(after)
    mocked.up(old).up(old)
    assert told() == []
    mocked.up(new)
    [warning] = told()
    assert warning.startswith(f"{place}: the Helm release {release} ")
    offline = check(written(tmp_path / "new.yaml", new), "--previous", written(tmp_path / "old.yaml", old))
    assert [each["place"] for each in offline.report["findings"] if each["reason"] in warning] == [place]


def test_a_teardown_that_spares_karpenter_spares_nothing_else(mocked):
    state = mocked.up(local({"monitoring": {}})).state
    retained = {urn: {"urn": urn, "retainOnDelete": True} for urn, each in state.items() if each.request.retainOnDelete}
    for resource in retained.values():
        stop_retaining(resource, but_karpenter=True)
    left = [
        (state[urn].type.rpartition(":")[2], state[urn].name) for urn in retained if retained[urn].get("retainOnDelete")
    ]
    assert sorted(left) == [("KWOKNodeClass", "default"), ("NodePool", "burst"), ("Release", "karpenter")]


def offline_findings(folder, old, new):
    report = check(written(folder / "new.yaml", new), "--previous", written(folder / "old.yaml", old)).report
    return {(each["place"], each["reason"]) for each in report["findings"]}


def test_a_site_without_hosts_keeps_its_name_too(mocked, tmp_path):
    old, new = stack("managed"), stack("managed", {"name": "other"})
    reason = f"the cluster is live as {old['name']}, and all that the site has installed in it would be replaced"
    mocked.up(old).up(old)
    with pytest.raises(pulumi.RunError, match=reason):
        mocked.up(new)
    assert ("name", reason) in offline_findings(tmp_path, old, new)


@pytest.mark.parametrize(
    ("edits", "warnings"),
    [
        ({}, []),
        ({"gpuOperator.values.toolkit.version": "v1.18.0"}, [operator_restarts()]),
        ({"nodePools.burst.labels": {"team": "vision"}}, [karpenter_replaces("burst")]),
    ],
)
def test_a_check_foresees_what_the_operator_and_karpenter_will_disturb_as_a_preview_does(
    mocked, tmp_path, edits, warnings
):
    mocked.up(local()).up(local(edits))
    offline = offline_findings(tmp_path, local(), local(edits))
    for each in (operator_restarts(), karpenter_replaces("burst")):
        assert (str(each) in mocked.warnings) == (each in warnings)
        assert ((dotted(each.place), each.reason) in offline) == (each in warnings)
