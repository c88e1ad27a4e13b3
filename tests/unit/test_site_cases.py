"""The rows of ../shared/cases.md that concern a site by itself."""

import json

from gpuyard.render.node_files import registration
from support.cases import example, key, rows
from support.checking import check, printed
from support.manifests import (
    GPU,
    requirement,
)
from support.sites import REMOVE, edited, needs_shared, rendered

pytestmark = needs_shared

CONFIG, VALUES = "rke2.config", "gpuOperator.values"
MIG, NOTEBOOKS = "nodePools.inference.gpu.mig", "nodePools.notebooks.gpu"
POOL = "nodePools.karpenter-gpu"
LIMITS, REQUIREMENTS = f"{POOL}.karpenter.limits", f"{POOL}.karpenter.requirements"
CILIUM, TYPE = "node.cilium.io/agent-not-ready", "node.kubernetes.io/instance-type"


def mig(model, profiles):
    return {"hosts.gpu-04.gpus.model": model, MIG: [{"devices": [0], "profiles": profiles}]}


def toolkit(name, value):
    return {f"{VALUES}.toolkit.env": [{"name": name, "value": value}]}


NOWHERE = ("nodePools", None, "ingress, metrics-server and the operator have nowhere to run", "without taints")
SITE_FAULTS = {
    1: [
        key(
            f"{CONFIG}.server",
            "https://192.0.2.10:6443",
            ":6443",
            "decides",
            "derived from rke2.endpoint; nodes join on port 9345",
        ),
        key(f"{CONFIG}.cni", "calico", "calico", "contradicts rke2.cni", "set rke2.cni"),
        key(f"{CONFIG}.cluster-cidr", "10.50.0.0/16", "10.50", "contradicts", "set rke2.podCidr"),
        key(f"{CONFIG}.etcd-snapshot-retention", 3, "3", "28", "under snapshots"),
        key(f"{CONFIG}.disable", ["rke2-cilium"], "rke2-cilium", "contradicts rke2.cni", "Remove it"),
        key(f"{CONFIG}.kube-apiserver-arg", ["secure-port=7443"], "7443", "port 6443", "Remove it"),
        key(
            f"{CONFIG}.kube-apiserver-arg",
            "--service-cluster-ip-range=10.9.0.0/16",
            "10.9",
            "contradicts",
            "serviceCidr",
        ),
        key("hosts.gpu-01.rke2.config.kubelet-arg", ["node-ip=192.0.2.99"], ".99", "the host's address", "Remove it"),
        key(f"{VALUES}.driver.enabled", False, "false", "contradicts", "gpu.driver.source"),
    ],
    2: [
        key("rke2.podCidr", "192.0.0.0/16", "192.0.0.0/16", "contains cp-1", "does not use"),
        key("rke2.serviceCidr", "10.42.128.0/20", "10.42.128", "overlaps podCidr", "separate"),
        key("rke2.serviceCidr", "10.43.0.0/29", "/29", "tenth address", "larger"),
        (
            {"rke2.podCidr": REMOVE, "hosts.gpu-01.address": "10.42.0.5"},
            "rke2.podCidr",
            "10.42.0.0/16",
            "gpu-01",
            "Set podCidr",
        ),
        (
            {"rke2.serviceCidr": REMOVE, "rke2.podCidr": "10.0.0.0/8"},
            "rke2.podCidr",
            "/8",
            "default serviceCidr",
            "separate",
        ),
        ({"rke2.endpoint.address": "10.43.0.1"}, "rke2.serviceCidr", "10.43", "the endpoint", "Set serviceCidr"),
        ({"hosts.gpu-01.ssh.address": "10.42.1.1"}, "rke2.podCidr", "10.42", "gpu-01's SSH address", "Set podCidr"),
        ({"ssh.jumpHosts": [{"address": "10.43.1.1"}]}, "rke2.serviceCidr", "10.43", "jump host", "Set serviceCidr"),
    ],
    4: [
        ({"nodePools.training.labels": {label: "a"}}, f"nodePools.training.labels.{label}", None, reason, "Use another")
        for label, reason in {
            "kubernetes.io/hostname": "set by Kubernetes",
            "karpenter.sh/nodepool": "Karpenter",
            "node-role.kubernetes.io/control-plane": "for a server",
        }.items()
    ],
    5: [
        ({"nodePools.default": REMOVE}, *NOWHERE),
        ({"nodePools.default.taints": ["team=web:NoExecute"]}, *NOWHERE),
        ({"nodePools.default.state": "absent"}, *NOWHERE),
        ({"hosts.app-1.state": "lost"}, *NOWHERE),
    ],
    6: [
        key(f"{CONFIG}.tls_sans", ["a.example.com"], None, "would ignore it", "Use tls-san"),
        key("nodePools.training.rke2.config.kubelet-args", ["a=b"], None, "would ignore it", "Use kubelet-arg"),
        key("nodePools.training.rke2.config.tls-san", ["a"], None, "only servers", "controlPlane.rke2.config"),
        key("rke2.chartValues.cilium", {}, None, "no such chart", "Use rke2-cilium"),
    ],
    7: [
        key(f"{VALUES}.MIG", {"strategy": "mixed"}, None, "would ignore it", "Use mig,"),
        key(f"{VALUES}.mig.Strategy", "mixed", None, "would ignore it", "Use strategy"),
        key(f"{VALUES}.driver.enable", False, None, "would ignore it", "Use enabled"),
        key(f"{VALUES}.dcgmExporter.service_monitor", {}, None, "would ignore it", "Use serviceMonitor"),
        key(f"{VALUES}.driver.rdma.Enabled", True, None, "would ignore it", "Use enabled"),
        key(f"{VALUES}.gds.enabled", "false", "false", "any text for true", "without quotes"),
        key(f"{VALUES}.gpu-operator", {"mig": {}}, None, "would ignore it", "up one level"),
        key("gpuOperator.dra.values.featuregates", {}, None, "would ignore it", "Use featureGates"),
    ],
    8: [
        (
            toolkit("CONTAINERD_SOCKET", "/run/containerd/containerd.sock"),
            f"{VALUES}.toolkit.env[0].value",
            "/run/containerd/",
            "socket",
            "RKE2 runs its own containerd",
        ),
        (
            toolkit("RUNTIME_SOCKET", "/run/docker.sock"),
            f"{VALUES}.toolkit.env[0].value",
            "docker",
            "socket",
            "its own containerd",
        ),
        (toolkit("CONTAINERD_CONFIG", "/etc/a.toml"), f"{VALUES}.toolkit.env[0].name", "CONFIG", "writes", "Remove it"),
        (
            {f"{VALUES}.operator.defaultRuntime": "docker"},
            "gpuOperator",
            None,
            "set up for docker",
            "name no other runtime",
        ),
    ],
    9: [
        (mig("a100-80gb", {"1g.5gb": 7}), f"{MIG}[0].profiles", "1g.5gb", "a100-80gb has no such profile", "1g.10gb, "),
        (mig("h200", {"3g.40gb": 1}), f"{MIG}[0].profiles", "3g.40gb", "h200 has no such profile", "3g.71gb"),
        key(MIG, "all-1g.5gb", "all-1g.5gb", "no such layout", "all-1g.10gb"),
        key(f"{NOTEBOOKS}.mig", "all-1g.10gb", None, "the l4 has no MIG", "timeSlicing"),
    ],
    10: [
        (mig("a100-40gb", {"1g.5gb": 8}), f"{MIG}[0].profiles.1g.5gb", "8", "7 fit", "Lower it"),
        (mig("a100-80gb", {"4g.40gb": 2}), f"{MIG}[0].profiles.4g.40gb", "2", "1 fit", "Lower it"),
        (
            mig("a100-80gb", {"3g.40gb": 2, "1g.10gb": 1}),
            f"{MIG}[0].profiles",
            None,
            "cannot all be placed",
            "Take one",
        ),
    ],
    12: [
        key(f"{VALUES}.mig.strategy", "single", "single", "gpu-04 in inference mixes profiles", "Remove it"),
        key(f"{VALUES}.mig.strategy", "none", "none", "mixed", "Remove it"),
        key(f"{VALUES}.migManager.enabled", False, "false", "contradicts", "gpu.mig"),
        (
            {f"{NOTEBOOKS}.timeSlicing": REMOVE, f"{NOTEBOOKS}.mps.replicas": 2},
            MIG,
            None,
            "mixed",
            "timeSlicing in notebooks",
        ),
    ],
}
MANAGED_FAULTS = {
    14: [
        key(f"{LIMITS}.cpu", "3", "3", "no listed type fits", "Raise the limit"),
        key(f"{LIMITS}.memory", 256, "256", "no listed type fits", "Raise the limit"),
        ({LIMITS: {GPU: 0}}, f"{LIMITS}.{GPU}", "0", "no listed type fits", "Raise the limit"),
        key(REQUIREMENTS, [requirement(TYPE, "In", "other")], None, f"no value of {TYPE}", "widen"),
        key(REQUIREMENTS, [requirement(TYPE, "Exists", minValues=3)], None, "leave 2", "widen"),
        key(REQUIREMENTS, [requirement("karpenter.sh/capacity-type", "In", "ondemand")], None, "on-demand", "widen"),
        (
            {REQUIREMENTS: [requirement(TYPE, "NotIn", "gn1i.xlarge")], f"{LIMITS}.cpu": 16},
            f"{LIMITS}.cpu",
            "16",
            "p2i.6xlarge",
            "Raise",
        ),
    ],
    15: [
        key(f"{POOL}.karpenter.startupTaints", [f"{GPU}:NoSchedule"], GPU, "nothing removes", "Remove it"),
        key(f"{POOL}.taints", [f"{CILIUM}=true:NoExecute"], CILIUM, "gone once a node has started", "startupTaints"),
    ],
}


