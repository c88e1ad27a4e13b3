"""One cluster's changes, with real etcd members. Each story starts where the last one ended."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from gpuyard.kube.gpus import advertised
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site.labels import GPU_RESOURCE
from support.life import GPUS, SERVERS, STACK, TRAINING, UPGRADE, new_life
from support.pods import node_of, start_pod
from support.sites import REMOVE, ROOT
from support.stacks import apply, changed, has_rke2, must, must_fail, output, put, up

CONFIG = "/etc/rancher/rke2/config.yaml"


@pytest.fixture(scope="module")
def life(request, tmp_path_factory):
    with new_life(request, tmp_path_factory.mktemp("life") / "lab", {}) as life:
        yield life


@pytest.fixture
def lab(life):
    return life.lab


def test_a_new_worker_changes_no_other_node(life):
    said = must(life.up({f"{TRAINING}.hosts.replicas": 3}))
    assert changed(said) - {"gpu-03/gpus"} == {f"{STACK}/ledger", "gpu-03"}


def test_a_failed_upgrade_stops_and_its_revert_mends_that_node_first(life, lab):
    drop_in = "/run/systemd/system/rke2-agent.service.d/refuses.conf"
    refusal = f"ExecStartPre=sh -c '! PATH=$$PATH:/opt/rke2/bin rke2 --version | grep -F {UPGRADE}'"
    put(lab, "gpu-02", drop_in, f"[Service]\n{refusal}\nRestartSec=200ms\nStartLimitInterval=0\n")
    lab.run("kubectl", "cordon", "app-1")
    before = starts(lab, "gpu-03")

    with life.watched() as seen:
        assert "gpu-02: rke2-agent has failed" in must_fail(life.up({"rke2.version": UPGRADE}))
        behind = dict.fromkeys(GPUS[1:], life.version)
        assert life.versions() == dict.fromkeys([*SERVERS, "app-1", "gpu-01"], UPGRADE) | behind
        must(life.up({"rke2.version": life.version}))

    assert set(life.versions().values()) == {life.version}
    assert (life.cordoned(), starts(lab, "gpu-03"), life.etcd_members()) == ({"app-1"}, before, SERVERS)
    assert max(len(out - {"app-1"}) for out in seen) == 1
    assert [name for out in seen for name in out - {"app-1"}] == [*SERVERS, "gpu-01", "gpu-02", *SERVERS, "gpu-01"]
    assert must(life.gpuyard("snapshot", "--list")).count("gpuyard-roll-") == 1
    lab.run("kubectl", "uncordon", "app-1")
    lab.on_host("gpu-02", "rm", drop_in)


def test_a_disruption_budget_stops_a_drain_and_nothing_restarts_or_leaves(life, lab):
    start_pod(
        lab, "job", output(lab, "pools")["training"] | {"nodeName": "gpu-03"}, gpu=GPU_RESOURCE if life.cards else None
    )
    node_of(lab, "job")
    lab.run("kubectl", "label", "pod", "job", "app=job")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "job"}}}
    apply(lab, {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "job"}, "spec": budget})
    untouched = (starts(lab, "gpu-03"), set(), "gpu-03")
    life.edit({f"{TRAINING}.rollout": {"drainTimeout": "2s"}})
    for edits in ({"hosts.gpu-03.rke2.config.debug": True}, {f"{TRAINING}.hosts.replicas": 2}):
        said = must_fail(life.up(edits))
        assert "default/job (Cannot evict pod as it would violate the pod's disruption budget" in said
        assert (starts(lab, "gpu-03"), life.cordoned(), node_of(lab, "job")["metadata"]["name"]) == untouched
    lab.run("kubectl", "delete", "poddisruptionbudget", "job")


def test_a_lower_replicas_waits_for_gpu_jobs_then_frees_the_host(life, lab):
    said = must(life.up({f"{TRAINING}.rollout": {"waitForGpuJobs": "2s"}}))
    assert ("waiting for GPU jobs to finish: default/job" in said) == bool(life.cards)
    assert "gpu-03" not in nodes_by_name(lab)
    assert (has_rke2(lab, "gpu-03"), output(lab, "hosts")["gpu-03"]) == (False, "free")


def test_a_former_agent_replaces_a_server(life, lab):
    said = must(life.up({"controlPlane.hosts.names": [*SERVERS, "gpu-03"], "hosts.cp-3.state": "absent"}))
    assert said.index("gpu-03 created") < said.index("cp-3/leave creating")
    assert (life.etcd_members(), has_rke2(lab, "cp-3")) == (["cp-1", "cp-2", "gpu-03"], False)


def test_a_new_key_restarts_nothing_and_another_path_order_or_version_changes_nothing(life, lab):
    if "keyFile" not in life.site["ssh"]:
        pytest.skip("the site names no ssh.keyFile")
    before, key = life.starts(["cp-1", "gpu-01"]), lab.folder / "other-key"
    key.symlink_to(lab.project / Path(life.site["ssh"]["keyFile"]).expanduser())
    assert "gpu-operator" not in changed(must(life.up({"ssh.keyFile": str(key)})))
    assert life.starts(before) == before
    life.edit({"hosts": dict(reversed(life.site["hosts"].items()))})
    shutil.copytree(lab.project, lab.folder / "elsewhere", symlinks=True)
    newer = shutil.copytree(ROOT / "components", lab.folder / "newer")
    (newer / "gpuyard-99.0.dist-info").mkdir()
    (newer / "gpuyard-99.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: gpuyard\nVersion: 99.0\n")
    preview = ("pulumi", "preview", "--cwd", lab.folder / "elsewhere", "--stack", STACK, "--expect-no-changes")
    lab.run("env", f"PYTHONPATH={newer}", *preview)


def test_a_run_that_is_killed_again_and_again_converges(life, lab):
    moments = ["ledger updating", "; connecting", "; starting RKE2", "; done", "gpu-02 updat"]
    for number, moment in enumerate(moments):
        # A killed run's task goes on by itself, so only a new edit is sure to leave the next run something to do.
        life.edit({f"{TRAINING}.rke2.config.v": number})
        command = lab.entered(["pulumi", "up", "--yes", "--skip-preview", "--non-interactive"])
        with subprocess.Popen(command, env=lab.environment, stdout=subprocess.PIPE, text=True, process_group=0) as run:
            said = ""
            while moment not in said and (line := run.stdout.readline()):
                said += line
            os.killpg(run.pid, signal.SIGKILL)
        assert moment in said, said
        lab.run("pulumi", "cancel", "--yes")
    must(up(lab))
    assert all("v: 4" in lab.on_host(host, "cat", CONFIG) for host in GPUS[:2])
    assert (life.cordoned(), {advertised(nodes_by_name(lab)[host]) for host in GPUS[:2]}) == (set(), {life.cards})


def test_a_dead_host_stops_a_roll_until_it_is_held_and_then_is_given_up(life, lab):
    life.kill("gpu-01")
    life.kill("gpu-03")
    before = starts(lab, "gpu-02")
    life.edit({"hosts.gpu-03.hold": True})
    assert "hold: true if it will be back, or state: lost" in must_fail(life.up({f"{TRAINING}.rke2.config.v": 5}))
    assert starts(lab, "gpu-02") == before
    must(life.up({"hosts.gpu-01.hold": True}))
    assert starts(lab, "gpu-02") > before

    # With that server dead, the others must not restart.
    assert "gpu-03 is down, so etcd would lose its quorum" in must_fail(life.up({"controlPlane.rke2.config.v": 1}))
    for host in ("gpu-01", "gpu-03"):
        life.edit({f"hosts.{host}.hold": False, f"hosts.{host}.state": "lost"})
    must(life.up({"controlPlane.rke2": REMOVE, f"{TRAINING}.hosts.replicas": 1}))
    assert (sorted(nodes_by_name(lab)), life.etcd_members()) == (["app-1", "cp-1", "cp-2", "gpu-02"], SERVERS[:2])
