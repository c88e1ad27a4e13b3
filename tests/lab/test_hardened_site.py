"""An offline CIS site behind a proxy, with a private CA. Each story starts where the last one ended."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.render.hardening import CIS_SYSCTLS, SYSCTL_FILE
from gpuyard.waiting import Failure
from support.certificates import certificate
from support.pods import node_of, start_pod
from support.sites import ROOT, edited
from support.stacks import gpuyard, has_rke2, must, must_fail, state, up

VERSION, PULL, LOGIN = "v1.35.7+rke2r1", 'a: "quince" #1', "p@ss/$medlar 1"
HOSTS = ("cp-1", "gpu-01")
SITE = {
    "name": "vault",
    "environment": "development",
    "ssh": {"user": "ops"},
    "rke2": {"version": VERSION, "ingress": {"controller": "traefik", "pool": "gpus"}},
    "hosts": {
        "cp-1": {"address": "192.0.2.11", "kind": "vm"},
        "gpu-01": {"address": "192.0.2.21", "kind": "metal", "gpus": {"model": "l4", "count": 2}},
    },
    "controlPlane": {"hosts": {"names": ["cp-1"]}},
    "nodePools": {
        "gpus": {"hosts": {"names": ["gpu-01"]}, "gpu": {"taint": False, "driver": {"source": "preinstalled"}}}
    },
    "inferenceServices": {"chat": {"image": "example.com/chat:1.0", "pool": "gpus"}},
}
PRIVATE = {
    "offline": True,
    "mirrors.rke2": {"url": "https://mirror.example.com"},
    "hardening": {"cis": True, "secretsEncryption": True, "selinux": "auto", "firewall": "manage"},
    "caFiles": ["company-ca.pem"],
    "proxy": {"url": "http://198.51.100.254:3128", "user": "nodes", "password": {"secret": "proxy"}},
    "registries": {
        "*": {"mirrors": ["https://registry.example.com"]},
        "registry.example.com": {"user": "pull", "password": {"secret": "registry"}},
    },
}


@pytest.fixture(scope="module")
def lab(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("hardened") / "lab", ROOT, host_tools) as lab:
        authority, key = certificate("mirror.example.com")
        (lab.project / "stacks/company-ca.pem").write_text(authority)
        (lab.folder / "mirror.pem").write_text(authority + key)
        served = (lab.folder / "mirror/rke2", lab.folder / "mirror.pem", f"nodes:{LOGIN}")
        lab.spawn("proxy", sys.executable, ROOT / "tests/lab/programs/company_proxy.py", *served)
        configure(lab, {})
        lab.set_secret("registry", PULL)
        lab.set_secret("proxy", LOGIN)
        yield lab


def configure(lab, edits):
    lab.configure("vault", edited(edited(overlaid(SITE), PRIVATE), edits))


def this_kernel():
    return {key: Path("/proc/sys", *key.split(".")).read_text() for key in CIS_SYSCTLS}


def test_a_corrupt_artifact_is_refused_before_anything_is_installed(lab):
    tarball = lab.folder / "mirror/rke2" / VERSION / "rke2.linux-amd64.tar.gz"
    whole = tarball.read_bytes()
    tarball.write_bytes(whole[:-1])
    said = must_fail(up(lab))
    tarball.write_bytes(whole)
    assert "[checksum-mismatch] rke2.linux-amd64.tar.gz" in said
    assert not any(has_rke2(lab, host) for host in HOSTS)
    assert (
        lab.on_host("cp-1", "find", "/etc/sysctl.d", "/etc/default", "-name", "*gpuyard*", "-o", "-name", "rke2*") == ""
    )
    assert "etcd" not in lab.on_host("cp-1", "cat", "/etc/passwd")


def test_it_comes_up_and_this_machines_kernel_is_left_alone(lab):
    before = this_kernel()
    said = must(up(lab, "--policy-pack", "policies", "--diff"))
    assert this_kernel() == before
    for host in HOSTS:
        assert "kernel.panic=10\n" in lab.on_host(host, "cat", SYSCTL_FILE)
        registries = yaml.safe_load(lab.on_host(host, "cat", "/etc/rancher/rke2/registries.yaml"))
        assert registries["configs"]["registry.example.com"]["auth"] == {"username": "pull", "password": PULL}
    private = ("/etc/rancher/rke2/registries.yaml", "/etc/default/rke2-agent")
    assert lab.on_host("gpu-01", "stat", "--format=%a", *private).split() == ["600", "600"]
    assert [word for word in ("quince", "medlar") if word in said + json.dumps(state(lab))] == []
    assert "192.0.2.11:9345" not in (lab.folder / "proxy.log").read_text()


def test_our_pods_run_where_an_ordinary_one_is_refused(lab):
    with pytest.raises(Failure, match='violates PodSecurity "restricted'):
        start_pod(lab, "ordinary")
    assert lab.get("deployment", "chat", "--namespace=inference")["status"]["readyReplicas"] == 1
    assert "CUDA ran on gpu-01" in must(gpuyard(lab, "doctor", "vault", "--smoke", "--smoke-timeout=60s"))


def test_what_is_undone_on_a_host_is_drift_that_rke2_would_not_start_with(lab):
    lab.on_host("gpu-01", "/usr/sbin/sysctl", "-w", "kernel.panic=0")
    lab.on_host("gpu-01", "sed", "-i", "s/3128/8080/", "/etc/default/rke2-agent")
    with pytest.raises(Failure, match=r"invalid kernel parameter value kernel\.panic=0"):
        lab.on_host("gpu-01", "/usr/local/bin/rke2", "agent")
    said = gpuyard(lab, "plan", "vault", "--live")[1]
    assert "cis-unprepared" in said
    assert "/etc/default/rke2-agent differs" in said


def test_a_change_restarts_each_node_once_and_takes_back_what_was_given(lab):
    before = {host: starts(lab, host) for host in HOSTS}
    configure(lab, {"hardening.cis": False, "proxy": None, "caFiles": []})
    must(up(lab))
    assert {host: starts(lab, host) - before[host] for host in HOSTS} == dict.fromkeys(HOSTS, 1)
    left = ("-name", "rke2-agent", "-o", "-name", "*gpuyard-c*", "-o", "-name", "gpuyard.crt")
    assert lab.on_host("gpu-01", "find", "/etc", "/usr/local/share", *left) == ""


def test_cis_is_not_turned_on_under_pods_that_could_not_come_back(lab):
    start_pod(lab, "ordinary")
    node_of(lab, "ordinary")
    before = starts(lab, "cp-1")
    configure(lab, {"proxy": None, "caFiles": []})
    assert "[pod-security] under hardening.cis, pods of default could not" in must_fail(up(lab))
    assert starts(lab, "cp-1") == before
