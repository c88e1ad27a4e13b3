"""The shipped vSphere stack on the real engine, with the mock of a vCenter in place of the plugin."""

import json

import pytest

from gpuyard.lab.build import empty_lab
from gpuyard.lab.tools import plugin_folder
from support.sites import ROOT, stack
from support.stacks import must, must_fail, pulumi

PASSWORD = "pass-word-of-the-vcenter"


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with empty_lab(tmp_path_factory.mktemp("platform") / "lab", ROOT, tools) as lab:
        lab.environment |= {"PYTHONPATH": f"{ROOT / 'tests'}:{ROOT / '.venv/sdks'}", "VSPHERE_PASSWORD": PASSWORD}
        (folder := plugin_folder(lab.folder / "pulumi", "vsphere")).mkdir()
        (folder / "pulumi-resource-vsphere").symlink_to(ROOT / "tests/support/scripts/platform_plugin.sh")
        yield lab


def test_its_first_preview_passes_the_policy_pack_and_shows_the_vms(lab):
    lab.configure("vsphere", stack("vsphere"))
    printed = must(pulumi(lab, "preview", "--json", "--policy-pack", "policies"))

    states = [step["newState"] for step in json.JSONDecoder().raw_decode(printed)[0]["steps"]]
    vms = [each["inputs"] for each in states if each["type"].endswith(":VirtualMachine")]
    assert [each["clone"] for each in vms] == [{"templateUuid": "vm:ubuntu-24.04"}] * 8
    assert PASSWORD not in printed


def test_a_look_up_that_fails_is_told_in_the_platforms_words(lab):
    lab.configure("typo", stack("vsphere", {"machineProviders.vcenter.vsphere.datastore": "hdd"}))
    said = must_fail(pulumi(lab, "preview"))
    assert "vsphere.datastore = \"hdd\": looking it up failed: datastore 'hdd' not found. Check the name" in said
    assert "Traceback" not in said
