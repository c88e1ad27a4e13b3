"""A WorkerGroup beside a ControlPlane, under Pulumi's mocks."""

import pulumi
import pytest

from gpuyard import ControlPlane, ControlPlaneArgs, WorkerGroup, WorkerGroupArgs
from gpuyard.site import ExistingNodes, Host, HostSource, NodePool, Rke2, SecretRef, Ssh
from gpuyard.tasks.nodes import JoinNode
from gpuyard.tasks.protocol import REQUEST
from support.mocked_stack import MockedStack
from support.platforms import Vcenter

SERVERS = {"cp-1": Host(address="192.0.2.11", kind="vm")}
HOSTS = {"app-1": Host(address="192.0.2.15", kind="vm")}


@pytest.fixture
def up(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mocked = MockedStack(Vcenter(), {})

    def program(name, given):
        ours = ControlPlaneArgs(rke2=Rke2(version="v1.35.7+rke2r1"), servers=SERVERS, ssh=Ssh(user="ops"))
        usual = {"pool": NodePool(hosts=HostSource(names=["app-1"])), "hosts": HOSTS}
        WorkerGroup(name, WorkerGroupArgs(control_plane=ControlPlane("parts", ours), **usual | given))

    return lambda name="apps", **given: mocked.run(lambda: program(name, given)).all("Command")


def test_its_login_and_secrets_reach_its_own_nodes_only(up):
    commands = up(
        ssh=Ssh(user="other", password=SecretRef(secret="login")), secrets={"login": "hunter2"}, hosts=HOSTS | SERVERS
    )
    for name, user in {"cp-1": "ops", "app-1": "other"}.items():
        inputs = commands[name].inputs
        assert JoinNode.model_validate_json(inputs["environment"][REQUEST]).node.ssh.user == user
        assert ("hunter2" in inputs["stdin"]) == (name == "app-1")


def test_it_takes_no_census_since_another_pool_may_use_the_other_hosts(up):
    assert [
        name for name in up(hosts=HOSTS | {"other": Host(address="192.0.2.16", kind="vm")}) if "census" in name
    ] == []


def test_a_pool_leaves_with_no_more_than_its_state(up):
    up()
    assert "app-1/leave" in up(pool=NodePool(state="absent"))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"name": "parts"}, "the ControlPlane has this name"),
        ({"hosts": HOSTS | {"cp-1": Host(address="192.0.2.12", kind="vm")}}, "another host of this name"),
        ({"pool": NodePool(nodes=ExistingNodes(selector={"a": "b"}))}, "a WorkerGroup joins hosts"),
    ],
)
def test_what_it_cannot_honour_is_refused(up, given, words):
    with pytest.raises(pulumi.RunError, match=words):
        up(**given)
