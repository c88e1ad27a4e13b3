"""What an edit does to machines that run."""

import random

import pytest

from gpuyard.site.findings import errors_in
from gpuyard.site.machine_plan import Built
from support.machines import APPS, NETWORK, SERVERS, group, vm_site
from support.sites import REMOVE, edited
from support.stack_model import Stack

KVM = "machineProviders.kvm"
WITH_GPUS = {"nodePools.gpus": {"gpu": {}, "machines": group(2, "192.0.2.60-192.0.2.63")}}
ON_A_CLOUD = {
    "machineProviders.cloud": {"custom": {"platform": "our.Cloud"}, "network": NETWORK},
    "nodePools.gpus.machines.provider": "cloud",
    "nodePools.gpus.machines.gpus": {"model": "l4"},
}
ANY_HOST = {"hosts.box": {"address": "192.0.2.90", "kind": "metal"}, "nodePools.web.hosts.selector": {}}
SITE = vm_site(WITH_GPUS | ON_A_CLOUD)


@pytest.fixture
def stack():
    return Stack(SITE)


def test_a_group_is_spread_over_the_hypervisors(stack):
    places = {name: each.machine.hypervisor for name, each in stack.built.items()}
    assert [places[f"cp-{number}"] for number in (1, 2, 3)] == ["kvm-1", "kvm-2", "kvm-3"]
    assert places["apps-1"] != places["apps-2"]


@pytest.mark.parametrize(
    ("edits", "new", "leaving", "deleted"),
    [
        ({}, [], [], []),
        ({f"{APPS}.size.memory": "4096Mi"}, [], [], []),
        ({f"{APPS}.addresses": ["192.0.2.40-192.0.2.45", "192.0.2.50"]}, [], [], []),
        ({f"{KVM}.libvirt.hypervisors.kvm-0": {"address": "198.51.100.10"}}, [], [], []),
        ({f"{APPS}.replicas": 1} | ANY_HOST, ["box"], [["apps-2"]], ["apps-2"]),
        ({f"{APPS}.replicas": 3}, ["apps-3"], [], []),
        ({f"{APPS}.replicas": 1}, [], [["apps-2"]], ["apps-2"]),
        ({f"{APPS}.nodes.apps-1.state": "absent"}, ["apps-3"], [["apps-1"]], ["apps-1"]),
        ({f"{APPS}.nodes.apps-1.state": "lost"}, ["apps-3"], [["apps-1"]], []),
        ({f"{APPS}.image": "next"}, ["apps-3", "apps-4"], [["apps-1"], ["apps-2"]], ["apps-1", "apps-2"]),
        ({f"{APPS}.size.cpu": 4, f"{APPS}.nodes.apps-1.hold": True}, ["apps-3"], [["apps-2"]], ["apps-2"]),
        ({f"{SERVERS}.nodes.cp-1.state": "absent"}, ["cp-4"], [["cp-1"]], ["cp-1"]),
        ({"nodePools.gpus": {"state": "absent"}}, [], [["gpus-1"], ["gpus-2"]], ["gpus-1", "gpus-2"]),
    ],
)
def test_who_comes_and_goes(stack, edits, new, leaving, deleted):
    before = set(stack.members)
    plan = stack.up(edited(SITE, edits))
    assert errors_in(plan.findings) == []
    assert sorted(plan.nodes.keys() - before) == new
    assert [*plan.lost, *plan.absent] == leaving
    assert sorted(plan.machines.released) == deleted
    assert plan.roll == []
    again = stack.plan(edited(SITE, edits))
    assert (again.findings, again.leaving, again.machines.released) == ([], {}, {})
    assert again.ledger == plan.ledger or "nodePools.gpus" in edits


