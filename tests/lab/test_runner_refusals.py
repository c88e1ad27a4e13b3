"""What stops the node runner, on a host's files and with an API that says what is needed."""

import shutil
from contextlib import nullcontext

import pytest

from gpuyard.host import reboot, runner
from gpuyard.host.adoption import adopt
from gpuyard.host.claim import CLAIM_FILE, Claim
from gpuyard.host.facts import observe
from gpuyard.host.install import stage_rke2
from gpuyard.lab.driver_files import saying
from gpuyard.lab.mirror import write_rke2_release
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import Taint, Vip
from gpuyard.waiting import Failure
from support.fake_api import FakeApi
from support.unbooted_host import POOL, UnbootedHost

VERSION, SECRETS = "v1.35.7+rke2r1", {SERVER_TOKEN: "a", AGENT_TOKEN: "a"}


@pytest.fixture
def host(host_tools, tmp_path, monkeypatch):
    host = UnbootedHost(host_tools, tmp_path / "host", {})
    monkeypatch.setattr(runner, "locked_shell", lambda *_: nullcontext(host.shell))
    monkeypatch.setattr(reboot, "open_shell", lambda *_: nullcontext(host.shell))
    return host


def api_with_node(address, **more):
    status = {
        "addresses": [{"type": "InternalIP", "address": address}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return FakeApi({"/version": {"major": "1"}, "/api/v1/nodes/gpu-01": {"spec": {}, "status": status}} | more)


def test_another_machine_has_the_nodes_name(host):
    with pytest.raises(Failure, match=r"name-taken.* 192\.0\.2\.99"):
        runner.converge(host.node, SECRETS, api_with_node("192.0.2.99"), False, print)


def test_a_new_clusters_two_tokens_are_one(host):
    with pytest.raises(Failure, match="shared-token"):
        runner.converge(host.node.model_copy(update={"role": "server", "founder": True}), SECRETS, None, False, print)


def test_an_install_from_rpms_is_not_upgraded(host):
    host.record("rpm")
    host.put({CLAIM_FILE[1:]: Claim.fulfilled(host.node, SECRETS).model_dump_json()})
    with pytest.raises(Failure, match="rpm-install"):
        runner.converge(host.node.model_copy(update={"revision": 1}), SECRETS, api_with_node("192.0.2.21"), True, print)


def test_a_mirror_holds_another_release_under_this_name(host, tmp_path):
    write_rke2_release(tmp_path, "v1.34.1+rke2r1")
    shutil.move(tmp_path / "v1.34.1+rke2r1", tmp_path / VERSION)
    host.edit({"mirrors.rke2.path": str(tmp_path)})
    with pytest.raises(Failure, match="wrong-release"):
        stage_rke2(host.shell, host.node, {}, print)


def test_a_snapshot_is_empty(host):
    host.put({"snapshot": ""})
    with pytest.raises(Failure, match="no-snapshot"):
        host.shell.run("check_snapshot.sh", file="/snapshot")


def test_a_host_does_not_reboot(host):
    host.edit({f"{POOL}.rollout.rebootTimeout": "1s"})
    with pytest.raises(Failure, match=r"(?s)has not gone down yet.*reboot-failed"):
        reboot.await_reboot(host.node, {}, reboot.current_boot(host.shell), print)


def test_all_that_an_adoption_would_change_is_named(host):
    host.put(
        {
            "etc/rancher/rke2/config.yaml": "token: a\ndebug: true\n",
            "usr/local/bin/rke2": saying("rke2 version v1.30.1+rke2r1"),
        }
    )
    pod = {"metadata": {"name": "job", "namespace": "ml"}, "spec": {}}
    node = host.node.model_copy(update={"vip": Vip(), "taints": (Taint(key="a", effect="NoExecute"),)})
    with pytest.raises(Failure, match=r"(?s)adopt-version.*adopt-config.*adopt-vip.*adopt-evicts.*ml/job"):
        adopt(host.shell, node, observe(host.shell, node, {}), SECRETS, api_with_node("192.0.2.21", pods=[pod]), print)
