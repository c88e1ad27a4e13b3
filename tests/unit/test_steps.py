import pytest

from gpuyard.host.steps import Steps, decide
from gpuyard.render.node_files import CONFIG_FILE, REGISTRATION_FILE
from support.hosts import NODES, files_of, fresh, live

NODE = NODES["gpu-01"]
FILES = files_of(NODE)


def test_a_fresh_host_gets_everything():
    assert decide(NODE, fresh(NODE), FILES) == Steps(install=True, write=FILES, start=True)


@pytest.mark.parametrize("joined", [True, False])
def test_a_host_that_is_as_wanted_gets_nothing(joined):
    assert decide(NODE, live(NODE, joined), FILES) == Steps()


def test_a_join_that_never_finished_takes_a_corrected_config():
    assert decide(NODE, live(NODE, joined=False), FILES | {CONFIG_FILE: "new"}) == Steps(
        drain=True, write={CONFIG_FILE: "new"}, start=True
    )


def test_a_members_new_revision_allows_a_drained_restart_and_only_if_something_differs():
    node, changed = NODE.model_copy(update={"revision": 1}), FILES | {CONFIG_FILE: "new"}
    assert decide(node, live(NODE), changed, was_member=True) == Steps(
        drain=True, write={CONFIG_FILE: "new"}, start=True
    )
    assert decide(node, live(NODE), FILES, was_member=True) == Steps()
    assert decide(node, live(NODE), changed, was_member=False).drift
    assert decide(NODE, live(NODE), changed, was_member=True).drift


def test_a_restart_that_was_cut_short_is_finished_behind_a_drain():
    claim = live(NODE).claim.model_copy(update={"restarting": True})
    assert decide(NODE, live(NODE, claim=claim), FILES, was_member=True) == Steps(drain=True, start=True)


def test_no_revision_applies_another_token():
    claim = live(NODE).claim.model_copy(update={"tokens": "old"})
    steps = decide(NODE.model_copy(update={"revision": 1}), live(NODE, claim=claim), FILES, True, "new")
    assert ([fault.code for fault in steps.drift], steps.start) == (["token-changed"], False)


def test_new_labels_restart_nothing():
    assert decide(NODE, live(NODE), FILES | {REGISTRATION_FILE: "new"}) == Steps(write={REGISTRATION_FILE: "new"})


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"rke2_version": "v1.34.1+rke2r1"}, "version-drift"),
        ({"files": {CONFIG_FILE: "edited"}}, "config-drift"),
        ({"units": {"rke2-agent": "inactive"}}, "service-down"),
    ],
    ids=str,
)
def test_drift_on_a_live_node_is_reported_and_not_touched(changes, code):
    steps = decide(NODE, live(NODE, **changes), FILES)
    assert ([fault.code for fault in steps.drift], steps.install, steps.write, steps.start) == (
        [code],
        False,
        {},
        False,
    )
