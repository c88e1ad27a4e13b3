"""What each platform hands to cloud-init, before cloud-init's own parsers and validator."""

import json
import subprocess
import sys

import pytest

from gpuyard.lab.cloud_init import cloud_init_modules
from support.cloud_init import assert_valid
from support.first_boot import CARRIERS, KINDS
from support.platforms import site_on, stack_on
from support.sites import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:openstack.index/")


@pytest.fixture
def given(platform, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return stack_on(platform).up(site_on(platform)).all(KINDS[platform])["infra-2"].inputs[CARRIERS[platform]]


@pytest.mark.parametrize("platform", ["vsphere", "vcd"])
def test_the_datasource_finds_valid_data(platform, given):
    meta_data, user_data, network_config = json.loads(
        subprocess.check_output(
            [sys.executable, "-P", ROOT / "tests/support/read_first_boot.py", platform],
            input=json.dumps(given).encode(),
            env={"PYTHONPATH": str(cloud_init_modules())},
        )
    )
    assert (meta_data["instance-id"], meta_data["local-hostname"]) == ("ams1-infra-2-0", "infra-2")
    assert network_config["ethernets"]["eth0"]["addresses"] == ["192.0.2.41/24"]
    assert_valid(user_data)
    assert_valid(json.dumps(network_config), "network-config")


@pytest.mark.parametrize("platform", ["openstack"])
def test_the_config_drives_user_data_is_valid(given):
    assert_valid(given)
