"""The demo, and then life on the cluster that it built."""

import json
import os
import re
import subprocess

import pytest
import yaml

from gpuyard.kube.gpus import advertised
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.lab.twin import Lab
from gpuyard.lab.workloads import eventually, nodes_by_name
from support.docs import code_blocks
from support.pods import node_of, start_pod
from support.sites import REMOVE, ROOT, local
from support.stacks import changed, gpuyard, has_rke2, must, must_fail, output, pulumi, state, up, use_program

MEMBERS = ["app-1", "cp-1", "cp-2", "cp-3", "gpu-01", "gpu-02"]


@pytest.fixture(scope="module")
def demo(host_tools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "lab"
    there = {"cwd": ROOT, "env": os.environ | {"LAB_FOLDER": str(folder)}}
    try:
        result = subprocess.run(["make", "demo", "KEEP=1"], capture_output=True, text=True, **there)
        assert result.returncode == 0, result.stdout + result.stderr
        yield Lab.find(folder), result.stdout
    finally:
        subprocess.run(["make", "lab-down"], check=True, **there)


@pytest.fixture
def lab(demo):
    use_program(demo[0])
    demo[0].configure("local", overlaid(local()))
    return demo[0]


def test_it_shows_the_site_first_and_ends_as_the_readme_says(demo):
    def lines(text):
        """Karpenter makes up a name, and the scheduler may take either host."""
        text = re.sub(r"gpu-0[12]$", "GPU", re.sub(r"burst-(?!job)\w+", "BURST", text), flags=re.MULTILINE)
        return {" ".join(line.split()) for line in text.splitlines()}

    said, [promised] = demo[1], code_blocks("README.md", "text")
    assert said.index("16 x h100-80gb") < said.index("== The tools") < said.index("gpuyard@")
    assert lines(said[said.index("NODE  ") : said.index("Overlaid:")]) == lines(promised) | {""}
    assert "Simulated: RKE2; kubelets" in said


def test_the_members_are_nodes_and_karpenters_node_has_gone(lab):
    assert sorted(nodes_by_name(lab)) == MEMBERS
    members = lab.on_host("cp-1", "/opt/lab/images/etcdctl", "member", "list").splitlines()
    assert sorted((line.split(", ")[2], line.split(", ")[-1]) for line in members) == [
        (f"cp-{n}", "false") for n in "123"
    ]


def test_each_host_has_a_pool_or_is_free_and_untouched(lab):
    assert output(lab, "hosts") == dict.fromkeys(["cp-1", "cp-2", "cp-3"], "control-plane") | {
        "app-1": "default",
        "gpu-01": "training",
        "gpu-02": "training",
        "gpu-03": "free",
    }
    assert "Accepted" not in lab.on_host("gpu-03", "journalctl", "--no-pager", "--unit=ssh")


def test_a_second_up_changes_nothing(lab):
    must(pulumi(lab, "up", "--yes", "--expect-no-changes", "--policy-pack", "policies"))


def test_agents_never_get_the_server_token_and_no_secret_is_in_the_plain(lab, demo):
    server = yaml.safe_load(lab.on_host("cp-2", "cat", "/etc/rancher/rke2/config.yaml"))
    client_key = yaml.safe_load(output(lab, "kubeconfig"))["users"][0]["user"]["client-key-data"]
    agent = next(each for each in state(lab, "--show-secrets") if each["urn"].endswith("::gpu-01"))
    assert server["agent-token"] in json.dumps(agent)
    assert server["token"] not in json.dumps(agent)
    search = ("grep", "-rlFf", "-", "/etc", "/var/lib/rancher", "/var/log", "/home")
    assert lab.on_host("gpu-01", *search, stdin=server["agent-token"]) == "/etc/rancher/rke2/config.yaml\n"
    assert lab.on_host("gpu-01", *search, stdin=server["token"], check=False) == ""
    assert lab.on_host("gpu-01", "stat", "-c%a", "/etc/rancher/rke2/config.yaml") == "600\n"
    plain = json.dumps(state(lab)) + demo[1] + lab.on_host("cp-2", "journalctl", "--no-pager")
    assert [secret for secret in (server["token"], server["agent-token"], client_key) if secret in plain] == []


def test_gpuyard_kubeconfig_merges_a_working_context(lab):
    file = lab.folder / "mine"
    file.write_text(yaml.safe_dump({"contexts": [{"name": "home", "context": {}}], "current-context": "home"}))
    lab.run("gpuyard", "kubeconfig", "local", "--output", file)
    kubectl = ("kubectl", "--kubeconfig", file)
    assert lab.run(*kubectl, "config", "get-contexts", "--output=name").stdout.split() == ["home", "local"]
    assert "node/gpu-01" in lab.run(*kubectl, "--context=local", "get", "nodes", "--output=name").stdout


def test_the_secret_for_argo_cd_holds_the_clusters_login(lab):
    secret = lab.run("gpuyard", "kubeconfig", "local", "--argocd").stdout
    lab.run("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-", stdin=secret)
    data, user = yaml.safe_load(secret)["stringData"], yaml.safe_load(output(lab, "kubeconfig"))["users"][0]["user"]
    assert (data["name"], data["server"]) == ("local", "https://192.0.2.11:6443")
    assert json.loads(data["config"])["tlsClientConfig"]["keyData"] == user["client-key-data"]


def test_without_a_toleration_up_fails_and_names_the_nodes_and_a_revert_mends_them(lab):
    use_program(lab, "without_team_toleration.py")
    said = must_fail(up(lab))
    for node in ("gpu-01", "gpu-02"):
        assert f"{node}: no GPUs: [taint-not-tolerated] the operands do not tolerate team=research:NoSchedule" in said
    eventually(lab, "the GPUs are gone", lambda: not any(map(advertised, nodes_by_name(lab).values())))
    assert lab.get("clusterpolicy", "cluster-policy")["status"]["state"] == "ready"
    assert "gpu-01: no GPUs" in must_fail(up(lab))

    use_program(lab)
    must(up(lab))
    assert [advertised(nodes_by_name(lab)[node]) for node in ("gpu-01", "gpu-02")] == [8, 8]


def test_labels_follow_the_site_with_no_restart(lab):
    lab.run("kubectl", "label", "node", "app-1", "theirs=kept")
    for labels in ({"node-role.kubernetes.io/apps": ""}, {}):
        lab.configure("local", overlaid(local({"nodePools.default.labels": labels})))
        assert changed(must(up(lab))) == {"local/ledger", "app-1"}
        present = nodes_by_name(lab)["app-1"]["metadata"]["labels"]
        assert ("node-role.kubernetes.io/apps" in present, present["theirs"]) == (bool(labels), "kept")
    assert starts(lab, "app-1") == 1


def test_a_preview_warns_of_what_we_the_operator_and_karpenter_would_do(lab):
    lab.configure(
        "local", overlaid(local({"nodePools.burst.taints": ["spot:NoSchedule"], "nodePools.training.revision": 1}))
    )
    said = must(pulumi(lab, "preview"))
    assert "in this order: gpu-01, gpu-02" in said
    assert "the operator restarts its pods on every GPU node" in said
    assert "Karpenter may replace the pool's nodes" in said


def test_what_would_hurt_is_refused_even_without_a_preview(lab):
    before = state(lab)
    lab.configure("local", overlaid(local({"nodePools.burst": REMOVE, "hosts.gpu-01": REMOVE})))
    said = must_fail(up(lab))
    assert "nodePools.burst" in said
    assert "gpu-01" in said
    assert {each["urn"] for each in state(lab)} == {each["urn"] for each in before}


def test_destroy_leaves_the_cluster_running(lab):
    must(pulumi(lab, "destroy", "--yes", "--skip-preview"))
    assert lab.get("nodepool", "burst")["spec"]["limits"] == {"nvidia.com/gpu": "4"}
    assert lab.get("deployment", "gpu-operator", "--namespace=gpu-operator")["status"]["readyReplicas"] == 1
    assert [starts(lab, host) for host in MEMBERS] == [1] * 6


def test_the_next_up_takes_it_all_back_and_can_change_it(lab):
    def identities():
        return [each["metadata"]["uid"] for each in lab.get("deployments,nodepools", "--all-namespaces")["items"]]

    before = identities()
    lab.configure("local", overlaid(local({"nodePools.burst.karpenter.limits": {"nvidia.com/gpu": "2"}})))
    must(up(lab))
    assert (identities(), [starts(lab, host) for host in MEMBERS]) == (before, [1] * 6)
    assert lab.get("nodepool", "burst")["spec"]["limits"] == {"nvidia.com/gpu": "2"}


def test_teardown_has_karpenter_delete_its_nodes_before_the_cluster_goes(lab):
    start_pod(lab, "late", output(lab, "pools")["burst"])
    launched = node_of(lab, "late")["metadata"]["name"]
    said = must(gpuyard(lab, "teardown", "local", stdin="local\n"))
    assert said.index("Karpenter still has burst-") < said.index("uninstalling")
    log = (lab.folder / "controllers.log").read_text().splitlines()
    assert any("deleted node" in line and launched in line for line in log)
    assert [host for host in MEMBERS if has_rke2(lab, host)] == []
