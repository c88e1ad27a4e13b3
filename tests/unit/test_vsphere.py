"""What is vSphere's own, on its mock."""

import json

import pytest
import yaml

from support.first_boot import user_data_of
from support.mocked_stack import is_secret
from support.platform_runs import INFRA, MACHINES, in_clear, refusal, up, vms
from support.platforms import PROVIDER, SECRETS, site_on, stack_on
from support.sites import REMOVE, SHARED, needs_shared, stack

pytestmark = pytest.mark.usefixtures("in_a_project")


def test_the_shipped_stack_runs_as_it_is_with_the_password_in_the_environment(monkeypatch):
    monkeypatch.delenv("VSPHERE_PASSWORD", raising=False)
    assert "vsphere.password: it is not given, and neither is $VSPHERE_PASSWORD" in refusal(
        stack_on("vsphere"), stack("vsphere")
    )
    monkeypatch.setenv("VSPHERE_PASSWORD", "from-the-shell")
    mocked = stack_on("vsphere").up(stack("vsphere"))

    assert (sorted(mocked.all("VirtualMachine")), mocked.warnings) == (MACHINES, [])
    assert {*MACHINES, *stack("vsphere")["hosts"]} <= mocked.all("Command").keys()
    assert mocked.platform.login["password"] == "from-the-shell"
    assert is_secret(mocked.all("vsphere")["vcenter"].raw["password"])
    assert mocked.all("VirtualMachine")["cp-1"].inputs["memoryReservation"] == 16384


@needs_shared
def test_the_vocabularys_vcenter_works_as_written():
    written = yaml.safe_load((SHARED / "sites/other-keys.yaml").read_text())["config"]["gpuyard:site"]
    mocked = stack_on("vsphere")
    mocked.secrets["vcenter"] = "theirs"
    edits = {key: written["machineProviders"]["vcenter"][key] for key in ("vsphere", "network")}
    edits = {f"{PROVIDER}.{key}": value for key, value in edits.items()} | {
        INFRA: written["nodePools"]["infra"]["machines"]
    }
    mocked.up(site_on("vsphere", edits))
    assert {name for name in mocked.made if name.startswith("infra")} == {"infra-2", "infra-3"}


def test_a_clone_keeps_what_its_template_boots_by():
    made = vms("vsphere", {f"{INFRA}.image": "rocky-9"})
    keys = ("guestId", "firmware", "efiSecureBootEnabled", "numCpus", "memory")
    assert [made["cp-1"][key] for key in keys] == ["ubuntu64Guest", "efi", True, 4, 16384]
    assert [made["infra-1"][key] for key in keys] == ["rockylinux_64Guest", "bios", False, 4, 8192]
    assert made["infra-1"]["disks"] == [{"label": "disk0", "size": 60, "thinProvisioned": True, "eagerlyScrub": False}]


def test_it_goes_where_the_provider_says():
    vm = vms("vsphere", {"~.datastore": REMOVE, "~.datastoreCluster": "fast", "~.resourcePool": "k8s"})["cp-1"]
    placed = [vm[key] for key in ("datastoreClusterId", "resourcePoolId", "folder")]
    assert placed == ["pod:fast", "pool:main/Resources/k8s", "kubernetes/ams1"]


def test_a_template_with_vapp_options_is_cloned_with_a_warning():
    [warning] = up("vsphere", {f"{INFRA}.image": "from-an-ova"}).warnings
    assert "cloud-init before 25.1" in warning


def test_options_add_devices_and_may_name_secrets():
    options = {
        "hostSystemId": "host-42",
        "pciDeviceIds": ["0000:3b:00.0"],
        "extraConfig": {"pciPassthru.use64bitMMIO": "TRUE", "guestinfo.licence": {"secret": "licence"}},
        "disks": [{"label": "data", "size": 500, "unit_number": 1}],
        "scsiType": "lsilogic-sas",
    }
    mocked = up("vsphere", {f"{INFRA}.options": options, f"{INFRA}.replicas": 1})
    vm = mocked.all("VirtualMachine")["infra-1"]
    assert (vm.inputs["pciDeviceIds"], vm.inputs["scsiType"]) == (["0000:3b:00.0"], "lsilogic-sas")
    assert [(disk["label"], disk.get("unitNumber")) for disk in vm.inputs["disks"]] == [
        ("disk0", None),
        ("data", 1),
    ]
    assert vm.inputs["extraConfig"]["guestinfo.licence"] == SECRETS["licence"]
    assert SECRETS["licence"] not in json.dumps([in_clear(each.raw) for each in mocked.state.values()])
    assert "ssh_keys" in user_data_of("vsphere", vm)
