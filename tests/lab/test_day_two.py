"""One cluster's life, with real etcd members. Each story starts where the last one ended."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.mirror import write_rke2_release
from gpuyard.lab.project import environment, overlaid
from gpuyard.lab.workloads import node_of, nodes_by_name, start_pod
from support.sites import REMOVE, ROOT, edited, local
from support.stacks import apply, must, must_fail, output, starts, up

OLD, NEW = "v1.35.7+rke2r1", "v1.35.8+rke2r1"
SERVERS = {"cp-1": "192.0.2.11", "cp-2": "192.0.2.12", "cp-3": "192.0.2.13"}
GPUS = ["gpu-01", "gpu-02", "gpu-03"]
TRAINING = "nodePools.training"
SITE = local({"karpenter": REMOVE, "nodePools.burst": REMOVE, f"{TRAINING}.hosts.replicas": 3})


class Life:
    def __init__(self, lab):
        self.lab, self.site = lab, overlaid(SITE)

    def edit(self, edits):
        self.site = edited(self.site, edits)
        self.lab.configure("life", self.site)

    def up(self, edits):
        self.edit(edits)
        return up(self.lab)

    def versions(self):
        return {name: node["status"]["nodeInfo"]["kubeletVersion"] for name, node in nodes_by_name(self.lab).items()}

    def cordoned(self):
        return {name for name, node in nodes_by_name(self.lab).items() if node["spec"].get("unschedulable")}

    def etcd_members(self):
        listed = self.lab.on_host("cp-1", "/opt/lab/images/etcdctl", "member", "list")
        return sorted(line.split(", ")[2] for line in listed.splitlines())

    def has_rke2(self, host):
        return bool(self.lab.on_host(host, "find", "/etc", "/var/lib", "/usr/local", "-name", "rke2"))


@pytest.fixture(scope="module")
def life(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("life") / "lab", ROOT, host_tools) as lab:
        write_rke2_release(lab.folder / "mirror/rke2", NEW)
        life = Life(lab)
        must(life.up({}))
        yield life


@pytest.fixture
def lab(life):
    return life.lab


def test_a_failed_upgrade_stops_and_its_revert_mends_that_node_first(life, lab):
    refuses_new = (
        "[Service]\nExecStartPre=sh -c '! rke2 --version | grep v1.35.8'\nRestartSec=1\nStartLimitInterval=0\n"
    )
    lab.on_host(
        "gpu-02",
        "install",
        "-Dm644",
        "/dev/stdin",
        "/etc/systemd/system/rke2-agent.service.d/x.conf",
        stdin=refuses_new,
    )
    lab.run("kubectl", "cordon", "app-1")
    lab.spawn("watch", sys.executable, ROOT / "tests/lab/programs/watch_disruption.py", json.dumps(SERVERS))

    assert "gpu-02: rke2-agent has failed" in must_fail(life.up({"rke2.version": NEW}))
    assert life.versions() == dict.fromkeys([*SERVERS, "app-1", "gpu-01"], NEW) | {"gpu-02": OLD, "gpu-03": OLD}
    must(life.up({"rke2.version": OLD}))

    assert set(life.versions().values()) == {OLD}
    assert (life.cordoned(), starts(lab, "gpu-03"), life.etcd_members()) == ({"app-1"}, 1, list(SERVERS))
    seen = [set(json.loads(line)) - {"app-1"} for line in (lab.folder / "watch.log").read_text().splitlines()]
    assert max(map(len, seen)) == 1
    assert [name for out in seen for name in out] == [*SERVERS, "gpu-01", "gpu-02", *SERVERS, "gpu-01"]
    snapshots = lab.on_host("cp-1", "ls", "/var/lib/rancher/rke2/server/db/snapshots").split()
    assert [name.rpartition("-")[0] for name in snapshots] == ["gpuyard-roll-1-cp-1"]
    lab.run("kubectl", "uncordon", "app-1")


def test_a_disruption_budget_stops_a_drain_and_nothing_restarts_or_leaves(life, lab):
    start_pod(lab, "job", output(lab, "pools")["training"] | {"nodeName": "gpu-03"})
    node_of(lab, "job")
    lab.run("kubectl", "label", "pod", "job", "app=job")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "job"}}}
    apply(lab, {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "job"}, "spec": budget})
    life.edit({f"{TRAINING}.rollout.drainTimeout": "2s"})
    for edits in ({"hosts.gpu-03.rke2.config.debug": True}, {f"{TRAINING}.hosts.replicas": 2}):
        said = must_fail(life.up(edits))
        assert "default/job (Cannot evict pod as it would violate the pod's disruption budget" in said
        assert (starts(lab, "gpu-03"), life.cordoned(), node_of(lab, "job")["metadata"]["name"]) == (1, set(), "gpu-03")
    lab.run("kubectl", "delete", "poddisruptionbudget", "job")


def test_a_lower_replicas_waits_for_gpu_jobs_then_frees_the_host(life, lab):
    said = must(life.up({f"{TRAINING}.rollout": {"waitForGpuJobs": "2s"}}))
    assert "waiting for GPU jobs to finish: default/job" in said
    assert ("gpu-03" in nodes_by_name(lab), life.has_rke2("gpu-03"), output(lab, "hosts")["gpu-03"]) == (
        False,
        False,
        "free",
    )
    must(up(lab, "--expect-no-changes"))


def test_a_former_agent_replaces_a_server(life, lab):
    said = must(life.up({"controlPlane.hosts.names": [*SERVERS, "gpu-03"], "hosts.cp-3.state": "absent"}))
    assert said.index("gpu-03 created") < said.index("cp-3/leave creating")
    assert (life.etcd_members(), life.has_rke2("cp-3")) == (["cp-1", "cp-2", "gpu-03"], False)


def test_a_new_key_restarts_nothing_and_another_path_or_order_changes_nothing(life, lab):
    before = [starts(lab, host) for host in ("cp-1", "gpu-01")]
    shutil.copy(lab.folder / "ssh/key", lab.folder / "ssh/other-key")
    assert "kubernetes:helm.sh/v3:Release gpu-operator updat" not in must(life.up({"ssh.keyFile": "../ssh/other-key"}))
    assert [starts(lab, host) for host in ("cp-1", "gpu-01")] == before
    life.edit({"hosts": dict(reversed(life.site["hosts"].items()))})
    shutil.copytree(lab.project, lab.folder / "elsewhere", symlinks=True)
    lab.run("pulumi", "preview", "--cwd", lab.folder / "elsewhere", "--stack", "life", "--expect-no-changes")


def test_a_run_that_is_killed_again_and_again_converges(life, lab):
    moments = ["ledger updating", "; connecting", "; starting RKE2", "; done", "/gpus updating"]
    for number, moment in enumerate(moments):
        # A killed run's task goes on by itself, so only a new edit is sure to leave the next run something to do.
        life.edit({f"{TRAINING}.rke2.config.v": number})
        command = lab.entered(["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"])
        with subprocess.Popen(
            command, env=environment(lab.folder), stdout=subprocess.PIPE, text=True, process_group=0
        ) as run:
            said = ""
            while moment not in said and (line := run.stdout.readline()):
                said += line
            os.killpg(run.pid, signal.SIGKILL)
        assert moment in said, said
        lab.run("pulumi", "cancel", "--yes")
    must(up(lab))
    assert all("v: 4" in lab.on_host(host, "cat", "/etc/rancher/rke2/config.yaml") for host in GPUS[:2])
    assert (life.cordoned(), [advertised(nodes_by_name(lab)[host]) for host in GPUS[:2]]) == (set(), [8, 8])


def test_a_dead_host_stops_a_roll_until_it_is_held_and_then_is_given_up(life, lab):
    lab.run("ip", "netns", "exec", "gpu-01", "ip", "link", "set", "eth0", "down")
    lab.run("ip", "netns", "exec", "gpu-03", "ip", "link", "set", "eth0", "down")
    before = starts(lab, "gpu-02")
    life.edit({"hosts.gpu-03.hold": True})
    assert "hold: true if it will be back, or state: lost" in must_fail(life.up({f"{TRAINING}.rke2.config.v": 5}))
    assert starts(lab, "gpu-02") == before
    must(life.up({"hosts.gpu-01.hold": True}))
    assert starts(lab, "gpu-02") == before + 1

    # With that server dead, the others must not restart.
    assert "gpu-03 is down, so etcd would lose its quorum" in must_fail(life.up({"controlPlane.rke2.config.v": 1}))
    lost = {
        f"hosts.{host}.{key}": value
        for host in ("gpu-01", "gpu-03")
        for key, value in {"hold": False, "state": "lost"}.items()
    }
    must(life.up(lost | {"controlPlane.rke2": REMOVE, f"{TRAINING}.hosts.replicas": 1, "hosts.cp-3.state": "present"}))
    assert (sorted(nodes_by_name(lab)), life.etcd_members()) == (["app-1", *SERVERS, "gpu-02"], list(SERVERS))
