"""The whole program on the mocks of vSphere, OpenStack and Cloud Director."""

import copy
import functools
import json
import subprocess
import sys
from base64 import b64encode
from ipaddress import ip_address, ip_network

import pulumi
import pytest
import yaml

from gpuyard.site.checks.platforms import DECIDED
from gpuyard.site.findings import bare
from gpuyard.tasks.nodes import JoinNode
from support.first_boot import CARRIERS, KINDS, network_config_of, user_data_of
from support.mocked_stack import Refusal, is_secret, revealed
from support.platforms import LOGIN, PROVIDER, SECRETS, Cloud, check_types, site_on, stack_on
from support.sites import REMOVE, ROOT, SHARED, needs_shared, stack

pytestmark = [pytest.mark.usefixtures("in_a_project"), pytest.mark.filterwarnings("ignore:openstack.index/")]
on_each = pytest.mark.parametrize("platform", KINDS)

SERVERS = ["cp-1", "cp-2", "cp-3"]
MACHINES = [*SERVERS, "default-1", "default-2", "default-3", "infra-1", "infra-2"]
CP, INFRA = "controlPlane.machines", "nodePools.infra.machines"


@pytest.fixture
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def up(platform, edits=None):
    return stack_on(platform).up(site_on(platform, edits)) if edits else copy.deepcopy(plain(platform))


@functools.cache
def plain(platform):
    return stack_on(platform).up(site_on(platform))


def vms(platform, edits=None):
    return {name: each.inputs for name, each in up(platform, edits).all(KINDS[platform]).items()}


def refusal(mocked, document):
    with pytest.raises(pulumi.RunError) as caught:
        mocked.up(document)
    return str(caught.value)


def in_clear(value):
    """All of it that is no secret."""
    if isinstance(value, dict):
        return None if is_secret(value) else {key: in_clear(item) for key, item in value.items()}
    return list(map(in_clear, value)) if isinstance(value, list) else value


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
def test_a_new_password_changes_only_the_provider_even_when_the_image_has_gone(platform):
    mocked = up(platform)
    mocked.secrets["login"] = "rotated"
    mocked.platform.templates = mocked.platform.images = {}
    mocked.up(site_on(platform))

    assert (mocked.made, mocked.changed, mocked.deleted) == (set(), {"vcenter"}, set())
    assert "rotated" in mocked.platform.login.values()
    for each in (each for each in mocked.state.values() if mocked.platform.owns(each.type)):
        assert not each.request.replaceOnChanges
        assert each.request.deletedWith
    for vm in mocked.all(KINDS[platform]).values():
        assert {*vm.raw, {"vsphere": "vapp", "openstack": "powerState", "vcd": "disks"}[platform]} <= {
            *vm.request.ignoreChanges
        }


@pytest.mark.parametrize(
    ("platform", "edits", "key"),
    [
        (
            "openstack",
            {"~.user": REMOVE, "~.password": REMOVE, "~.applicationCredential": {"id": "abc", "secret": LOGIN}},
            "applicationCredentialSecret",
        ),
        ("vcd", {"~.apiToken": REMOVE, "~.user": "ops", "~.password": LOGIN}, "password"),
    ],
)
def test_another_way_to_log_in_changes_only_the_provider(platform, edits, key):
    mocked = up(platform).up(site_on(platform, edits))
    assert (mocked.made, mocked.changed, mocked.deleted) == (set(), {"vcenter"}, set())
    assert is_secret(mocked.all(platform)["vcenter"].raw[key])


@on_each
def test_a_new_image_makes_new_vms_and_leaves_the_others_alone(platform):
    mocked = up(platform).up(site_on(platform, {f"{INFRA}.image": "rocky-9"}))
    ends = ("", "/port") if platform == "openstack" else ("",)
    assert mocked.made == {f"infra-{number}{end}" for number in (3, 4) for end in ends}
    assert mocked.deleted == {f"infra-{number}{end}" for number in (1, 2) for end in ends}
    assert mocked.changed == set()


