"""The Kubernetes components on someone else's cluster: a real API server, and the real Karpenter."""

import json

import pytest

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site.source import read_site
from support.docs import code_blocks
from support.pods import node_of, start_pod
from support.sites import EXISTING_CLUSTER, REMOVE, ROOT, edited
from support.stacks import apply, changed, gpuyard, must, must_fail, output, pulumi, state, up

SITE = read_site(EXISTING_CLUSTER).document
NO_KARPENTER = {"karpenter": REMOVE, "nodePools.burst": REMOVE}
KWOK = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}


@pytest.fixture
def lab(tools, tmp_path):
    with twin_of(SITE, tmp_path / "lab", ROOT, tools) as lab:
        yield lab


def configure(lab, edits, stack="ours"):
    lab.configure(stack, edited(overlaid(SITE), edits))


def their_workload(kind, name, labels, command):
    pod = {"tolerations": [{"operator": "Exists"}], "containers": [{"name": "a", "image": "a", "command": [command]}]}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "kube-system", "labels": labels},
        "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
    }


def test_neither_a_second_operator_nor_a_second_nfd_is_installed(lab):
    operator = their_workload("Deployment", "theirs", {"app.kubernetes.io/component": "gpu-operator"}, "gpu-operator")
    apply(lab, operator, their_workload("DaemonSet", "their-nfd", {}, "nfd-worker"))
    configure(lab, NO_KARPENTER)
    assert "Deployment kube-system/theirs. Set gpuOperator.mode: existing" in must_fail(up(lab))
    lab.run("kubectl", "delete", "deployment", "theirs", "--namespace=kube-system")
    assert "DaemonSet kube-system/their-nfd. Set gpuOperator.values.nfd.enabled: false" in must_fail(up(lab))
    assert "gpu-operator" not in lab.run("kubectl", "get", "namespaces").stdout

    configure(lab, NO_KARPENTER | {"gpuOperator.mode": "existing"})
    assert "has no GPU Operator" in must_fail(up(lab))

    configure(lab, NO_KARPENTER | {"gpuOperator.values.nfd.enabled": False})
    must(up(lab))
    assert "node-feature-discovery" not in lab.run("kubectl", "get", "daemonsets", "--all-namespaces").stdout
    assert advertised(nodes_by_name(lab)["training-1"]) == 8

    # To another stack, this operator is someone else's.
    configure(
        lab, NO_KARPENTER | {"gpuOperator.mode": "existing", "nodePools.training.taints": ["new:NoSchedule"]}, "other"
    )
    assert (
        "no GPUs on training-1, training-2: [taint-not-tolerated] the operands do not tolerate new:NoSchedule"
        in must_fail(up(lab))
    )
    configure(lab, NO_KARPENTER | {"gpuOperator.mode": "existing"}, "other")
    must(up(lab))


def test_each_missing_part_of_karpenter_is_named(lab):
    def attempt(node_class, **edits):
        pool = {"nodePools.burst.karpenter.nodeClass": REMOVE, "nodePools.burst.karpenter.nodeClassRef": node_class}
        configure(lab, {"nodePools.training": REMOVE, "gpuOperator.mode": "none"} | pool | edits)
        return up(lab)

    assert "pool burst: this cluster has no Karpenter" in must_fail(attempt(KWOK, karpenter=REMOVE))
    stopped = {"karpenter.values.replicas": 0, "karpenter.timeout": "10s"}
    assert "no kind EC2NodeClass" in must_fail(attempt(KWOK | {"kind": "EC2NodeClass"}, **stopped))
    assert "no KWOKNodeClass named gpu (found: default)" in must_fail(attempt(KWOK | {"name": "gpu"}, **stopped))
    assert "check that its controller runs" in must_fail(attempt(KWOK, **stopped))
    must(attempt(KWOK))
    must(up(lab, "--expect-no-changes"))