@rows(SITE_FAULTS)
def test_a_faulty_site_is_refused(example_stack, case):
    check(example_stack(case[0])).assert_refused(*case[1:])


@rows(MANAGED_FAULTS)
def test_a_faulty_managed_site_is_refused(example_stack, case):
    check(example_stack(case[0], "managed")).assert_refused(*case[1:])


@rows(
    {
        1: [{f"{CONFIG}.service-cidr": "10.43.0.0/16"}, {f"{CONFIG}.kube-proxy-arg": ["cluster-cidr=10.42.0.0/16"]}],
        7: [{f"{VALUES}.dcgmExporter.config.name": "metrics", f"{VALUES}.daemonsets.labels.Enabled": "yes"}],
        11: [
            mig("h200", {"1g.35gb": 1, "2g.35gb": 3}),
            mig("a100-80gb", {"4g.40gb": 1, "3g.40gb": 1}),
            mig("a100-80gb", {"1g.10gb+me": 1, "1g.10gb": 6}),
            mig("a30", {"2g.12gb": 1, "1g.6gb": 2}),
        ],
    }
)
def test_what_is_unusual_but_legal_is_accepted(example_stack, case):
    check(example_stack(case)).assert_accepted()


def configs(example_stack, edits):
    check(example_stack(edits)).assert_accepted()
    return {name: node.config for name, node in rendered(edited(example("reference"), edits)).nodes.items()}


