import pytest

from gpuyard.host.steps import Steps, decide
from gpuyard.render.node_files import CONFIG_FILE, REGISTRATION_FILE, kube_vip_file, node_files, with_settings
from gpuyard.render.nodes import Rotations
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import Vip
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
        ({"files": {CONFIG_FILE: "edited"}, "settings": "edited"}, "config-drift"),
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


def test_a_rotation_of_certificates_restarts_a_member_once_and_never_a_node_that_is_being_adopted():
    node = NODE.model_copy(update={"revision": 1, "rotations": Rotations(certificates=1)})
    assert decide(node, live(NODE), FILES, was_member=True) == Steps(drain=True, rotate_certificates=True, start=True)
    assert decide(node, live(NODE), FILES, was_member=False) == Steps()
    done = live(NODE).claim.model_copy(update={"certificates": 1})
    assert decide(node, live(NODE, claim=done), FILES, was_member=True) == Steps()


def test_tokens_that_were_handed_over_are_read_in_the_nodes_own_wave():
    facts = live(NODE, claim=live(NODE).claim.model_copy(update={"tokens": "new", "outdated": True}))
    assert decide(NODE, facts, FILES, True, "new") == Steps()
    assert decide(NODE.model_copy(update={"revision": 1}), facts, FILES, True, "new") == Steps(drain=True, start=True)


def test_handing_tokens_over_gives_the_file_that_the_roll_expects():
    server, new = NODES["cp-2"], {SERVER_TOKEN: 'a: "b"\u2028', AGENT_TOKEN: "c"}
    changed = with_settings(files_of(server)[CONFIG_FILE], {"token": new[SERVER_TOKEN], "agent-token": "c"})
    assert changed == node_files(server, new.__getitem__)[CONFIG_FILE]


def test_a_virtual_ip_that_is_taken_out_of_the_site_is_withdrawn():
    server = NODES["cp-2"]
    facts = live(server.model_copy(update={"vip": Vip()}))
    assert decide(server, facts, files_of(server), was_member=True) == Steps(write={kube_vip_file(server): ""})


@pytest.mark.parametrize("server", ["https://192.0.2.10:9345", None])
def test_another_way_to_the_servers_restarts_nothing(server):
    moved = with_settings(FILES[CONFIG_FILE], {"server": server})
    assert decide(NODE, live(NODE), FILES | {CONFIG_FILE: moved}, was_member=True) == Steps(write={CONFIG_FILE: moved})


def test_a_restart_from_a_state_that_was_lost_is_never_finished_with_an_older_release():
    facts = live(NODE, rke2_version="v1.36.1+rke2r1", claim=live(NODE).claim.model_copy(update={"restarting": True}))
    assert [fault.code for fault in decide(NODE, facts, FILES).drift] == ["version-drift"]
