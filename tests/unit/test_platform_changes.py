"""What a later run does to the VMs on vSphere, OpenStack and Cloud Director."""

import pytest

from gpuyard.tasks.nodes import JoinNode
from support.first_boot import KINDS
from support.mocked_stack import is_secret
from support.platform_runs import CP, INFRA, on_each, up
from support.platforms import LOGIN, site_on
from support.sites import REMOVE

pytestmark = [pytest.mark.usefixtures("in_a_project"), pytest.mark.filterwarnings("ignore:openstack.index/")]


@on_each
def test_a_new_password_changes_only_the_provider_even_when_the_image_has_gone(platform):
    mocked = up(platform)
    mocked.secrets["login"] = "rotated"
    mocked.platform.templates = mocked.platform.images = {}
    mocked.up(site_on(platform))

    assert (mocked.made, mocked.changed, mocked.deleted) == (set(), {"vcenter"}, set())
    assert "rotated" in mocked.platform.login.values()
    for each in (each for each in mocked.state.values() if mocked.platform.owns(each.type)):
        assert not each.request.replaceOnChanges
        assert each.request.deletedWith
    for vm in mocked.all(KINDS[platform]).values():
        assert {*vm.raw, {"vsphere": "vapp", "openstack": "powerState", "vcd": "disks"}[platform]} <= {
            *vm.request.ignoreChanges
        }


@pytest.mark.parametrize(
    ("platform", "edits", "key"),
    [
        (
            "openstack",
            {"~.user": REMOVE, "~.password": REMOVE, "~.applicationCredential": {"id": "abc", "secret": LOGIN}},
            "applicationCredentialSecret",
        ),
        ("vcd", {"~.apiToken": REMOVE, "~.user": "ops", "~.password": LOGIN}, "password"),
    ],
)
def test_another_way_to_log_in_changes_only_the_provider(platform, edits, key):
    mocked = up(platform).up(site_on(platform, edits))
    assert (mocked.made, mocked.changed, mocked.deleted) == (set(), {"vcenter"}, set())
    assert is_secret(mocked.all(platform)["vcenter"].raw[key])


@on_each
def test_a_new_image_makes_new_vms_and_leaves_the_others_alone(platform):
    mocked = up(platform).up(site_on(platform, {f"{INFRA}.image": "rocky-9"}))
    ends = ("", "/port") if platform == "openstack" else ("",)
    assert mocked.made == {f"infra-{number}{end}" for number in (3, 4) for end in ends}
    assert mocked.deleted == {f"infra-{number}{end}" for number in (1, 2) for end in ends}
    assert mocked.changed == set()


@pytest.mark.parametrize(
    ("platform", "key"), [("vsphere", "replaceTrigger"), ("openstack", "metadata"), ("vcd", "guestProperties")]
)
def test_a_vm_that_has_not_settled_is_made_anew_when_it_is_mended(platform, key):
    def before_any_node_joined():
        state = mocked.state.items()
        mocked.state = {
            urn: each for urn, each in state if JoinNode.kind not in each.raw.get("environment", {}).values()
        }

    mocked = up(platform)
    first = mocked.all(KINDS[platform])["infra-1"].inputs[key]
    before_any_node_joined()
    assert mocked.up(site_on(platform)).all(KINDS[platform])["infra-1"].inputs[key] == first
    before_any_node_joined()
    vm = mocked.up(site_on(platform, {f"{INFRA}.image": "rocky-9"})).all(KINDS[platform])["infra-1"]
    assert vm.inputs[key] != first
    assert key in vm.request.replaceOnChanges


@pytest.mark.parametrize(
    ("platform", "kind", "members", "strict"),
    [
        ("vsphere", "ComputeClusterVmAntiAffinityRule", "virtualMachineIds", "mandatory"),
        ("vcd", "VmAffinityRule", "vmIds", "required"),
    ],
)
def test_a_rule_keeps_the_servers_apart_and_follows_them(platform, kind, members, strict):
    mocked = up(platform)
    assert mocked.all(kind)["vcenter/servers"].inputs[strict] is False

    mocked.up(site_on(platform, {"~.antiAffinity": "hard", f"{CP}.nodes.cp-2.state": "absent"}))
    rule, made = mocked.all(kind)["vcenter/servers"].inputs, mocked.all(KINDS[platform])
    assert (rule[members], rule[strict]) == ([made[name].id for name in ("cp-1", "cp-3", "cp-4")], True)
    assert up(platform, {"~.antiAffinity": "none"}).all(kind) == {}

    made = mocked.up(site_on(platform, {f"{CP}.nodes.cp-1.state": "lost"})).all(KINDS[platform])
    assert made["cp-1"].id not in mocked.all(kind)["vcenter/servers"].inputs[members]


def test_the_state_knows_which_vm_has_had_its_node():
    mocked = up("vsphere").up(site_on("vsphere", {f"{INFRA}.nodes.infra-1.state": "lost"}))
    mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 3}))
    assert (mocked.made, mocked.deleted) == ({"infra-4"}, {"infra-1"})
    assert mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 4})).made == {"infra-1"}
    assert mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 4})).deleted == set()


def test_an_absent_machine_leaves_only_after_a_verdict_on_its_successor():
    commands = up("vsphere").up(site_on("vsphere", {f"{INFRA}.nodes.infra-1.state": "absent"})).all("Command")

    def awaited(name):
        return {urn.rpartition("::")[2] for urn in commands[name].request.dependencies}

    assert "infra-3" in awaited("ams1/successors")
    assert "ams1/successors" in awaited("infra-1/leave")
