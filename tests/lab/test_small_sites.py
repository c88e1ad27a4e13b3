"""The arm64 stack with its downloads, and the cluster's parts in someone else's program."""

import sys

import pytest

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from support.pods import node_of, start_pod
from support.sites import ROOT, edited, stack
from support.stacks import must, must_fail, output, up, use_program

VERSION = "v1.35.7+rke2r1"
WEB = "http://198.51.100.254:8000"


def test_the_arm64_stack_from_a_web_mirror(host_tools, tmp_path):
    with twin_of(stack("edge"), tmp_path / "lab", ROOT, host_tools) as lab:
        lab.spawn("web", sys.executable, "-m", "http.server", "8000", "--directory", lab.folder / "mirror/rke2")
        edits = {
            "mirrors.rke2": {"url": WEB},
            "rke2.token": {"secret": "token"},
            "rke2.chartValues.rke2-canal": {"note": {"secret": "token"}},
            "gpuOperator.values.cdi.nriPluginEnabled": True,
        }
        lab.configure("edge", edited(overlaid(stack("edge")), edits))
        lab.set_secret("token", "our own token")
        tarball = lab.folder / "mirror/rke2" / VERSION / "rke2.linux-arm64.tar.gz"
        whole = tarball.read_bytes()

        tarball.unlink()
        assert (
            f"[download-failed] the host cannot download {WEB}/v1.35.7%2Brke2r1/rke2.linux-arm64.tar.gz"
            in must_fail(up(lab))
        )
        tarball.write_bytes(whole + b"\0")
        assert "[checksum-mismatch] rke2.linux-arm64.tar.gz" in must_fail(up(lab))
        assert lab.on_host("edge-1", "find", "/usr/local", "/var/lib", "/etc", "-name", "rke2*") == ""
        tarball.write_bytes(whole)
        must(up(lab, "--policy-pack", "policies"))

        nodes = nodes_by_name(lab).values()
        assert [(n["status"]["nodeInfo"]["architecture"], advertised(n), n["spec"].get("taints")) for n in nodes] == [
            ("arm64", 1, None)
        ] * 2
        for name in ("one", "two"):
            start_pod(lab, name, output(lab, "pools")["default"])
        assert {node_of(lab, name)["metadata"]["name"] for name in ("one", "two")} == {"edge-1", "edge-2"}
        files = lab.on_host(
            "edge-1", "grep", "-rl", "our own token", "/etc/rancher", "/var/lib/rancher/rke2/server/manifests"
        )
        assert len(files.split()) == 2

        lab.set_secret("token", "another token")
        assert "[token-changed]" in must_fail(up(lab))


@pytest.fixture
def two_hosts(host_tools, tmp_path):
    site = {
        "name": "parts",
        "ssh": {"user": "ops"},
        "rke2": {"version": VERSION, "endpoint": {"address": "192.0.2.10", "vip": True}},
        "hosts": {"cp-1": {"address": "192.0.2.11", "kind": "vm"}, "app-1": {"address": "192.0.2.15", "kind": "vm"}},
        "controlPlane": {"hosts": {"names": ["cp-1"]}},
        "nodePools": {"apps": {"hosts": {"names": ["app-1"]}}},
    }
    with twin_of(site, tmp_path / "lab", ROOT, host_tools) as lab:
        lab.configure("parts", edited(overlaid(site), {"gpuOperator": {"mode": "install"}}))
        yield lab


def test_control_plane_and_worker_group_work_alone(two_hosts):
    lab = two_hosts
    use_program(lab, "cluster_parts_alone.py")
    lab.on_host("app-1", "ip", "route", "add", "prohibit", "192.0.2.11")
    assert "app-1 cannot reach cp-1 (192.0.2.11) on TCP 9345, 6443" in must_fail(up(lab))
    lab.on_host("app-1", "ip", "route", "delete", "prohibit", "192.0.2.11")
    must(up(lab))
    assert nodes_by_name(lab)["app-1"]["metadata"]["labels"]["gpuyard.io/pool"] == "apps"
    must(up(lab, "--expect-no-changes"))


def test_with_no_untainted_node_the_run_stops_before_helm_can_time_out(two_hosts):
    two_hosts.on_host("app-1", "systemctl", "stop", "ssh")
    said = must_fail(up(two_hosts))
    assert "app-1: [ssh-failed]" in said
    assert "Release" not in said