@pytest.mark.parametrize(
    ("platform", "key"), [("vsphere", "replaceTrigger"), ("openstack", "metadata"), ("vcd", "guestProperties")]
)
def test_a_vm_that_has_not_settled_is_made_anew_when_it_is_mended(platform, key):
    def before_any_node_joined():
        state = mocked.state.items()
        mocked.state = {
            urn: each for urn, each in state if JoinNode.kind not in each.raw.get("environment", {}).values()
        }

    mocked = up(platform)
    first = mocked.all(KINDS[platform])["infra-1"].inputs[key]
    before_any_node_joined()
    assert mocked.up(site_on(platform)).all(KINDS[platform])["infra-1"].inputs[key] == first
    before_any_node_joined()
    vm = mocked.up(site_on(platform, {f"{INFRA}.image": "rocky-9"})).all(KINDS[platform])["infra-1"]
    assert vm.inputs[key] != first
    assert key in vm.request.replaceOnChanges


@pytest.mark.parametrize(
    ("platform", "kind", "members", "strict"),
    [
        ("vsphere", "ComputeClusterVmAntiAffinityRule", "virtualMachineIds", "mandatory"),
        ("vcd", "VmAffinityRule", "vmIds", "required"),
    ],
)
def test_a_rule_keeps_the_servers_apart_and_follows_them(platform, kind, members, strict):
    mocked = up(platform)
    assert mocked.all(kind)["vcenter/servers"].inputs[strict] is False

    mocked.up(site_on(platform, {"~.antiAffinity": "hard", f"{CP}.nodes.cp-2.state": "absent"}))
    rule, made = mocked.all(kind)["vcenter/servers"].inputs, mocked.all(KINDS[platform])
    assert (rule[members], rule[strict]) == ([made[name].id for name in ("cp-1", "cp-3", "cp-4")], True)
    assert up(platform, {"~.antiAffinity": "none"}).all(kind) == {}

    made = mocked.up(site_on(platform, {f"{CP}.nodes.cp-1.state": "lost"})).all(KINDS[platform])
    assert made["cp-1"].id not in mocked.all(kind)["vcenter/servers"].inputs[members]


def test_the_state_knows_which_vm_has_had_its_node():
    mocked = up("vsphere").up(site_on("vsphere", {f"{INFRA}.nodes.infra-1.state": "lost"}))
    mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 3}))
    assert (mocked.made, mocked.deleted) == ({"infra-4"}, {"infra-1"})
    assert mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 4})).made == {"infra-1"}
    assert mocked.up(site_on("vsphere", {f"{INFRA}.replicas": 4})).deleted == set()


def test_an_absent_machine_leaves_only_after_a_verdict_on_its_successor():
    commands = up("vsphere").up(site_on("vsphere", {f"{INFRA}.nodes.infra-1.state": "absent"})).all("Command")

    def awaited(name):
        return {urn.rpartition("::")[2] for urn in commands[name].request.dependencies}

    assert "infra-3" in awaited("ams1/successors")
    assert "ams1/successors" in awaited("infra-1/leave")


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


def test_faulty_options_are_refused_together():
    options = {
        "nestedHvEnable": True,
        "bootDelay": True,
        "tags": "a",
        "extraConfig": {"pciPassthru.use64bitMMIO": True},
        "disks": [{"size": 10, "unitNumer": 1}, "big"],
        "cpuLimit": 1,
        "cpu_limit": 2,
    }
    edits = {f"{INFRA}.options": options, f"{CP}.options": {"hardwareVersion": {"secret": "licence"}}}
    said = refusal(stack_on("vsphere"), site_on("vsphere", edits)).splitlines()[1:]
    assert [line.partition(".options.")[2] for line in said] == [
        "hardwareVersion: expected a whole number. Write one, such as 2.",
        "nestedHvEnable: the platform has no such argument. Use nestedHvEnabled, if that is what you meant.",
        "bootDelay = true: expected a whole number. Write one, such as 2.",
        'tags = "a": expected a list. Write it as [first, second].',
        "extraConfig.pciPassthru.use64bitMMIO = true: expected text. Put it in quotes.",
        "disks[0].unitNumer: the platform has no such argument. Use unitNumber, if that is what you meant.",
        "disks[0].label: it is required. Add it.",
        'disks[1] = "big": expected keys and values. Write it as {key: value}.',
        "cpu_limit: it is given twice. Keep only cpuLimit.",
    ]


