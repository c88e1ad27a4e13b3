import pytest

from gpuyard.change.refusals import refuse_node_changes, refuse_pool_changes
from gpuyard.change.warnings import evictions
from gpuyard.render.rendering import render_site
from support.sites import REMOVE, local, rendered

LIVE = rendered(local()).nodes
H100 = {"kind": "metal", "labels": {"rack": "a"}, "gpus": {"model": "h100-80gb", "count": 8}}


def refused(edits):
    wanted = render_site(rendered(local(edits)).site, LIVE).nodes
    return [str(finding) for finding in refuse_node_changes(LIVE, wanted)]


@pytest.mark.parametrize(
    "edits",
    [
        {"nodePools.training.hosts.replicas": 3},
        {"hosts.gpu-00": H100 | {"address": "192.0.2.20"}},
        {"nodePools.training.labels": {"a": "b"}, "nodePools.training.taints": []},
        {"ssh.keyFile": "new", "mirrors.rke2.path": "elsewhere"},
        {
            "hosts.cp-0": {"address": "192.0.2.10", "kind": "vm"},
            "controlPlane.hosts.names": ["cp-0", "cp-1", "cp-2", "cp-3"],
        },
    ],
    ids=str,
)
def test_what_restarts_nothing_is_accepted(edits):
    assert refused(edits) == []


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"nodePools.training.hosts.replicas": 1}, "removing or renaming a live node is not supported yet (gpu-02)"),
        ({"name": "other"}, "belong to local"),
        ({"rke2.version": "v1.35.8+rke2r1"}, "app-1, cp-1, cp-2, cp-3 and 2 more"),
        ({"hosts.cp-2.address": "192.0.2.99"}, "keeps its address, 192.0.2.12"),
        ({"rke2.podCidr": "10.44.0.0/16"}, "RKE2's cluster-cidr"),
        ({"nodePools.training.rke2.config.debug": True}, "(gpu-01, gpu-02)"),
        ({"controlPlane.hosts.names": ["cp-1", "cp-2", "cp-3", "app-1"]}, "agent cannot become a server"),
        ({"nodePools.training.gpu.driver.source": "preinstalled"}, "take the GPUs from running jobs"),
    ],
    ids=str,
)
def test_what_would_disturb_a_live_node_is_refused_once(edits, words):
    [message] = refused(edits)
    assert words in message


def test_a_new_no_execute_taint_warns_of_its_evictions():
    [warning] = evictions(LIVE, rendered(local({"nodePools.training.taints": ["team=research:NoExecute"]})).nodes)
    assert (warning.severity, "gpu-01, gpu-02" in warning.reason) == ("warning", True)


def test_a_karpenter_pool_cannot_vanish():
    pools = rendered(local({"nodePools.burst": REMOVE})).site.node_pools
    assert [finding.dotted for finding in refuse_pool_changes({"burst": "karpenter"}, pools)] == ["nodePools.burst"]
    assert list(refuse_pool_changes({"burst": "karpenter"}, rendered(local()).site.node_pools)) == []
