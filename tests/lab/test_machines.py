"""The life of machines through the real engine, on the lab's platform. Each test goes on from the one before."""

import json

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.lab.hosts import HostKit
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from support.machines import APPS, SERVERS, vm_site
from support.sites import REMOVE, ROOT, edited
from support.stacks import changed, gpuyard, must, must_fail, output, pulumi, state, up

SITE = vm_site({f"{SERVERS}.replicas": 1, f"{APPS}.replicas": 1})


class Cloud:
    def __init__(self, lab):
        self.lab, self.site, self.kit = lab, overlaid(SITE), HostKit.load(lab.folder)

    def edit(self, edits):
        self.site = edited(self.site, edits)
        self.lab.configure("vms", self.site)

    def up(self, edits, *options):
        self.edit(edits)
        return up(self.lab, *options)

    def vms(self):
        return {file.parent.name: file.read_text() for file in self.kit.machine("").glob("*/id")}

    def urn(self, name):
        return next(each["urn"] for each in state(self.lab) if each["urn"].endswith(f":{name}"))

    def has(self, *names):
        return sorted(self.vms()) == sorted(nodes_by_name(self.lab)) == sorted(names)


@pytest.fixture(scope="module")
def cloud(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("machines") / "lab", ROOT, host_tools) as lab:
        yield Cloud(lab)


def test_a_preview_makes_nothing_and_a_run_makes_nodes(cloud):
    cloud.edit({})
    assert "a new VM on kvm" in must(gpuyard(cloud.lab, "plan", "vms"))
    assert "[not-created]" in must_fail(gpuyard(cloud.lab, "doctor", "vms"))
    assert cloud.vms() == {}
    said = must(up(cloud.lab, "--policy-pack", "policies", "--diff"))
    assert cloud.has("cp-1", "apps-1")
    assert output(cloud.lab, "sources")["apps"] == {"source": "machines", "provider": "kvm", "platform": "custom"}
    assert "PRIVATE KEY" not in said + json.dumps(state(cloud.lab))
    must(up(cloud.lab, "--expect-no-changes"))
    must(gpuyard(cloud.lab, "doctor", "vms"))


def test_neither_a_destroy_nor_a_replace_reaches_a_vm(cloud):
    before = cloud.vms()
    assert "protect" in must_fail(pulumi(cloud.lab, "destroy", "--yes", "--skip-preview"))
    assert "protect" in must_fail(pulumi(cloud.lab, "up", "--yes", "--replace", cloud.urn("vms-apps-1")))
    assert "there is a machine apps-1 already" in up(cloud.lab, "--replace", cloud.urn("vms-apps-1"))[1]
    assert cloud.vms() == before
    assert changed(must(up(cloud.lab))) <= {"gpuyard/verdict"}


def test_nodes_that_the_state_has_lost_keep_their_vms(cloud):
    before = cloud.vms()
    must(pulumi(cloud.lab, "state", "delete", cloud.urn("Command::cp-1"), "--target-dependents", "--force", "--yes"))
    assert "protect" in must_fail(pulumi(cloud.lab, "preview", "--replace", cloud.urn("vms-cp-1")))
    assert "[machine-is-a-node]" in must_fail(cloud.up({f"{SERVERS}.size.cpu": 4}))
    must(cloud.up({f"{SERVERS}.size.cpu": 2}))
    assert cloud.vms() == before


def test_a_pool_grows_and_its_last_vm_goes_only_once_its_node_has(cloud):
    must(cloud.up({f"{APPS}.replicas": 2}))
    assert cloud.has("cp-1", "apps-1", "apps-2")
    cloud.edit({f"{APPS}.replicas": 1})
    must_fail(up(cloud.lab, "--target", cloud.urn("vms-apps-2"), "--target-dependents"))
    cloud.lab.on_host("apps-2", "systemctl", "stop", "ssh")
    must_fail(up(cloud.lab, "--continue-on-error"))
    assert "apps-2" in cloud.vms()
    cloud.lab.on_host("apps-2", "systemctl", "start", "ssh")
    spec = {"attacher": "csi.example.com", "nodeName": "apps-2", "source": {"persistentVolumeName": "database"}}
    disk = {"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": "disk"}, "spec": spec}
    cloud.lab.run("kubectl", "create", "--filename=-", stdin=json.dumps(disk))
    assert "detached after 15s: database" in must_fail(cloud.up({"nodePools.apps.rollout.drainTimeout": "15s"}))
    assert cloud.has("cp-1", "apps-1", "apps-2")
    cloud.lab.run("kubectl", "delete", "volumeattachment", "disk")
    cloud.edit({"nodePools.apps.rollout": REMOVE})
    must(up(cloud.lab))
    assert cloud.has("cp-1", "apps-1")
    must(up(cloud.lab, "--expect-no-changes"))


