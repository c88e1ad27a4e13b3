"""GPU sharing on existing nodes and on Karpenter's, with the real scheduler."""

import pytest

from gpuyard.kube.gpus import gpu_resources
from gpuyard.lab.build import twin_of
from gpuyard.lab.demo import EXISTING_CLUSTER
from gpuyard.lab.project import overlaid
from gpuyard.lab.workloads import node_of, nodes_by_name, start_pod
from gpuyard.site.source import read_site
from support.sites import REMOVE, ROOT, edited
from support.stacks import must, output, up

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
        "nodePools.burst.gpu": {"mig": "all-2g.12gb", "timeSlicing": {"replicas": 2}},
    },
)


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("shared") / "lab", ROOT, tools) as lab:
        lab.configure("shared", overlaid(SITE))
        must(up(lab))
        yield lab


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


def test_a_new_layout_drains_its_own_pool_first_and_no_other(lab):
    edits = {"nodePools.inference.gpu.mig": REMOVE, "nodePools.inference.gpu.timeSlicing.replicas": 3}
    lab.configure("shared", edited(overlaid(SITE), edits))
    assert "drained for a new layout of the GPUs" in must(up(lab))
    nodes = nodes_by_name(lab)
    assert [gpu_resources(nodes[name]) for name in ("inference-1", "inference-2")] == [{GPU: 6}] * 2
    assert [name for name, node in nodes.items() if node["spec"].get("unschedulable")] == []
    assert [pod["metadata"]["name"] for pod in lab.get("pods")["items"]] == ["burst", "training"]
    must(up(lab, "--expect-no-changes"))