@pytest.mark.parametrize(
    ("edits", "said"),
    [
        ({f"{SERVERS}.image": "next"}, "controlPlane.machines: cp-1, cp-2, cp-3 would need a new VM for another image"),
        ({"nodePools.gpus.machines.size.cpu": 4}, "machines with GPUs are not replaced unasked"),
        ({f"{APPS}.image": "next", f"{APPS}.addresses": "192.0.2.40-192.0.2.42"}, "Add 1 more at the end"),
        ({f"{APPS}.addresses": "192.0.2.39-192.0.2.45"}, "apps-1 has the address 192.0.2.40, and would lose its place"),
        ({f"{APPS}.namePrefix": "web"}, "Put addresses and namePrefix back"),
        ({"nodePools.gpus": REMOVE}, "gpus-1 is a live machine of this group"),
        ({f"{KVM}.libvirt.hypervisors.kvm-1": REMOVE}, "hypervisors.kvm-1: it has live machines"),
        ({"nodePools.gpus": {"state": "absent"}, "machineProviders.cloud": REMOVE}, "it still has machines"),
        ({f"{KVM}.libvirt": REMOVE, f"{KVM}.custom.platform": "our.Cloud"}, "its machines are on libvirt"),
        ({f"{APPS}.replicas": 1, f"{APPS}.nodes.apps-2.hold": True}, f"{APPS}.nodes.apps-2.hold: the host is held"),
        ({f"{APPS}.replicas": 1, "nodePools.web.hosts.names": ["apps-2"]}, "the VM of apps-2 would be deleted"),
        ({"name": "other"}, "live nodes belong to vms"),
    ],
)
def test_what_would_hurt_is_refused(stack, edits, said):
    assert said in "\n".join(map(str, errors_in(stack.plan(edited(SITE, edits)).findings)))


def test_servers_are_replaced_one_at_a_time(stack):
    site = edited(SITE, {f"{SERVERS}.image": "next"})
    for number in (1, 2, 3):
        plan = stack.up(edited(site, {f"{SERVERS}.nodes": {f"cp-{number}": {"state": "absent"}}}))
        assert [each.severity for each in plan.findings] == ["warning"] * (number < 3)
        assert plan.absent == [[f"cp-{number}"]]
    servers = [name for name, node in stack.members.items() if node.role == "server"]
    assert [stack.built[name].machine.image for name in servers] == ["next"] * 3


def test_a_lost_machines_vm_goes_with_its_entry(stack):
    stack.up(edited(SITE, {f"{APPS}.nodes.apps-1.state": "lost"}))
    plan = stack.up(SITE)
    assert (plan.findings, list(plan.machines.released), plan.leaving) == ([], ["apps-1"], {})


@pytest.mark.parametrize(("fails_at", "edits"), [("apps-3", {}), (None, {f"{APPS}.replicas": 3})])
def test_a_lost_machine_is_never_taken_back_when_its_pool_is_short(stack, fails_at, edits):
    stack.up(edited(SITE, {f"{APPS}.nodes.apps-1.state": "lost"}), fails_at)
    plan = stack.plan(edited(SITE, edits))
    assert (list(plan.machines.released), "apps-3" in plan.nodes) == (["apps-1"], True)


@pytest.mark.parametrize("edits", [{"nodes.gpus-1.state": "absent"}, {"nodes.gpus-1.state": "absent", "image": "next"}])
def test_an_absent_machine_waits_for_its_successor_in_every_run(stack, edits):
    site = edited(SITE, {f"nodePools.gpus.machines.{key}": value for key, value in edits.items()})
    for _ in range(2):
        plan = stack.up(site, fails_at="gpus-3")
        assert (plan.successors, plan.roll, plan.absent) == ({"gpus-3"}, [], [["gpus-1"]])


def test_hosts_do_not_leave_because_their_pool_has_become_fewer_machines():
    hosts = {f"box-{number}": {"address": f"192.0.2.9{number}", "kind": "metal"} for number in (1, 2, 3)}
    stack = Stack(vm_site({"hosts": hosts, "nodePools.apps": {"hosts": {"selector": {}}}}))
    [refusal] = stack.plan(vm_site({"hosts": hosts})).findings
    assert "gone from the site or from their pool (box-1, box-2, box-3)" in str(refusal)
    plan = stack.plan(vm_site({"hosts": {name: host | {"state": "absent"} for name, host in hosts.items()}}))
    assert (plan.findings, plan.successors, len(plan.absent)) == ([], {"apps-1", "apps-2"}, 3)


