"""The class and the site of docs/own-platform.md, as they are written there."""

import importlib.metadata
import sys
from types import SimpleNamespace

import pytest
import yaml

from support.docs import code_blocks
from support.mocked_stack import MockedStack, is_secret
from support.platforms import MockedPlatform
from support.sites import REMOVE, edited, stack

PAGE = "docs/own-platform.md"


class Yandex(MockedPlatform):
    package = "yandex"

    def new_Provider(self, given):
        pass

    new_ComputeInstance = new_ComputePlacementGroup = new_Provider


def site(edits=None):
    [written] = map(yaml.safe_load, code_blocks(PAGE, "yaml"))
    base = stack("vsphere", dict.fromkeys(["nodePools.infra", "rke2.ingress", "monitoring"], REMOVE))
    keys = base["machineProviders"]["vcenter"]["authorizedKeys"]
    moved = {"machineProviders.cloud.authorizedKeys": keys, "nodePools.default.machines.provider": "cloud"}
    return edited(base | written, moved | {"nodePools.default.machines.replicas": 1} | (edits or {}))


@pytest.fixture
def mocked(tmp_path, monkeypatch):
    [source] = code_blocks(PAGE, "python")
    (tmp_path / "yandex_platform.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    # This SDK is so old that it asks setuptools for its version.
    versions = SimpleNamespace(require=lambda name: [importlib.metadata.distribution(name)])
    monkeypatch.setitem(sys.modules, "pkg_resources", versions)
    yield MockedStack(Yandex(), {"yandex": "a-token"}).up(site())
    del sys.modules["yandex_platform"]


def test_it_makes_the_servers_apart_with_their_addresses_and_secret_user_data(mocked):
    vms, [group] = mocked.all("ComputeInstance"), mocked.all("ComputePlacementGroup").values()
    assert sorted(vms) == ["cp-1", "cp-2", "cp-3", "default-1"]
    given = vms["cp-2"].inputs
    assert given["networkInterfaces"] == [{"subnetId": "SUBNET_ID", "ipAddress": "192.0.2.12"}]
    assert (given["platformId"], given["placementPolicy"]) == ("standard-v3", {"placementGroupId": group.id})
    assert yaml.safe_load(given["metadata"]["user-data"])["hostname"] == "cp-2"
    assert is_secret(vms["cp-2"].raw["metadata"]["user-data"])
    assert is_secret(mocked.all("yandex")["cloud"].raw["token"])


def test_its_live_vms_are_guarded_like_any_other(mocked):
    group = "controlPlane.machines"
    mocked.up(site({f"{group}.image": "NEWER", f"{group}.nodes": {"cp-1": {"state": "absent"}}}))

    assert (mocked.made, mocked.changed, mocked.deleted) == ({"cp-4"}, set(), {"cp-1"})
    live = mocked.all("ComputeInstance")["cp-2"].request
    assert {"*", "bootDisk", "secondaryDisks"} <= {*live.ignoreChanges}
    assert not live.replaceOnChanges