def test_with_a_new_image_the_old_machine_stays_until_its_successor_has_joined(cloud):
    mirror = cloud.lab.folder / "mirror/rke2" / SITE["rke2"]["version"] / "rke2.linux-amd64.tar.gz"
    whole = mirror.read_bytes()
    mirror.write_bytes(whole + b"\0")
    assert "[checksum-mismatch]" in must_fail(cloud.up({f"{APPS}.image": "debian-13.qcow2"}))
    assert sorted(cloud.vms()) == ["apps-1", "apps-2", "cp-1"]
    assert not nodes_by_name(cloud.lab)["apps-1"]["spec"].get("unschedulable")
    mirror.write_bytes(whole)
    assert "another image, so its VM on kvm is deleted" in must(gpuyard(cloud.lab, "plan", "vms"))
    must(up(cloud.lab))
    assert cloud.has("cp-1", "apps-2")
    must(up(cloud.lab, "--expect-no-changes"))


def test_a_vm_that_was_deleted_by_hand_is_not_made_again_under_its_node(cloud):
    cloud.lab.run(*cloud.kit.remove("apps-2"))
    must(pulumi(cloud.lab, "refresh", "--yes", "--skip-preview"))
    assert "deleted behind this stack's back" in must_fail(up(cloud.lab))
    must(cloud.up({f"{APPS}.nodes": {"apps-2": {"state": "lost"}}}))
    assert cloud.has("cp-1", "apps-1")
    must(cloud.up({f"{APPS}.nodes": REMOVE}, "--expect-no-changes"))


def test_nor_does_a_blank_one_take_its_place_in_a_run_that_refreshes(cloud):
    cloud.lab.run(*cloud.kit.remove("apps-1"))
    assert "protect" in must_fail(up(cloud.lab, "--refresh"))
    must(cloud.up({f"{APPS}.nodes": {"apps-1": {"state": "lost"}}}))
    must(cloud.up({f"{APPS}.nodes": REMOVE}))
    assert cloud.has("cp-1", "apps-2")


def test_a_restore_makes_the_successor_of_a_lost_server(cloud):
    lab = cloud.lab
    assert "Replace them one at a time" in must_fail(cloud.up({f"{SERVERS}.image": "debian-13.qcow2"}))
    must(gpuyard(lab, "snapshot", "vms", "--name", "kept"))
    taken = lab.on_host("cp-1", "find", "/var/lib/rancher/rke2/server/db/snapshots", "-name", "kept-*").strip()
    lab.run("cp", f"/run/lab/hosts/cp-1/root{taken}", "snapshot")
    lab.run(*cloud.kit.remove("cp-1"))
    assert "no quorum" in must_fail(cloud.up({f"{SERVERS}.nodes": {"cp-1": {"state": "lost"}}}))
    must(gpuyard(lab, "restore", "vms", "snapshot", "--confirm", "vms"))
    assert cloud.has("cp-2", "apps-2")


def test_a_teardown_deletes_every_vm(cloud):
    assert "The VMs of apps-2, cp-2 are deleted" in must(gpuyard(cloud.lab, "teardown", "vms", "--confirm", "vms"))
    assert cloud.vms() == {}
    assert "resources" not in json.loads(cloud.lab.run("pulumi", "stack", "export").stdout)["deployment"]


def test_a_destroy_that_gets_past_the_locks_leaves_the_vms(cloud):
    must(cloud.up({f"{SERVERS}.nodes": REMOVE}))
    before = cloud.vms()
    must(pulumi(cloud.lab, "state", "unprotect", "--all", "--yes"))
    must(pulumi(cloud.lab, "destroy", "--yes", "--skip-preview"))
    assert cloud.vms() == before != {}
    assert "[address-in-use]" in must_fail(up(cloud.lab))
    assert cloud.vms() == before