@on_each
def test_every_argument_of_the_sdk_can_be_read_and_those_that_we_decide_exist(platform):
    from gpuyard.resources.machines.loading import platform_of
    from gpuyard.resources.machines.options import read_options
    from gpuyard.site.parse import parse_site

    provider = parse_site(site_on(platform)).site.machine_providers["vcenter"]
    arguments = platform_of("vcenter", provider).vm_arguments
    names, faults = list(arguments.__init__.__annotations__), []
    read_options(dict.fromkeys(names, 1.5), arguments, (), faults)
    assert [fault.place[0] for fault in faults] == names
    assert {bare(path.partition(".")[0]) for path in DECIDED[platform]} <= set(map(bare, names))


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


def test_the_sdks_are_out_of_pulumis_sight_and_a_site_that_needs_one_is_told_so():
    script = (
        "from gpuyard.resources.machines.loading import platform_of; from gpuyard.site import parse, source;"
        "document = source.read_site(source.find_site('vsphere')).document;"
        "platform_of('vcenter', parse.parse_site(document).site.machine_providers['vcenter'])"
    )
    said = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stderr
    assert "it needs the module pulumi_vsphere, which is missing" in said


class TestVsphere:
    def test_a_clone_keeps_what_its_template_boots_by(self):
        made = vms("vsphere", {f"{INFRA}.image": "rocky-9"})
        keys = ("guestId", "firmware", "efiSecureBootEnabled", "numCpus", "memory")
        assert [made["cp-1"][key] for key in keys] == ["ubuntu64Guest", "efi", True, 4, 16384]
        assert [made["infra-1"][key] for key in keys] == ["rockylinux_64Guest", "bios", False, 4, 8192]
        assert made["infra-1"]["disks"] == [
            {"label": "disk0", "size": 60, "thinProvisioned": True, "eagerlyScrub": False}
        ]

    def test_it_goes_where_the_provider_says(self):
        vm = vms("vsphere", {"~.datastore": REMOVE, "~.datastoreCluster": "fast", "~.resourcePool": "k8s"})["cp-1"]
        placed = [vm[key] for key in ("datastoreClusterId", "resourcePoolId", "folder")]
        assert placed == ["pod:fast", "pool:main/Resources/k8s", "kubernetes/ams1"]

    def test_a_template_with_vapp_options_is_cloned_with_a_warning(self):
        [warning] = up("vsphere", {f"{INFRA}.image": "from-an-ova"}).warnings
        assert "cloud-init before 25.1" in warning

    def test_options_add_devices_and_may_name_secrets(self):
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


def admits(mocked, machine, source, protocol, number):
    """As Neutron would judge a new connection from that address."""
    ports = [each.inputs for each in mocked.all("Port").values()]
    theirs = [
        group for port in ports if port["fixedIps"][0]["ipAddress"] == source for group in port["securityGroupIds"]
    ]
    return any(
        rule["securityGroupId"] in mocked.all("Port")[f"{machine}/port"].inputs["securityGroupIds"]
        and rule["protocol"] == protocol
        and rule.get("portRangeMin", 0) <= number <= rule.get("portRangeMax", 0)
        and (
            rule["remoteGroupId"] in theirs
            if "remoteGroupId" in rule
            else ip_address(source) in ip_network(rule["remoteIpPrefix"])
        )
        for rule in (each.inputs for each in mocked.all("SecGroupRule").values())
    )


SERVER, WORKER, METAL, OFFICE, STRANGER = "192.0.2.12", "192.0.2.20", "192.0.2.111", "198.51.100.7", "203.0.113.9"


