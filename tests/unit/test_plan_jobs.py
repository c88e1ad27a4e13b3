"""Plans for a moving endpoint, for rotations, and after a restore."""

import pytest

from gpuyard.change.ledger import Asked, Ledger
from gpuyard.tasks.history import History
from support.sites import local, rendered
from support.stack_model import Stack

SERVERS = [["cp-1"], ["cp-2"], ["cp-3"]]
EVERYONE = [*SERVERS, ["app-1"], ["gpu-01"], ["gpu-02"]]
MOVED = {"rke2.endpoint.address": "192.0.2.10"}
NO_QUORUM = {"hosts.cp-2.state": "lost", "hosts.cp-3.state": "lost"}
NEXT_MINOR = {"rke2.version": "v1.36.1+rke2r1"}


@pytest.fixture
def stack():
    return Stack(local())


def refusals(plan):
    return [finding.reason for finding in plan.findings if finding.severity == "error"]


def test_moving_the_endpoint_restarts_only_the_servers_and_they_keep_the_old_name(stack):
    plan = stack.up(local(MOVED))
    assert (refusals(plan), plan.roll) == ([], SERVERS)
    assert plan.nodes["cp-2"].config["tls-san"] == ["192.0.2.11", "192.0.2.10"]
    assert plan.nodes["gpu-01"].config["server"] == "https://192.0.2.10:9345"
    assert stack.plan(local(MOVED)).nodes == plan.nodes
    assert stack.plan(local()).roll == []


def test_moving_the_endpoint_to_an_alias_restarts_nothing():
    aliased = {"rke2.endpoint.aliases": ["192.0.2.10"]}
    assert Stack(local(aliased)).plan(local(aliased | MOVED)).roll == []


def test_the_server_that_was_the_endpoint_can_be_lost_in_the_same_edit(stack):
    plan = stack.plan(local({"hosts.cp-1.state": "lost", "rke2.endpoint.address": "192.0.2.12"}))
    assert (refusals(plan), plan.lost, [node.founder for node in plan.nodes.values()]) == ([], [["cp-1"]], [False] * 5)


def test_a_failed_change_of_labels_is_run_again_after_its_revert(stack):
    stack.up(local({"nodePools.default.labels": {"a": "b"}}), fails_at="app-1")
    plan = stack.plan(local())
    assert ([name for name, node in plan.nodes.items() if node != stack.members[name]], plan.roll) == (["app-1"], [])


@pytest.mark.parametrize(("job", "asked_again"), [("certificates", True), ("certificates", False), ("tokens", False)])
def test_a_rotation_that_stopped_is_finished_and_not_begun_anew(stack, job, asked_again):
    assert stack.up(local(), fails_at="cp-3", job=job).roll == EVERYONE
    rest = stack.up(local(), job=job if asked_again else None)
    assert (rest.roll, getattr(rest.ledger.rotations, job)) == (EVERYONE[2:], 1)
    assert stack.plan(local()).roll == []
    assert stack.plan(local(), job).roll == EVERYONE


def test_tokens_are_not_rotated_again_before_the_last_rotation_has_ended(stack):
    stack.up(local(), fails_at="gpu-01", job="tokens")
    assert refusals(stack.plan(local(), "tokens")) == ["the last rotation of the tokens is under way"]


def test_tokens_are_not_rotated_past_a_held_host(stack):
    history, rendering = History({}), rendered(local({"hosts.gpu-01.hold": True}))
    history.members = stack.members
    assert "would keep the old token" in refusals(history.plan("local", rendering.site, rendering.nodes, "tokens"))[0]


def test_the_endpoint_does_not_move_while_a_worker_must_be_mended_first(stack):
    debugging = {"rke2.config.debug": True}
    stack.up(local(debugging), fails_at="gpu-02")
    assert refusals(stack.plan(local(debugging | MOVED))) == ["the last roll has yet to reach gpu-02"]
    assert refusals(stack.plan(local(debugging | {"rke2.endpoint.address": "192.0.2.12"}))) == []


def test_a_node_that_was_adopted_at_an_older_release_is_upgraded_by_the_next_run(stack):
    stack.members["gpu-01"] = stack.members["gpu-01"].model_copy(update={"version": "v1.35.6+rke2r1"})
    assert stack.up(local()).roll == [["gpu-01"]]
    assert stack.plan(local()).roll == []


def test_a_ledger_with_digests_of_another_make_restarts_nothing(stack):
    stack.ledger = Ledger(asked={name: Asked(digest="other") for name in stack.members})
    assert stack.plan(local()).nodes == stack.members


def test_a_founder_that_was_dead_from_the_start_is_removed_once_a_cluster_runs(stack):
    stack.members = {}
    plan = stack.plan(local({"hosts.cp-1.state": "lost", "rke2.endpoint.address": "192.0.2.12"}))
    assert (plan.lost, plan.absent, plan.dead) == ([], [["cp-1"]], {"cp-1"})


def test_certificates_catch_a_held_host_up_later(stack):
    held = local({"hosts.gpu-01.hold": True})
    assert ["gpu-01"] not in stack.up(held, job="certificates").roll
    assert stack.plan(local()).roll == [["gpu-01"]]


@pytest.mark.parametrize("edits", [NO_QUORUM, {}, {"hosts.gpu-01.state": "absent"}], ids=str)
def test_a_restore_allows_what_only_it_can_do_until_the_state_has_caught_up(stack, edits):
    if edits != NO_QUORUM:
        stack.up(local(NEXT_MINOR))
    assert refusals(stack.plan(local(edits)))
    assert refusals(stack.up(local(edits), fails_at="cp-2", job="restored")) == []
    assert refusals(stack.up(local(edits))) == []
    assert stack.plan(local(edits)).ledger == stack.ledger


def test_a_restore_excuses_nothing_that_comes_after_it(stack):
    stack.up(local(), fails_at="cp-1", job="restored")
    assert refusals(stack.plan(local(NO_QUORUM)))
    stack.up(local(NEXT_MINOR))
    assert refusals(stack.plan(local()))
