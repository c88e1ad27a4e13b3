"""A site from Karpenter's NodePools."""

import json
import re

import pytest
import yaml

from support.importing import CATALOGUE, NODE_POOL, SECRET, node_pool, rendered


def rendered_pool(review):
    return next(each for each in rendered(review).manifests if each["kind"] == "NodePool")


def test_a_node_pool_comes_back_from_render(imported, checked):
    result = imported(NODE_POOL)
    spec = rendered_pool(checked(result))["spec"]
    assert spec["template"]["metadata"]["labels"].pop("gpuyard.io/pool") == "burst"
    assert spec == yaml.safe_load(NODE_POOL)["spec"]
    assert result.site["nodePools"]["burst"]["gpu"] == {"taint": {"value": "present"}}
    assert "someone else's NodePool" in result.section("Review")
    assert [finding.dotted for finding in checked(result, {"name": "a"}).findings] == ["existingCluster.context"]


def test_a_node_pool_of_ours_is_imported_as_it_was(imported, checked):
    first = imported(NODE_POOL)
    second = imported(json.dumps(rendered_pool(checked(first))))
    assert second.site == first.site
    assert "someone else's NodePool" not in second.section("Review")


def test_karpenters_defaults_are_kept(imported, checked):
    spec = rendered_pool(checked(imported(json.dumps(node_pool()))))["spec"]
    assert spec["disruption"] == {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"}
    assert spec["template"]["spec"]["expireAfter"] == "720h"


def test_v1beta1_is_converted(imported, checked):
    disruption = {"consolidationPolicy": "WhenUnderutilized", "expireAfter": "24h"}
    node = {"nodeClassRef": {"apiVersion": "example.com/v1beta1", "kind": "Class", "name": "a"}, "kubelet": {"a": 1}}
    result = imported(json.dumps(node_pool({"disruption": disruption}, node, "v1beta1")))
    spec = rendered_pool(checked(result))["spec"]
    assert spec["disruption"]["consolidationPolicy"] == "WhenEmptyOrUnderutilized"
    assert spec["template"]["spec"]["expireAfter"] == "24h"
    assert spec["template"]["spec"]["nodeClassRef"]["group"] == "example.com"
    assert "spec.template.spec.kubelet" in result.section("Not carried over")


@pytest.mark.parametrize("as_list", [False, True])
def test_other_kinds_are_listed_and_kubectls_additions_are_not(imported, as_list):
    live = yaml.safe_load(NODE_POOL) | {"status": {"nodes": 1}}
    live["metadata"] |= {"managedFields": [{}], "annotations": {"karpenter.sh/nodepool-hash": "1"}}
    items = [
        live,
        {"kind": "Secret", "metadata": {"name": "login"}, "stringData": {"a": SECRET}},
        {"kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": {"userData": SECRET}},
    ]
    result = imported(yaml.safe_dump_all([{"kind": "List", "items": items}] if as_list else items))
    assert result.site == imported(NODE_POOL).site
    assert re.findall(r"- (.*?):", result.section("Not carried over")) == ["Secret login", "EC2NodeClass default"]


@pytest.mark.parametrize(
    ("requirement", "gpu"),
    [
        ({"key": "example.com/instance-gpu-count", "operator": "Gt", "values": ["0"]}, {"taint": False}),
        ({"key": "example.com/instance-gpu-count", "operator": "In", "values": ["0"]}, None),
        ({"key": "example.com/instance-gpu-count", "operator": "DoesNotExist"}, None),
        ({"key": "example.com/instance-gpu-manufacturer", "operator": "In", "values": ["amd"]}, None),
    ],
)
def test_a_gpu_pool_without_the_taint_gets_none(imported, requirement, gpu):
    result = imported(json.dumps(node_pool(node={"requirements": [requirement]})))
    assert result.site["nodePools"]["burst"].get("gpu") == gpu


def test_a_gpu_taint_without_a_value_stays_so(imported, checked):
    rendering = rendered(checked(imported(NODE_POOL.replace("value: present, ", ""))))
    [pool] = [each for each in rendering.manifests if each["kind"] == "NodePool"]
    assert {"key": "nvidia.com/gpu", "effect": "NoSchedule"} in pool["spec"]["template"]["spec"]["taints"]
    assert type(rendering.site).model_validate_json(rendering.site.model_dump_json()) == rendering.site


def test_a_rule_that_the_imported_site_breaks_is_announced(imported):
    assert "`gpuyard check` refuses controlPlane: with one server" in imported(CATALOGUE, cluster="gpu").section(
        "Review"
    )


def test_a_requirement_that_does_not_fit_is_a_blank_and_widens_nothing(imported, checked):
    result = imported(NODE_POOL.replace("g6.xlarge", '"${TYPE}"'))
    assert result.site["nodePools"]["burst"]["karpenter"]["instanceTypes"] == ["g5.xlarge", "$FILL_IN"]
    assert checked(result).rendering is None
