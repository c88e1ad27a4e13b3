"""gpuyard rehearse, without hosts. test_demo.py has a site with them, and test_rehearsed_changes.py more."""

import os
import subprocess

from gpuyard.lab.build import empty_lab
from gpuyard.lab.project import HOME
from support.rehearsals import rehearse, saved
from support.sites import ROOT

NOT_ROOT = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


def test_a_teams_workloads_on_a_managed_cluster_without_root(tools, tmp_path):
    mine = tmp_path / "mine"
    mine.mkdir()
    env = os.environ | {
        "PULUMI_BACKEND_URL": f"file://{mine}",
        "PULUMI_HOME": str(mine),
        "KUBECONFIG": str(mine / "kube"),
    }
    report = rehearse(tmp_path, "managed", "--manifests", ROOT / "tests/lab/team", through=NOT_ROOT, env=env)
    pools = {node["name"]: node["pool"] for node in report["nodes"]}
    found = {each["workload"]: each for each in report["workloads"]}
    assert {name: (each["status"], [pools[node] for node in each["nodes"]]) for name, each in found.items()} == {
        "StatefulSet ml/trainer": ("placed", ["reserved", "reserved"]),
        "CronJob ml/nightly": ("placed", ["burst"]),
        "Pod no-toleration": ("pending", []),
        "Deployment no-account": ("refused", []),
        "Deployment small/over-quota": ("refused", ["reserved", "reserved"]),
        "RayCluster ml/ray": ("not submitted", []),
    }
    scheduler, karpenter = found["Pod no-toleration"]["why"]
    assert scheduler.endswith("had untolerated taint(s).")
    assert "did not tolerate taint (taint=nvidia.com/gpu=true:NoSchedule)" in karpenter
    assert 'serviceaccount "missing" not found' in found["Deployment no-account"]["why"][0]
    assert "exceeded quota: two-pods" in found["Deployment small/over-quota"]["why"][0]
    assert (report["ok"], report["error"]) == (False, None)
    assert "nodePools.*.karpenter.nodeClassRef" in report["overlaid"]
    assert list(mine.iterdir()) == []
    assert not (tmp_path / "lab").exists()


def test_without_root_hosts_are_refused_and_the_demo_takes_a_site_that_has_none(tmp_path):
    assert "need root" in rehearse(tmp_path, "local", through=NOT_ROOT)["error"]
    commands = subprocess.check_output([*NOT_ROOT, "make", "--dry-run", "demo"], cwd=ROOT, text=True)
    assert "gpuyard rehearse tests/lab/rootless_site.yaml" in commands


def test_a_folder_of_the_users_own_is_left_alone(tools, tmp_path):
    mine = saved({}, tmp_path / "lab/notes.json")
    assert "is no lab" in rehearse(tmp_path, "managed")["error"]
    assert mine.exists()


def test_the_local_backend_and_the_known_hosts_in_a_lab_are_its_own(tools, tmp_path):
    with empty_lab(tmp_path / "a lab", ROOT, tools) as lab:
        assert f"userknownhostsfile {lab.folder / HOME}/.ssh/known_hosts" in lab.run("ssh", "-G", "192.0.2.1").stdout
        lab.run("env", "--unset=PULUMI_BACKEND_URL", "pulumi", "login", "--local")
        assert (lab.folder / HOME / ".pulumi/meta.yaml").exists()
