"""An RKE2 cluster that was built by hand, behind a balancer: first extended, then adopted and run."""

import base64
import json
import re
import sys

import pytest
import yaml

from gpuyard.kube.gpus import advertised
from gpuyard.kube.kubeconfig import expiry
from gpuyard.lab.build import twin_of
from gpuyard.lab.mirror import write_rke2_release
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.lab.workloads import eventually, nodes_by_name
from support.pods import node_of, start_pod
from support.sites import REMOVE, ROOT, edited
from support.stacks import gpuyard, has_rke2, must, must_fail, output, put, up

VERSION, NEXT_MINOR, BALANCER = "v1.35.7+rke2r1", "v1.36.1+rke2r1", "192.0.2.10"
THEIRS = {"cp-1": {"address": "192.0.2.11", "kind": "vm"}, "app-1": {"address": "192.0.2.15", "kind": "vm"}}
NEW = {f"gpu-{n}": {"address": f"192.0.2.2{n}", "kind": "metal", "gpus": {"model": "l4"}} for n in range(1, 7)}
WHOLE = {
    "name": "theirs",
    "ssh": {"user": "ops"},
    "rke2": {"version": VERSION, "endpoint": {"address": BALANCER}},
    "hosts": THEIRS | NEW,
    "controlPlane": {"hosts": {"names": ["cp-1"]}},
    "nodePools": {"default": {"hosts": {"names": ["app-1"]}}, "gpu": {"hosts": {"names": list(NEW)}, "gpu": {}}},
}
EXTENSION = edited(
    overlaid(WHOLE),
    {
        "name": "annex",
        "existingCluster": {"context": "lab"},
        "rke2.agentToken": {"secret": "join"},
        "controlPlane": REMOVE,
        "nodePools.gpu.gpu.timeSlicing.replicas": 4,
        "nodePools.default": REMOVE,
        **{f"hosts.{name}": REMOVE for name in THEIRS},
    },
)
ADOPTION = edited(overlaid(WHOLE), {"hosts": THEIRS, "nodePools.gpu": REMOVE})
CHART_CONFIG = {
    "apiVersion": "helm.cattle.io/v1",
    "kind": "HelmChartConfig",
    "metadata": {"name": "rke2-cilium", "namespace": "kube-system"},
    "spec": {"valuesContent": "kubeProxyReplacement: true"},
}
FILES = {
    "cp-1": {
        "/etc/rancher/rke2/config.yaml": f"token: their-token\ncni: cilium\ntls-san: {BALANCER}\ncluster-init: true\n",
        "/etc/rancher/rke2/config.yaml.d/90-mode.yaml": "write-kubeconfig-mode: 0640\n",
        "/var/lib/rancher/rke2/server/manifests/rke2-cilium-config.yaml": yaml.safe_dump(CHART_CONFIG),
    },
    "app-1": {"/etc/rancher/rke2/config.yaml": f"server: https://{BALANCER}:9345\ntoken: their-token\n"},
}


@pytest.fixture(scope="module")
def lab(host_tools, tmp_path_factory):
    with twin_of(WHOLE, tmp_path_factory.mktemp("others") / "lab", ROOT, host_tools) as lab:
        write_rke2_release(lab.folder / "mirror/rke2", NEXT_MINOR)
        tarball = lab.folder / "mirror/rke2" / VERSION / "rke2.linux-amd64.tar.gz"
        for host, unit in {"cp-1": "rke2-server", "app-1": "rke2-agent"}.items():
            lab.run("tar", "-xzf", tarball, "-C", f"/run/lab/hosts/{host}/root/usr/local")
            for path, text in FILES[host].items():
                put(lab, host, path, text)
            lab.on_host(host, "systemctl", "daemon-reload")
            lab.on_host(host, "systemctl", "enable", "--now", unit)
        eventually(lab, "the lab can see the cluster", (lab.folder / "kubeconfig").exists)
        yield lab


def their_token(lab, name):
    return lab.on_host("cp-1", "cat", f"/var/lib/rancher/rke2/server/{name}")


def test_of_six_new_hosts_five_join_their_servers_although_the_first_is_broken(lab):
    lab.on_host("gpu-1", "systemctl", "stop", "ssh")
    lab.configure("annex", EXTENSION)
    lab.set_secret("join", their_token(lab, "agent-token"))
    assert "gpu-1: [ssh-failed]" in must_fail(up(lab, "--parallel", "2"))
    gpus = {name: advertised(node) for name, node in nodes_by_name(lab).items()}
    assert gpus == {"cp-1": 0, "app-1": 0} | dict.fromkeys(list(NEW)[1:], 4)
    assert "Accepted" not in lab.on_host("cp-1", "journalctl", "--unit=ssh")


def test_our_hosts_do_not_get_ahead_of_their_servers(lab):
    lab.on_host("gpu-1", "systemctl", "start", "ssh")
    lab.configure("annex", edited(EXTENSION, {"rke2.version": NEXT_MINOR}))
    assert "[ahead-of-servers]" in must_fail(up(lab))
    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes_by_name(lab).values()} == {VERSION}


def test_teardown_takes_ours_out_and_leaves_theirs(lab):
    lab.configure("annex", EXTENSION)
    must(gpuyard(lab, "teardown", "annex", "--confirm", "annex"))
    assert (sorted(nodes_by_name(lab)), [host for host in NEW if has_rke2(lab, host)]) == (["app-1", "cp-1"], [])
    assert lab.get("deployments", "--all-namespaces")["items"] == []


