import pytest

from gpuyard.change.notices import notices
from gpuyard.change.refusals import refuse_pool_changes
from support.sites import REMOVE, local, rendered
from support.stack_model import Stack

H100 = {"kind": "metal", "labels": {"rack": "a"}, "gpus": {"model": "h100-80gb", "count": 8}}
UPGRADE = {"rke2.version": "v1.35.8+rke2r1"}
TRAINING = "nodePools.training"
EVERYONE = [["cp-1"], ["cp-2"], ["cp-3"], ["app-1"], ["gpu-01"], ["gpu-02"]]


@pytest.fixture
def stack():
    return Stack(local())


def accepted(plan):
    assert [str(finding) for finding in plan.findings] == []
    return plan


@pytest.mark.parametrize(
    "edits",
    [
        {f"{TRAINING}.hosts.replicas": 3},
        {"hosts.gpu-00": H100 | {"address": "192.0.2.20"}},
        {f"{TRAINING}.labels": {"a": "b"}, f"{TRAINING}.taints": []},
        {"ssh.keyFile": "new", "mirrors.rke2.path": "elsewhere"},
        {"rke2.chartValues.rke2-coredns.replicaCount": 3},
        {
            "hosts.cp-0": {"address": "192.0.2.10", "kind": "vm"},
            "controlPlane.hosts.names": ["cp-0", "cp-1", "cp-2", "cp-3"],
        },
    ],
    ids=str,
)
def test_these_disturb_no_node(stack, edits):
    plan = accepted(stack.plan(local(edits)))
    assert (plan.lost, plan.roll, plan.absent, plan.ledger.rolls) == ([], [], [], 0)


@pytest.mark.parametrize(
    ("edits", "waves"),
    [
        (UPGRADE, EVERYONE),
        ({"rke2.config.debug": True, f"{TRAINING}.rollout.maxUnavailable": 2}, [*EVERYONE[:4], ["gpu-01", "gpu-02"]]),
        ({f"{TRAINING}.revision": 1, f"{TRAINING}.rollout.maxUnavailable": "99%"}, EVERYONE[4:]),
        ({"rke2.endpoint.aliases": ["api.example.com"]}, EVERYONE[:3]),
        ({"hosts.gpu-02.revision": 1}, [["gpu-02"]]),
        (UPGRADE | {"hosts.gpu-01.hold": True}, [*EVERYONE[:4], ["gpu-02"]]),
    ],
    ids=str,
)
def test_a_roll_reaches_only_what_changed_servers_first(stack, edits, waves):
    plan = accepted(stack.up(local(edits)))
    assert (plan.roll, plan.ledger.rolls) == (waves, 1)
    again = stack.plan(local(edits))
    assert (again.roll, again.ledger, again.nodes) == ([], plan.ledger, plan.nodes)


def test_after_a_failure_a_revert_mends_that_node_first_and_takes_no_second_snapshot(stack):
    stack.up(local(UPGRADE), fails_at="gpu-01")
    plan = accepted(stack.plan(local()))
    assert (plan.roll, plan.ledger.rolls) == ([*EVERYONE[4:], *EVERYONE[:4]], 1)


def test_a_held_node_catches_up_when_it_is_let_go(stack):
    stack.up(local(UPGRADE | {"hosts.gpu-01.hold": True}))
    assert accepted(stack.plan(local(UPGRADE))).roll == [["gpu-01"]]


@pytest.mark.parametrize(
    ("edits", "lost", "absent", "joins"),
    [
        ({"hosts.gpu-01.state": "absent"}, [], [["gpu-01"]], {"gpu-03"}),
        ({"hosts.gpu-01.state": "lost"}, [["gpu-01"]], [], {"gpu-03"}),
        ({f"{TRAINING}.hosts.replicas": 1}, [], [["gpu-02"]], set()),
        ({TRAINING: {"state": "absent"}}, [], [["gpu-01"], ["gpu-02"]], set()),
        ({"hosts.cp-2.state": "absent", "hosts.gpu-02.state": "absent"}, [], [["gpu-02"], ["cp-2"]], {"gpu-03"}),
    ],
    ids=str,
)
def test_who_leaves(stack, edits, lost, absent, joins):
    before = set(stack.members)
    plan = accepted(stack.up(local(edits)))
    assert (plan.lost, plan.absent, plan.nodes.keys() - before) == (lost, absent, joins)
    assert stack.plan(local(edits)).ledger == plan.ledger


def test_a_host_that_has_left_joins_in_another_role_with_a_new_life(stack):
    stack.up(local({f"{TRAINING}.hosts.replicas": 1}))
    edits = {f"{TRAINING}.hosts.replicas": 1, "controlPlane.hosts.names": ["cp-1", "cp-2", "cp-3", "gpu-02"]}
    node = accepted(stack.plan(local(edits))).nodes["gpu-02"]
    assert (node.role, node.life, node.founder) == ("server", 1, False)


