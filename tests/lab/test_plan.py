"""What `gpuyard plan` names, against what the lab then sees. Each story starts where the last one ended."""

import json

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.lab.mirror import write_rke2_release
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import compared, seen_during
from gpuyard.site.source import read_site
from support.sites import ROOT, edited
from support.stacks import gpuyard, must, must_fail, output, put

SITE = read_site(ROOT / "tests/lab/plan_site.yaml").document
UPGRADE, TRAINING, PASSWORD = "v1.35.8+rke2r1", "nodePools.training", "correct-horse-battery"


class Story:
    def __init__(self, lab):
        self.lab, self.site = lab, overlaid(SITE)

    def edit(self, edits):
        self.site = edited(self.site, edits)
        self.lab.configure("plans", self.site)

    def plan(self, *options):
        result = self.lab.run("gpuyard", "plan", "plans", "--json", *options, check=False)
        assert PASSWORD not in result.stdout + result.stderr
        report = json.loads(result.stdout)
        assert result.returncode == (not report["ok"])
        return report

    def change(self, edits):
        """Asserts that each action reaches just the nodes that the plan names, and returns those and the plan."""
        self.edit(edits)
        report = self.plan()
        assert report["ok"], report["findings"]
        rows = compared(
            report["disruption"], seen_during(self.lab, lambda: must(gpuyard(self.lab, "up", "plans", "--yes")))
        )
        assert [row for row in rows if row.planned != row.seen] == []
        named = {}
        for row in rows:
            for action in row.seen:
                named.setdefault(action, set()).add(row.node)
        return named, report["disruption"]


@pytest.fixture(scope="module")
def story(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("plans") / "lab", ROOT, host_tools) as lab:
        write_rke2_release(lab.folder / "mirror/rke2", UPGRADE)
        story = Story(lab)
        story.edit({"gpuOperator.values.toolkit.env": [{"name": "LOGIN", "value": {"secret": "login"}}]})
        story.edit({"controlPlane.rke2.config.etcd-s3-secret-key": {"secret": "key"}})
        for name in ("key", "login"):
            lab.set_secret(name, PASSWORD)
        must(gpuyard(lab, "up", "plans", "--yes"))
        yield story


def pool(disruption, name):
    found = next(each for each in disruption["pools"] if each["name"] == name)
    return found["before"]["gpus"], found["mostGpusOffline"], found["after"]["gpus"]


def test_a_label_change(story):
    named, disruption = story.change({f"{TRAINING}.labels.row": "b"})
    assert (named, disruption["sideEffects"]) == ({}, [])
    assert [(each["name"], each["why"]) for each in disruption["inPlace"]] == [("gpu-01", ["labels: row"])]


def test_a_driver_change(story):
    named, _ = story.change({f"{TRAINING}.gpu.driver.version": "590"})
    assert named == {"drain": {"gpu-01"}, "restart": {"gpu-01"}, "reboot": {"gpu-01"}}


def test_an_added_host(story):
    named, disruption = story.change({"nodePools.inference.hosts.names": ["gpu-04", "gpu-05"]})
    assert (named, pool(disruption, "inference")) == ({"join": {"gpu-05"}}, (2, 0, 4))


def test_a_mig_change(story):
    named, disruption = story.change({"nodePools.inference.gpu.mig": "all-2g.20gb"})
    assert (named, pool(disruption, "inference")) == ({"drain": {"gpu-04", "gpu-05"}}, (4, 2, 4))
    [(resource, count)] = output(story.lab, "gpuResources")["inference"]["gpu-04"].items()
    assert disruption["pools"][0]["after"]["resources"] == {resource: 2 * count}


def test_a_removed_host(story):
    named, disruption = story.change({"hosts.gpu-05.state": "absent"})
    assert (named, pool(disruption, "inference")) == ({"drain": {"gpu-05"}, "leave": {"gpu-05"}}, (4, 2, 2))


def test_an_upgrade(story):
    named, disruption = story.change({"rke2.version": UPGRADE})
    assert named == {action: {"cp-1", "gpu-01", "gpu-04"} for action in ("drain", "restart")}
    assert disruption["quorum"]["lostWith"] == ["cp-1"]


def test_a_new_value_of_a_secret_in_rke2s_config_needs_a_revision(story):
    story.lab.set_secret("key", PASSWORD + "-2")
    [error] = [each["message"] for each in story.plan()["findings"] if each["severity"] == "error"]
    assert "would stop at cp-1. Raise the revision" in error
    story.lab.set_secret("key", PASSWORD)


def test_drift_is_found_only_when_asked_for(story):
    lab = story.lab
    report = story.plan("--live")
    assert (report["drift"], report["resources"], report["disruption"]["waves"]) == ([], [], [])

    lab.on_host("cp-1", "tee", "-a", "/etc/rancher/rke2/config.yaml", stdin="debug: true\n")
    put(lab, "gpu-01", "/usr/local/bin/rke2", "#!/bin/sh\necho rke2 version v1.35.1+rke2r1\n", "755")
    lab.on_host("gpu-04", "systemctl", "stop", "rke2-agent")
    (min((lab.folder / "hardware/machines/gpu-04/pci").iterdir()) / "vendor").write_text("0x8086\n")
    found = {(each["node"], each["code"]) for each in story.plan("--live")["drift"]}
    assert found >= {("cp-1", "config-drift"), ("gpu-01", "version-drift"), ("gpu-04", "service-down")}
    assert ("gpu-04", "gpus-missing") in found


def test_without_ssh_it_names_what_the_operator_does_and_what_is_refused(story):
    dialled, ssh = story.lab.folder / "dialled", story.lab.folder / "bin/ssh"
    ssh.write_text(f"#!/bin/sh\ntouch {dialled}\nexit 255\n")
    ssh.chmod(0o755)
    story.edit({f"{TRAINING}.taints": ["new:NoSchedule"], "nodePools.inference.gpu.taint": False})
    said = must_fail(gpuyard(story.lab, "plan", "plans", "--markdown"))
    assert "| `operator evicts pods` | `gpu-04` | `inference` | `1` |" in said
    assert "| `toolkit restarts RKE2` | `gpu-01` | `training` | `1` |" in said
    assert "error: nodePools.inference: this GPU pool has no taint" in said

    story.edit({"hosts.cp-1.address": "192.0.2.99"})
    report = story.plan()
    assert report["disruption"] is None
    assert [each for each in report["findings"] if each["message"].startswith('hosts.cp-1.address = "192.0.2.99"')]
    assert not dialled.exists()