def test_adoption_needs_the_token_and_a_site_that_says_what_runs(lab):
    start_pod(lab, "on-the-server", {"nodeName": "cp-1"}, gpu=None)
    lab.configure("theirs", ADOPTION)
    assert "[foreign-rke2] it is a server whose token is not the site's" in must_fail(up(lab))

    lab.set_secret("token", their_token(lab, "token"))
    lab.configure("theirs", edited(ADOPTION, {"rke2.token": {"secret": "token"}, "rke2.cni": "cilium"}))
    said = must_fail(up(lab))
    assert "[adopt-token]" in said
    assert 'write-kubeconfig-mode: "0640", and the site gives nothing' in said
    assert "rke2-cilium have kubeProxyReplacement" in said
    assert "would evict default/on-the-server" in said
    assert lab.on_host("cp-1", "ls", "/etc/rancher/rke2").split() == ["config.yaml", "config.yaml.d", "rke2.yaml"]


ADOPTED = edited(
    ADOPTION,
    {
        "rke2.token": {"secret": "token"},
        "rke2.agentToken": {"secret": "join"},
        "rke2.cni": "cilium",
        "rke2.chartValues.rke2-cilium.kubeProxyReplacement": True,
        "controlPlane.rke2.config.write-kubeconfig-mode": "0640",
        "nodePools.default.hosts.names": list(THEIRS),
    },
)


def test_an_adopted_cluster_is_neither_reinstalled_nor_restarted(lab):
    lab.configure("theirs", ADOPTED)
    lab.set_secret("join", their_token(lab, "agent-token"))
    assert "fetching" not in must(up(lab))
    assert [starts(lab, host) for host in THEIRS] == [1, 1]
    assert node_of(lab, "on-the-server")["metadata"]["labels"]["gpuyard.io/pool"] == "default"
    kept = lab.on_host("app-1", "cat", "/etc/rancher/rke2/before-gpuyard/config.yaml")
    assert kept == FILES["app-1"]["/etc/rancher/rke2/config.yaml"]


def test_a_kubeconfig_that_is_about_to_expire_is_fetched_again(lab):
    stored = output(lab, "kubeconfig")
    certificate = yaml.safe_load(stored)["users"][0]["user"]["client-certificate-data"]
    tls = "/run/lab/hosts/cp-1/root/var/lib/rancher/rke2/server/tls"
    signed = ("-CA", f"{tls}/server-ca.crt", "-CAkey", f"{tls}/server-ca.key", "-days", "30")
    ageing = lab.run("openssl", "x509", *signed, stdin=base64.b64decode(certificate).decode()).stdout
    exported = lab.run("pulumi", "stack", "export", "--show-secrets").stdout
    lab.run(
        "pulumi", "stack", "import", stdin=exported.replace(certificate, base64.b64encode(ageing.encode()).decode())
    )

    assert "the stored kubeconfig expires on" in must(up(lab))
    assert output(lab, "kubeconfig") == stored


def test_rotating_certificates_renews_the_kubeconfig(lab):
    before = output(lab, "kubeconfig")
    must(gpuyard(lab, "rotate", "theirs", "certificates", "--yes"))
    assert expiry(output(lab, "kubeconfig")) > expiry(before)
    assert [starts(lab, host) for host in THEIRS] == [2, 2]
    assert (
        "tolerations" in lab.get("helmchartconfig", "rke2-cilium", "--namespace=kube-system")["spec"]["valuesContent"]
    )
    must(up(lab, "--expect-no-changes"))


def test_given_tokens_are_rotated_only_to_new_values_and_the_agents_get_their_own(lab):
    said = must_fail(gpuyard(lab, "rotate", "theirs", "tokens", "--yes"))
    assert re.findall(r"- (rke2\.\w+)", said) == ["rke2.token", "rke2.agentToken"]
    new = {"token": 'it\'s $(a) "new" one\\', "join": 'and, "another"'}
    for name, value in new.items():
        lab.set_secret(name, value)
    must(gpuyard(lab, "rotate", "theirs", "tokens", "--yes"))
    assert [their_token(lab, name).strip().split(":", 3)[3] for name in ("token", "agent-token")] == list(new.values())


def test_a_minor_upgrade_is_undone_by_its_snapshot(lab):
    lab.run("kubectl", "create", "configmap", "before")
    lab.configure("theirs", edited(ADOPTED, {"rke2.version": NEXT_MINOR}))
    must(up(lab))
    lab.run("kubectl", "delete", "configmap", "before")
    lab.configure("theirs", ADOPTED)
    assert "`gpuyard restore`" in must_fail(up(lab))
    snapshot = json.loads(must(gpuyard(lab, "snapshot", "theirs", "--list", "--json")))[-1]
    lab.run(sys.executable, "-m", "zipfile", "-c", lab.folder / "copy", f"/run/lab/hosts/cp-1/root{snapshot['path']}")

    must(gpuyard(lab, "restore", "theirs", lab.folder / "copy", "--confirm", "theirs"))

    assert {node["status"]["nodeInfo"]["kubeletVersion"] for node in nodes_by_name(lab).values()} == {VERSION}
    assert lab.get("configmap", "before")["metadata"]["name"] == "before"


def test_a_worker_that_was_rebuilt_joins_again_under_its_old_name(lab):
    before = nodes_by_name(lab)["app-1"]["metadata"]["uid"]
    lab.on_host("app-1", "rke2-uninstall.sh")
    lab.configure("theirs", edited(ADOPTED, {"hosts.app-1.revision": 1}))
    must(up(lab))
    assert nodes_by_name(lab)["app-1"]["metadata"]["uid"] != before