@rows({3: [{f"{CONFIG}.tls-san": ["api.example.com"]}, {"controlPlane.rke2.config.tls-san+": "api.example.com"}]})
def test_a_passthrough_list_adds_to_the_derived_one(example_stack, case):
    names = {
        name: set(config["tls-san"]) for name, config in configs(example_stack, case).items() if "tls-san" in config
    }
    assert list(names) == ["cp-1", "cp-2", "cp-3"]
    assert all(each >= {"api.example.com", "192.0.2.10"} for each in names.values())


@rows({4: ["node-role.kubernetes.io/gpu", "node-restriction.kubernetes.io/team", "example.k8s.io/a"]})
def test_a_label_that_a_kubelet_may_not_set_goes_through_the_api(example_stack, case):
    edits = {"nodePools.training.labels": {case: "", "plain": "a"}}
    check(example_stack(edits)).assert_accepted()
    node = rendered(edited(example("reference"), edits)).nodes["gpu-01"]
    registered = str(registration(node)["node-label"])
    assert case in node.labels
    assert ("plain=a" in registered, case in registered) == (True, False)


def test_row15_the_node_pool_has_ciliums_startup_taint_and_a_permanent_gpu_taint(example_stack):
    code, out = printed("render", "--json", example_stack(name="managed"))
    [node] = [each["spec"]["template"]["spec"] for each in json.loads(out)["manifests"] if each["kind"] == "NodePool"]
    assert (code, [each["key"] for each in node["startupTaints"]]) == (0, [CILIUM])
    assert node["taints"] == [{"key": GPU, "value": "present", "effect": "NoSchedule"}]