def test_a_pool_moves_to_another_network(stack):
    network = {"name": "new", "cidr": "203.0.113.0/24", "gateway": "203.0.113.1"}
    moved = {f"{APPS}.provider": "far", f"{APPS}.addresses": "203.0.113.40-203.0.113.45"}
    site = edited(SITE, {"machineProviders.far": {"custom": {"platform": "our.Cloud"}, "network": network}} | moved)
    plan = stack.up(site)
    assert (plan.findings, plan.absent) == ([], [["apps-1"], ["apps-2"]])
    assert [plan.nodes[name].address for name in sorted(plan.successors)] == ["203.0.113.42", "203.0.113.43"]
    assert [plan.leaving[name].address for name in ("apps-1", "apps-2")] == ["192.0.2.40", "192.0.2.41"]
    assert (stack.plan(site).findings, stack.plan(site).leaving) == ([], {})


def test_a_vm_with_no_node_is_not_left_behind_on_another_provider(stack):
    stack.members.clear()
    moved = edited(SITE, {f"{APPS}.provider": "cloud"})
    [refusal] = stack.plan(moved).findings
    assert "apps-1, apps-2 booted on kvm, and would be left there" in str(refusal)

    stack.built = {name: Built(each.machine, "asked") for name, each in stack.built.items()}
    plan = stack.plan(moved)
    assert (plan.findings, sorted(plan.machines.released)) == ([], ["apps-1", "apps-2"])
    assert plan.machines.kept["apps-3"].provider == "cloud"


def test_a_vm_that_cannot_be_deleted_is_named(stack):
    lost = {f"{APPS}.nodes.apps-1.state": "lost", f"{SERVERS}.nodes.cp-1.state": "lost"}
    site = edited(SITE, lost | {f"{KVM}.libvirt.hypervisors.kvm-1": REMOVE})
    said = [(each.severity, each.reason) for each in stack.up(site).findings]
    reason = "kvm-1 is no longer in the site, so the VM vms-{} would stay on it"
    assert said == [("warning", reason.format(name)) for name in ("apps-1", "cp-1")]
    assert stack.plan(site).findings == []


def test_a_name_that_is_used_again_is_another_machine(stack):
    stack.up(edited(SITE, {f"{APPS}.replicas": 1}))
    plan = stack.up(SITE)
    assert (plan.machines.kept["apps-2"].generation, plan.nodes["apps-2"].life) == (1, 1)


def test_until_a_node_has_joined_machines_are_made_again_in_place(stack):
    stack.members.clear()
    plan = stack.plan(edited(SITE, {f"{SERVERS}.image": "next"}))
    assert plan.findings == []
    assert sorted(plan.machines.kept.keys() - plan.machines.settled) == ["cp-1", "cp-2", "cp-3"]
    assert plan.machines.released == {}


def random_edit(dice):
    owner, prefix = dice.choice([(APPS, "apps"), (APPS, "apps"), (SERVERS, "cp")])
    one = {f"{prefix}-{dice.randint(1, 5)}": dice.choice([{"state": "absent"}, {"state": "lost"}, {"hold": True}])}
    replicas = dice.randint(1, 4) if owner == APPS else dice.choice([3, 5])
    key, value = dice.choice([("replicas", replicas), ("image", dice.choice("ab")), ("nodes", one), ("nodes", {})])
    return {f"{owner}.{key}": value}


@pytest.mark.parametrize("seed", range(12))
def test_through_any_edits_and_failures_a_node_keeps_its_vm(seed):
    dice, site = random.Random(seed), vm_site()
    stack = Stack(site)
    for _ in range(20):
        wanted, live = edited(site, random_edit(dice)), {name: stack.built[name].machine for name in stack.members}
        plan = stack.plan(wanted)
        if errors_in(plan.findings):
            continue
        for name, machine in live.items():
            assert plan.machines.kept.get(name) == machine or name in plan.leaving
            assert name not in plan.machines.kept or name in plan.machines.settled
        everyone = [*plan.machines.kept.values(), *plan.machines.released.values()]
        assert len({each.address for each in everyone}) == len(everyone)
        site = wanted
        stack.up(site, fails_at=dice.choice([None, None, *sorted(plan.leaving | plan.nodes)][: dice.randint(2, 9)]))
    assert errors_in(stack.up(site).findings) == []
    pools = [node.pool for node in stack.members.values()]
    assert pools.count("apps") <= site["nodePools"]["apps"]["machines"]["replicas"]
    assert stack.plan(site).leaving == {}
