"""What holds alike for a first run on vSphere, OpenStack and Cloud Director."""

import json
import subprocess
import sys
from base64 import b64encode

import pytest
import yaml

from support.first_boot import CARRIERS, KINDS, network_config_of, user_data_of
from support.mocked_stack import Refusal, is_secret, revealed
from support.platform_runs import INFRA, MACHINES, in_clear, on_each, refusal, up
from support.platforms import PROVIDER, SECRETS, check_types, site_on, stack_on
from support.sites import ROOT

pytestmark = [pytest.mark.usefixtures("in_a_project"), pytest.mark.filterwarnings("ignore:openstack.index/")]


@on_each
def test_each_vm_is_told_its_name_its_user_and_the_host_key_that_its_first_login_demands(platform):
    mocked = up(platform)
    assert (sorted(mocked.all(KINDS[platform])), mocked.warnings) == (MACHINES, [])
    for name, vm in mocked.all(KINDS[platform]).items():
        data = yaml.safe_load(user_data_of(platform, vm))
        assert (vm.inputs["name"], data["hostname"], data["users"][0]["name"]) == (f"ams1-{name}", name, "ops")
        assert data["users"][0]["no_user_group"]
        demanded = json.loads(mocked.all("Command")[f"{name}/lock"].inputs["stdin"])
        assert list(demanded.values()) == [data["ssh_keys"]["ed25519_public"]]


@pytest.mark.parametrize(
    ("platform", "nics", "key"), [("vsphere", "networkInterfaces", "macAddress"), ("vcd", "networks", "mac")]
)
def test_the_address_is_for_the_interface_that_the_vm_has(platform, nics, key):
    made = up(platform).all(KINDS[platform])
    [interface] = network_config_of(platform, made["infra-2"])["ethernets"].values()
    assert interface["addresses"] == ["192.0.2.41/24"]
    assert interface["match"] == {"macaddress": made["infra-2"].inputs[nics][0][key]}
    assert len({vm.inputs[nics][0][key] for vm in made.values()}) == len(MACHINES)


@on_each
def test_no_secret_is_in_clear_in_any_input_and_the_outputs_that_repeat_one_are_secret(platform):
    mocked = up(platform)
    vm = mocked.all(KINDS[platform])["cp-1"]
    data = user_data_of(platform, vm)
    key_line = yaml.safe_load(data)["ssh_keys"]["ed25519_private"].splitlines()[3]
    everything = [each.raw for each in mocked.state.values()]
    telltales = [SECRETS["login"], key_line, b64encode(data.encode()).decode()]

    assert [text for text in telltales if text in json.dumps(in_clear(everything))] == []
    assert sum(text in json.dumps(revealed(everything)) for text in telltales) >= 2
    assert CARRIERS[platform] in vm.request.additionalSecretOutputs
    provider = mocked.all(platform)["vcenter"]
    assert {key for key, value in provider.raw.items() if is_secret(value)} <= {
        *provider.request.additionalSecretOutputs
    }


@on_each
def test_insecure_is_the_sites_to_say_and_not_the_shells(platform, monkeypatch):
    for variable in ("VSPHERE_ALLOW_UNVERIFIED_SSL", "OS_INSECURE", "OS_CLOUD"):
        monkeypatch.setenv(variable, "true")
    key = "insecure" if platform == "openstack" else "allowUnverifiedSsl"
    assert stack_on(platform).up(site_on(platform)).platform.login[key] is False
    assert up(platform, {"~.insecure": True}).platform.login[key] is True


@on_each
def test_a_certificate_that_is_not_trusted_is_told_as_that(platform):
    mocked = stack_on(platform)
    mocked.platform.untrusted = True
    said = refusal(mocked, site_on(platform))
    assert f"{PROVIDER}.{platform}: looking it up failed" in said
    assert "caFiles" in said


@pytest.mark.parametrize(
    ("platform", "edits", "said"),
    [
        *((each, {f"{INFRA}.image": "ubnutu"}, f'{INFRA}.image = "ubnutu": looking it up failed') for each in KINDS),
        ("vsphere", {"~.datastore": "hdd"}, "vsphere.datastore = \"hdd\": looking it up failed: datastore 'hdd' not"),
        ("vsphere", {f"{INFRA}.image": "two-disks"}, "it has 2 disks"),
        ("vsphere", {f"{INFRA}.size.disk": "9Gi"}, f'{INFRA}.size.disk = "9Gi": the disk of ubuntu-24.04 is larger'),
        ("openstack", {"~.project": "other"}, "the login leads to the project 'gpus'"),
        ("openstack", {f"{INFRA}.size": "bare"}, "this flavour has no disk"),
        ("openstack", {f"{INFRA}.size.cpu": 2, f"{INFRA}.size.memory": "4Gi", "~.bootVolume": {}}, "flavorName"),
        ("openstack", {f"{PROVIDER}.network.gateway": "192.0.2.254"}, "the subnet's gateway, which is 192.0.2.1"),
        ("openstack", {f"{PROVIDER}.network.cidr": "192.0.2.0/25"}, "one of that network's subnets"),
        ("vcd", {"~.catalog": "public"}, "a shared catalog needs catalogOrg"),
        ("vcd", {f"{INFRA}.size": "silver"}, f'{INFRA}.size = "silver": looking it up failed'),
    ],
)
def test_what_the_platform_lacks_is_refused_at_its_place(platform, edits, said):
    assert said in refusal(stack_on(platform), site_on(platform, edits))


def test_the_sdks_are_out_of_pulumis_sight_and_a_site_that_needs_one_is_told_so():
    script = (
        "from gpuyard.resources.machines.loading import platform_of; from gpuyard.site import parse, source;"
        "document = source.read_site(source.find_site('vsphere')).document;"
        "platform_of('vcenter', parse.parse_site(document).site.machine_providers['vcenter'])"
    )
    said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stderr
    assert "it needs the module pulumi_vsphere, which is missing" in said


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({}, "resourcePoolId is required"),
        ({"resourcePoolId": "a", "num_cpus": 2.0}, "num_cpus is unknown"),
        ({"resourcePoolId": "a", "memory": "2"}, "memory is no int"),
        ({"resourcePoolId": "a", "disks": [{"label": "a", "size": 1.5}]}, r"disks\[0\].size is no int"),
        ({"resourcePoolId": "a", "clone": {}}, "clone.templateUuid is required"),
        ({"resourcePoolId": "a", "extraConfig": {"a": True}}, r"extraConfig\[a\] is no str"),
    ],
)
def test_the_mocks_check_of_types_can_fail(given, complaint):
    from pulumi_vsphere import VirtualMachineArgs

    with pytest.raises(Refusal, match=complaint):
        check_types(given, VirtualMachineArgs, "vm")
