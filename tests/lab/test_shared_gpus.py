"""Sharing, DRA and the operator's drivers on existing nodes and on Karpenter's. Each story goes on from the last."""

import json

import pytest

from gpuyard.kube.gpus import gpu_resources
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site.source import read_site
from support.pods import node_of, start_pod
from support.sites import EXISTING_CLUSTER, REMOVE, ROOT, edited
from support.stacks import apply, changed, gpuyard, must, must_fail, output, up

GPU, SMALLEST = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
SITE = edited(
    read_site(EXISTING_CLUSTER).document,
    {
        "nodePools.inference": {
            "nodes": {"selector": {"example.com/group": "a100"}, "gpus": {"model": "a100-80gb", "count": 2}},
            "gpu": {
                "mig": [
                    {"devices": [0], "profiles": {"1g.10gb": 7}},
                    {"devices": [1], "profiles": {"2g.20gb": 2, "3g.40gb": 1}},
                ]
            },
        },
        "catalog.instanceTypes": {"gpu.a30": {"cpu": 8, "memory": "32Gi", "gpus": {"model": "a30"}}},
        "nodePools.burst.karpenter.instanceTypes": ["gpu.a30"],
        "nodePools.training.gpu.driver": {"version": "580.95.05"},
        "nodePools.burst.gpu": {"mig": "all-2g.12gb", "timeSlicing": {"replicas": 2}},
    },
)


SLICED = {"nodePools.inference.gpu.mig": REMOVE, "nodePools.inference.gpu.timeSlicing.replicas": 3}


def configure(lab, edits):
    lab.configure("shared", edited(overlaid(SITE), edits))


def smoke(lab, timeout):
    said = lab.run("gpuyard", "doctor", "shared", "--json", "--smoke", f"--smoke-timeout={timeout}", check=False).stdout
    return {job["pool"]: job for job in json.loads(said)["nodes"] if job["name"].startswith("(smoke")}


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("shared") / "lab", ROOT, tools) as lab:
        configure(lab, {})
        must(up(lab))
        yield lab


def test_the_smoke_test_sees_karpenters_node_come_and_go(lab):
    assert smoke(lab, "2m")["burst"]["summary"].endswith("which Karpenter launched and removed")
    assert len(nodes_by_name(lab)) == 5


def test_each_pool_advertises_what_the_stack_says_and_takes_a_pod(lab):
    cut = {SMALLEST: 7, "nvidia.com/mig-2g.20gb": 2, "nvidia.com/mig-3g.40gb": 1}
    launched = {"nvidia.com/mig-2g.12gb": 4}
    expected = {"burst": {"gpu.a30": launched}, "inference": {"*": cut}, "training": {"*": {GPU: 8}}}
    assert output(lab, "gpuResources") == expected
    placement = output(lab, "pools")
    for pool, kinds in expected.items():
        [resources] = kinds.values()
        start_pod(lab, pool, placement[pool], gpu=next(iter(resources)))
    for pool, kinds in expected.items():
        assert [gpu_resources(node_of(lab, pool))] == list(kinds.values())


def test_the_plan_names_the_nodes_that_are_not_our_hosts(lab):
    edits = {"nodePools.training.gpu.driver.version": "580.126.20", "nodePools.burst.labels.team": "a"}
    configure(lab, SLICED | edits)
    found = json.loads(lab.run("gpuyard", "plan", "shared", "--json").stdout)["disruption"]
    assert [each["name"] for [each] in found["waves"]] == ["inference-1", "inference-2"]
    assert [(each["by"], each["action"], each["nodes"]) for each in found["sideEffects"]] == [
        ("operator", "evict", ["training-1", "training-2"]),
        ("karpenter", "replace", [node_of(lab, "burst")["metadata"]["name"]]),
    ]


def test_a_layout_that_fails_is_named_and_keeps_its_node_out_until_the_next_run_mends_it(lab):
    # No drain ends a DaemonSet's pod, and a GPU that is in use cannot be cut.
    container = {"name": "c", "image": "c", "resources": {"limits": {SMALLEST: "1"}}}
    pod = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container], **output(lab, "pools")["inference"]}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": pod}
    apply(lab, {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "holder"}, "spec": spec})
    configure(lab, SLICED | {"nodePools.training.gpu.driver.version": "580.126.20"})
    said = must_fail(up(lab))
    assert "drained for a new layout of the GPUs" in said
    assert "inference-1: [mig-failed]" in said
    assert "nodePools.training.gpu.driver: the operator replaces the driver of this pool" in said
    assert [name for name, node in nodes_by_name(lab).items() if node["spec"].get("unschedulable")] == ["inference-1"]

    lab.run("kubectl", "delete", "daemonset", "holder", "--cascade=foreground")
    assert changed(must(up(lab))) - {"gpuyard/verdict"} == {"inference/pool-gpus"}
    nodes = nodes_by_name(lab)
    assert [gpu_resources(nodes[name]) for name in ("inference-1", "inference-2")] == [{GPU: 6}] * 2
    assert [name for name, node in nodes.items() if node["spec"].get("unschedulable")] == []
    assert [pod["metadata"]["name"] for pod in lab.get("pods")["items"]] == ["burst", "training"]
    assert nodes["training-1"]["metadata"]["labels"]["nvidia.com/cuda.driver-version.full"] == "580.126.20"


def test_a_class_passes_over_other_drivers_devices_and_goes_when_its_pool_leaves_dra(lab):
    classes = {"a100": {"model": "a100-80gb", "minMemory": "80Gi", "namespaces": ["default"]}}
    back = SLICED | {"nodePools.training.gpu.driver.version": "580.126.20"}
    configure(lab, back | {"nodePools.inference.gpu": {"allocation": "dra"}, "gpuClasses": classes})
    must(up(lab))
    strangers = {"net.example.com": {}, "gpu.nvidia.com": {"type": {"string": "gpu"}}}
    for driver, attributes in strangers.items():
        spec = {"driver": driver, "allNodes": True, "devices": [{"name": "a", "attributes": attributes}]}
        spec["pool"] = {"name": "a", "generation": 1, "resourceSliceCount": 1}
        apply(
            lab,
            {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": driver}, "spec": spec},
        )
    start_pod(lab, "claims", output(lab, "pools")["inference"], claim=output(lab, "gpuClaims")["a100"])
    node = node_of(lab, "claims")["metadata"]["name"]
    [claim] = lab.get("resourceclaims")["items"]
    assert claim["status"]["allocation"]["devices"]["results"][0]["pool"] == node

    configure(lab, back)
    assert "would stop scheduling there: Pod default/claims" in must(up(lab))
    assert gpu_resources(nodes_by_name(lab)[node]) == {GPU: 6}
    left = lab.get("deviceclasses,resourceclaimtemplates")["items"]
    assert [each["metadata"]["name"] for each in left] == ["gpu.nvidia.com", "mig.nvidia.com"]
    assert "both plugins" not in (lab.folder / "controllers.log").read_text()
    must(up(lab, "--expect-no-changes"))


def test_the_smoke_test_says_why_a_job_does_not_start(lab):
    lab.run("kubectl", "cordon", "training-1", "training-2")
    broken = smoke(lab, "3s")["training"]["broken"]
    assert (broken["code"], "2 node(s) were unschedulable" in broken["reason"]) == ("smoke-not-scheduled", True)
    assert "training-1: warning: [node-cordoned]" in must(gpuyard(lab, "doctor", "shared"))