def test_a_secret_kubeconfig_a_wrong_selector_and_the_managed_stacks_policies(lab):
    configure(lab, {"existingCluster.context": "elsewhere"} | NO_KARPENTER, "wrong-context")
    assert "elsewhere" in must_fail(up(lab))

    secret = {"existingCluster.kubeconfig": {"secret": "cluster"}, "karpenter.values.key": {"secret": "cloud"}}
    configure(lab, secret | {"nodePools.training.nodes.selector": {"example.com/group": "h200"}})
    kubeconfig = (lab.folder / "kubeconfig").read_text()
    lab.set_secret("cluster", kubeconfig)
    lab.set_secret("cloud", "hunter2")
    assert "no node has the labels example.com/group=h200" in must_fail(up(lab))
    configure(lab, secret)
    must(pulumi(lab, "up", "--yes", "--policy-pack", "policies"))
    plain = json.dumps(state(lab))
    assert "hunter2" not in plain
    assert json.loads(kubeconfig)["users"][0]["user"]["client-key-data"] not in plain
    assert changed(must(pulumi(lab, "up", "--yes", "--expect-no-changes"))) == set()


def test_pools_leave_through_state_absent_and_may_then_be_deleted(lab):
    configure(lab, {})
    must(up(lab))
    start_pod(lab, "job", output(lab, "pools")["burst"])
    launched = node_of(lab, "job")["metadata"]["name"]
    configure(lab, {"nodePools.burst.state": "absent", "nodePools.training": {"state": "absent"}})
    must(up(lab))
    nodes = nodes_by_name(lab)
    assert (launched in nodes, lab.get("nodepools")["items"], nodes["training-1"]["spec"].get("taints")) == (
        False,
        [],
        None,
    )
    assert "gpuyard.io/pool" not in nodes["training-1"]["metadata"]["labels"]
    must(up(lab, "--expect-no-changes"))
    configure(lab, {"nodePools": {}})
    must(up(lab))


def test_a_new_name_or_a_context_of_another_cluster_is_refused_and_teardown_can_spare_karpenter(lab):
    configure(lab, {})
    must(up(lab))
    configure(lab, {"name": "renamed"})
    assert f"the cluster is live as {SITE['name']}" in must_fail(up(lab))
    exported = lab.run("pulumi", "stack", "export").stdout
    ours = lab.get("namespace", "kube-system")["metadata"]["uid"]
    lab.run("pulumi", "stack", "import", stdin=exported.replace(ours, "the-earlier-cluster"))
    configure(lab, {"existingCluster.kubeconfig": "../kubeconfig"})
    assert "leads to another cluster" in must_fail(up(lab))
    assert "leads to another cluster" in must_fail(gpuyard(lab, "teardown", "ours", "--confirm", SITE["name"]))

    lab.run("pulumi", "stack", "import", stdin=exported)
    must(gpuyard(lab, "teardown", "ours", "--confirm", SITE["name"], "--leave-karpenter-nodes"))
    left = lab.get("deployments,nodepools", "--all-namespaces")["items"]
    assert [each["metadata"]["name"] for each in left] == ["karpenter", "burst"]
    assert "gpuyard.io/pool" not in nodes_by_name(lab)["training-1"]["metadata"]["labels"]


def test_the_docs_example_of_the_gpu_components_alone_runs_in_a_namespace_that_is_there_already(lab):
    lab.run("kubectl", "create", "namespace", "gpu-operator")
    lab.run("kubectl", "label", "namespace", "gpu-operator", "pod-security.kubernetes.io/enforce=restricted")
    [example] = code_blocks("docs/components.md", "python")
    (lab.project / "__main__.py").write_text(example)
    (lab.project / "Pulumi.yaml").write_text("{name: theirs, runtime: {name: python, options: {virtualenv: .venv}}}")
    lab.run("pulumi", "stack", "init", "alone")
    lab.run("pulumi", "config", "set-all", "--plaintext=context=lab", "--plaintext=charts=../mirror/charts")
    must(pulumi(lab, "up", "--yes", "--policy-pack", "policies"))
    start_pod(lab, "cpu-job")
    [trainer] = lab.get("pods", "--selector=app=trainer")["items"]
    assert trainer["spec"]["nodeName"] in ("training-1", "training-2")
    assert node_of(lab, "cpu-job")["metadata"]["name"] == "system-1"