class TestOpenStack:
    def test_each_port_admits_those_who_need_it_and_no_others(self):
        mocked = up("openstack", {"~.clientNetworks": ["198.51.100.0/24"], f"{INFRA}.ssh.port": 2222})
        nodes, clients = [SERVER, WORKER, METAL], [SERVER, WORKER, METAL, OFFICE]
        expected = {
            ("cp-1", "tcp", 2380): [SERVER],
            ("cp-1", "tcp", 9345): nodes,
            ("cp-1", "tcp", 6443): clients,
            ("cp-1", "tcp", 22): clients,
            ("cp-1", "tcp", 443): [],
            ("default-2", "udp", 8472): nodes,
            ("default-2", "icmp", 0): nodes,
            ("default-2", "tcp", 10250): nodes,
            ("default-2", "tcp", 9100): nodes,
            ("default-2", "udp", 31000): clients,
            ("default-2", "tcp", 6443): [],
            ("default-2", "tcp", 80): [],
            ("infra-1", "tcp", 443): clients,
            ("infra-1", "tcp", 2222): clients,
            ("infra-1", "tcp", 22): [],
        }
        found = {
            (machine, *port): [each for each in (*clients, STRANGER) if admits(mocked, machine, each, *port)]
            for machine, *port in expected
        }
        assert found == expected

    def test_a_live_machine_follows_the_hosts_the_ingress_and_the_endpoint_without_being_touched(self):
        mocked = up("openstack")
        assert admits(mocked, "cp-1", STRANGER, "tcp", 6443)
        assert not admits(mocked, "cp-1", "198.51.100.21", "udp", 8472)
        host = {
            "address": "198.51.100.21",
            "kind": "metal",
            "labels": {"rack": "b"},
            "gpus": {"model": "l40s", "count": 4},
        }
        edits = {"hosts.gpu-13": host, "rke2.ingress.pool": "default", "rke2.endpoint.address": "192.0.2.9"}
        mocked.up(site_on("openstack", edits | {"~.securityGroups": ["backup"]}))

        assert admits(mocked, "cp-1", "198.51.100.21", "udp", 8472)
        assert [admits(mocked, name, OFFICE, "tcp", 443) for name in ("default-1", "infra-1")] == [True, False]
        ports = {name: each.inputs for name, each in mocked.all("Port").items()}
        assert ports["cp-1/port"]["allowedAddressPairs"] == [{"ipAddress": "192.0.2.9"}]
        assert ports["cp-1/port"]["fixedIps"] == [{"subnetId": "subnet", "ipAddress": "192.0.2.11"}]
        assert ports["vcenter/endpoint"]["fixedIps"][0]["ipAddress"] == "192.0.2.9"
        assert ports["infra-1/port"]["allowedAddressPairs"] == []
        assert "group:backup" in ports["infra-1/port"]["securityGroupIds"]
        assert not mocked.changed & {*MACHINES}

    def test_a_server_outside_the_cloud_reaches_etcd(self):
        hosts = {"hosts.old-1": {"address": "192.0.2.200", "kind": "vm"}, "controlPlane.hosts.names": ["old-1"]}
        mocked = up("openstack", hosts | {f"{CP}.replicas": 2})
        assert [admits(mocked, "cp-1", each, "tcp", 2380) for each in ("192.0.2.200", METAL)] == [True, False]

    def test_many_hosts_are_warned_of_until_their_network_is_named(self):
        hosts = {f"hosts.spare-{n}": {"address": f"198.51.100.{2 * n}", "kind": "metal"} for n in range(1, 9)}
        [warning] = up("openstack", hosts).warnings
        assert "nodeNetworks: the hosts outside this cloud make for 113 security rules" in warning
        mocked = up("openstack", hosts | {"~.nodeNetworks": ["198.51.100.0/24", "192.0.2.96/27"]})
        assert (len(mocked.all("SecGroupRule")), mocked.warnings) == (33, [])

    @pytest.mark.parametrize("state", ["absent", "lost"])
    def test_a_successor_takes_the_zone_of_the_server_that_it_replaces(self, state):
        def zones():
            return [
                vm.inputs["availabilityZone"] for name, vm in sorted(mocked.all("Instance").items()) if "cp" in name
            ]

        spread = {"~.availabilityZones": ["a", "b", "c"]}
        mocked = up("openstack", spread)
        assert zones() == ["a", "b", "c"]
        mocked.up(site_on("openstack", spread | {f"{CP}.nodes.cp-2.state": state}))
        assert zones()[-2:] == ["c", "b"]

    @pytest.mark.parametrize(("setting", "policy"), [("soft", "soft-anti-affinity"), ("hard", "anti-affinity")])
    def test_the_servers_alone_are_in_a_server_group(self, setting, policy):
        mocked = up("openstack", {"~.antiAffinity": setting})
        [group] = mocked.all("ServerGroup").values()
        hints = {
            name: vm.inputs["schedulerHints"]
            for name, vm in mocked.all("Instance").items()
            if "schedulerHints" in vm.inputs
        }
        assert (group.inputs["policies"], hints) == (policy, {name: [{"group": group.id}] for name in SERVERS})

    def test_machines_boot_from_volumes_of_their_zones_type(self):
        edits = {
            "~.project": Cloud.PROJECT_ID,
            "~.availabilityZones": ["ru-9a", "ru-9b"],
            "~.bootVolume": {"type": "fast.{zone}", "size": "50Gi"},
            f"{INFRA}.size": "bare",
            "nodePools.default.machines.options": {"flavorName": "twin", "availabilityZone": "ru-9c"},
        }
        made = vms("openstack", edits)
        disks = {
            name: (vm["blockDevices"][0]["volumeType"], vm["blockDevices"][0]["volumeSize"])
            for name, vm in made.items()
        }
        assert [disks[name] for name in ("cp-1", "infra-2", "default-2")] == [
            ("fast.ru-9a", 80),
            ("fast.ru-9b", 50),
            ("fast.ru-9c", 200),
        ]
        assert [made[name].get("flavorId") for name in ("cp-1", "infra-2", "default-2")] == [
            "flavor:cp",
            "flavor:bare",
            None,
        ]
        assert all(vm["configDrive"] and vm["blockDevices"][0]["deleteOnTermination"] for vm in made.values())

    def test_a_second_disk_beside_a_flavours_own(self):
        disk = {"sourceType": "blank", "destinationType": "volume", "volumeSize": 500, "bootIndex": -1}
        devices = vms("openstack", {f"{INFRA}.options": {"blockDevices": [disk]}})["infra-1"]["blockDevices"]
        assert [(each["destinationType"], each["bootIndex"]) for each in devices] == [("local", 0), ("volume", -1)]

    def test_what_only_neutron_can_tell_a_machine_is_warned_of(self):
        network = {f"{PROVIDER}.network.dns": ["198.51.100.54"], f"{PROVIDER}.network.search": ["example.com"]}
        dns, search = up("openstack", network).warnings
        assert ("name servers, which are 198.51.100.53" in dns, "search domain" in search) == (True, True)

    def test_a_network_of_ipv6_gets_rules_of_ipv6(self):
        mocked = stack_on("openstack")
        mocked.platform.subnet |= {"cidr": "2001:db8::/64", "gatewayIp": "2001:db8::1"}
        edits = {
            f"{PROVIDER}.network": {"name": "k8s", "cidr": "2001:db8::/64", "gateway": "2001:db8::1"},
            "rke2.endpoint.address": "2001:db8::10",
            "rke2.podCidr": "fd00:42::/56",
            "rke2.serviceCidr": "fd00:43::/112",
            f"{CP}.addresses": "2001:db8::11-2001:db8::19",
            "nodePools.default.machines.addresses": "2001:db8::20-2001:db8::29",
            f"{INFRA}.addresses": "2001:db8::40-2001:db8::49",
            **{f"hosts.{name}.address": f"2001:db8:1::{name[4:]}" for name in stack("vsphere")["hosts"]},
        }
        mocked.up(site_on("openstack", edits))
        assert [admits(mocked, "cp-1", f"2001:db8:1::{end}", "ipv6-icmp", 0) for end in (11, 99)] == [True, False]
        assert [urn for urn in mocked.state if urn.count("::") != 3] == []


class TestCloudDirector:
    def test_a_size_is_set_and_a_flavour_is_a_sizing_policy(self):
        made = vms("vcd", {f"{INFRA}.size": "gold", "~.catalog": "public", "~.catalogOrg": "provider"})
        server, worker = made["cp-1"], made["infra-1"]
        assert (server["cpus"], server["memory"], server["overrideTemplateDisks"][0]["sizeInMb"]) == (4, 16384, 81920)
        assert (worker["sizingPolicyId"], worker.keys() & {"cpus", "memory"}) == ("policy:gold", set())

    def test_cloud_init_alone_sets_the_guest_up(self):
        vm = up("vcd").all("Vm")["infra-1"]
        assert (vm.inputs["customization"], vm.inputs["networks"][0]["ip"]) == ({"enabled": False}, "192.0.2.40")
        assert "extraConfigs" in vm.request.additionalSecretOutputs
