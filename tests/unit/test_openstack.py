"""What is OpenStack's own, on its mock."""

from ipaddress import ip_address, ip_network

import pytest

from support.platform_runs import CP, INFRA, MACHINES, SERVERS, up, vms
from support.platforms import PROVIDER, Cloud, site_on, stack_on
from support.sites import stack

pytestmark = [pytest.mark.usefixtures("in_a_project"), pytest.mark.filterwarnings("ignore:openstack.index/")]


SERVER, WORKER, METAL, OFFICE, STRANGER = "192.0.2.12", "192.0.2.20", "192.0.2.111", "198.51.100.7", "203.0.113.9"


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


def test_each_port_admits_those_who_need_it_and_no_others():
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


def test_a_live_machine_follows_the_hosts_the_ingress_and_the_endpoint_without_being_touched():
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


def test_a_server_outside_the_cloud_reaches_etcd():
    hosts = {"hosts.old-1": {"address": "192.0.2.200", "kind": "vm"}, "controlPlane.hosts.names": ["old-1"]}
    mocked = up("openstack", hosts | {f"{CP}.replicas": 2})
    assert [admits(mocked, "cp-1", each, "tcp", 2380) for each in ("192.0.2.200", METAL)] == [True, False]


def test_many_hosts_are_warned_of_until_their_network_is_named():
    hosts = {f"hosts.spare-{n}": {"address": f"198.51.100.{2 * n}", "kind": "metal"} for n in range(1, 9)}
    [warning] = up("openstack", hosts).warnings
    assert "nodeNetworks: the hosts outside this cloud make for 113 security rules" in warning
    mocked = up("openstack", hosts | {"~.nodeNetworks": ["198.51.100.0/24", "192.0.2.96/27"]})
    assert (len(mocked.all("SecGroupRule")), mocked.warnings) == (33, [])


@pytest.mark.parametrize("state", ["absent", "lost"])
def test_a_successor_takes_the_zone_of_the_server_that_it_replaces(state):
    def zones():
        return [vm.inputs["availabilityZone"] for name, vm in sorted(mocked.all("Instance").items()) if "cp" in name]

    spread = {"~.availabilityZones": ["a", "b", "c"]}
    mocked = up("openstack", spread)
    assert zones() == ["a", "b", "c"]
    mocked.up(site_on("openstack", spread | {f"{CP}.nodes.cp-2.state": state}))
    assert zones()[-2:] == ["c", "b"]


@pytest.mark.parametrize(("setting", "policy"), [("soft", "soft-anti-affinity"), ("hard", "anti-affinity")])
def test_the_servers_alone_are_in_a_server_group(setting, policy):
    mocked = up("openstack", {"~.antiAffinity": setting})
    [group] = mocked.all("ServerGroup").values()
    hints = {
        name: vm.inputs["schedulerHints"]
        for name, vm in mocked.all("Instance").items()
        if "schedulerHints" in vm.inputs
    }
    assert (group.inputs["policies"], hints) == (policy, {name: [{"group": group.id}] for name in SERVERS})


def test_machines_boot_from_volumes_of_their_zones_type():
    edits = {
        "~.project": Cloud.PROJECT_ID,
        "~.availabilityZones": ["ru-9a", "ru-9b"],
        "~.bootVolume": {"type": "fast.{zone}", "size": "50Gi"},
        f"{INFRA}.size": "bare",
        "nodePools.default.machines.options": {"flavorName": "twin", "availabilityZone": "ru-9c"},
    }
    made = vms("openstack", edits)
    disks = {
        name: (vm["blockDevices"][0]["volumeType"], vm["blockDevices"][0]["volumeSize"]) for name, vm in made.items()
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


def test_a_second_disk_beside_a_flavours_own():
    disk = {"sourceType": "blank", "destinationType": "volume", "volumeSize": 500, "bootIndex": -1}
    devices = vms("openstack", {f"{INFRA}.options": {"blockDevices": [disk]}})["infra-1"]["blockDevices"]
    assert [(each["destinationType"], each["bootIndex"]) for each in devices] == [("local", 0), ("volume", -1)]


def test_what_only_neutron_can_tell_a_machine_is_warned_of():
    network = {f"{PROVIDER}.network.dns": ["198.51.100.54"], f"{PROVIDER}.network.search": ["example.com"]}
    dns, search = up("openstack", network).warnings
    assert ("name servers, which are 198.51.100.53" in dns, "search domain" in search) == (True, True)


def test_a_network_of_ipv6_gets_rules_of_ipv6():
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