def test_when_the_founder_is_lost_nobody_founds_again():
    balanced = {"rke2.endpoint.address": "192.0.2.10"}
    plan = accepted(Stack(local(balanced)).plan(local(balanced | {"hosts.cp-1.state": "lost"})))
    assert (plan.lost, plan.roll) == ([["cp-1"]], [])
    assert all("server" in node.config for node in plan.nodes.values())


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"hosts.gpu-01": REMOVE}, "(gpu-01). Put them back with state: absent"),
        ({TRAINING: REMOVE}, "(gpu-01, gpu-02)"),
        ({"controlPlane.hosts.names": ["cp-1"]}, "(cp-2, cp-3)"),
        ({f"{TRAINING}.hosts": {"names": ["gpu-01"]}}, "(gpu-02)"),
        ({f"{TRAINING}.hosts.replicas": 1, "hosts.gpu-02.hold": True}, "the host is held"),
        ({"name": "other"}, "belong to local"),
        ({"rke2.version": "v1.35.6+rke2r1"}, "cannot be downgraded"),
        ({"rke2.version": "v1.37.0+rke2r1"}, "Upgrade every node to v1.36 first"),
        ({"hosts.cp-2.address": "192.0.2.99"}, "keeps its address, 192.0.2.12"),
        ({"hosts.gpu-01.address": "192.0.2.99", "hosts.gpu-01.state": "absent"}, "has the address 192.0.2.21"),
        ({"rke2.cni": "canal"}, "cni cannot change"),
        ({"rke2.podCidr": "10.44.0.0/16"}, "cluster-cidr cannot change"),
        ({"controlPlane.hosts.names": ["cp-1", "cp-2", "cp-3", "app-1"]}, "cannot change its role"),
        ({f"{TRAINING}.gpu.driver.source": "preinstalled"}, "take the GPUs from running jobs"),
        ({"hosts.cp-2.state": "lost", "hosts.cp-3.state": "lost"}, "gpuyard restore"),
        ({"hosts.cp-2.state": "absent", "hosts.cp-3.state": "absent"}, "going down to one server"),
        ({"rke2.version": "v1.36.1+rke2r1", "hosts.cp-2.hold": True}, "before the servers cp-2"),
        ({"hosts.cp-1.state": "absent"}, "Move the endpoint"),
    ],
    ids=str,
)
def test_what_cannot_be_done_safely_is_refused_once(stack, edits, words):
    [finding] = stack.plan(local(edits)).findings
    assert (finding.severity, words in str(finding)) == ("error", True), str(finding)


def test_the_notices_name_every_node_that_is_disturbed(stack):
    edits = {f"{TRAINING}.revision": 1, f"{TRAINING}.rollout.maxUnavailable": 2, "hosts.cp-3.state": "lost"}
    edits |= {"hosts.app-1.state": "absent", "hosts.app-2": {"address": "192.0.2.16", "kind": "vm"}}
    plan = accepted(stack.plan(local(edits | {"nodePools.default.hosts.names": ["app-2"]})))
    assert [(each.reason.split()[0], each.reason.rpartition(": ")[2]) for each in notices(plan)] == [
        ("drained", "gpu-01 + gpu-02"),
        ("drained,", "app-1"),
        ("removed", "cp-3"),
    ]
    assert list(notices(stack.plan(local()))) == []


def test_a_finished_upgrade_cannot_be_reverted(stack):
    stack.up(local(UPGRADE))
    assert "cannot be downgraded" in str(stack.plan(local()).findings[0])


def test_keeping_a_host_after_its_replacement_has_joined_removes_no_other(stack):
    spare = {"hosts.gpu-00": H100 | {"address": "192.0.2.20"}}
    stack.up(local(spare | {"hosts.gpu-01.state": "absent"}), fails_at="gpu-01")
    assert "gpu-02 was never told to leave" in str(stack.plan(local(spare)).findings[0])


def test_a_leave_that_was_cut_short_comes_before_the_next_roll(stack):
    stack.up(local({f"{TRAINING}.hosts.replicas": 1}), fails_at="gpu-02")
    for replicas in (1, 2):
        assert accepted(stack.plan(local(UPGRADE | {f"{TRAINING}.hosts.replicas": replicas}))).roll[0] == ["gpu-02"]


def test_a_broken_node_that_was_held_comes_first_when_it_is_let_go(stack):
    stack.up(local(UPGRADE), fails_at="gpu-01")
    stack.up(local(UPGRADE | {"hosts.gpu-01.hold": True}))
    assert accepted(stack.plan(local(UPGRADE | {"rke2.config.v": 1}))).roll[0] == ["gpu-01"]


def test_a_server_whose_join_failed_can_be_given_up(stack):
    grown = {"controlPlane.hosts.names": ["cp-1", "cp-2", "cp-3", "gpu-03"]}
    stack.up(local(grown), fails_at="gpu-03")
    plan = accepted(stack.up(local(grown | {"hosts.gpu-03.state": "lost"})))
    assert (plan.lost, plan.leaving["gpu-03"].role) == ([["gpu-03"]], "server")
    assert stack.plan(local(grown | {"hosts.gpu-03.state": "lost"})).lost == []


def test_an_upgrade_on_top_of_an_unfinished_roll_takes_its_own_snapshot(stack):
    stack.up(local({"rke2.config.v": 1}), fails_at="cp-1")
    assert accepted(stack.plan(local(UPGRADE))).ledger.rolls == 2


@pytest.mark.parametrize("stopped_at", ["cp-3", "gpu-01"])
def test_a_worker_that_waits_to_be_mended_never_gets_ahead_of_the_servers(stack, stopped_at):
    stack.up(local(UPGRADE), fails_at=stopped_at)
    assert "Finish the last roll first" in str(stack.plan(local({"rke2.version": "v1.36.1+rke2r1"})).findings[0])


def test_a_new_no_execute_taint_warns_of_its_evictions(stack):
    [warning] = stack.plan(local({f"{TRAINING}.taints": ["team=research:NoExecute"]})).findings
    assert (warning.severity, "gpu-01, gpu-02" in warning.reason) == ("warning", True)


def test_a_karpenter_pool_cannot_vanish():
    pools = rendered(local({"nodePools.burst": REMOVE})).site.node_pools
    assert [finding.dotted for finding in refuse_pool_changes({"burst": "karpenter"}, pools)] == ["nodePools.burst"]
    assert list(refuse_pool_changes({"burst": "karpenter"}, rendered(local()).site.node_pools)) == []
