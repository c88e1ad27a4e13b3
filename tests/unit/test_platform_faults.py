"""What `check` has against a platform's settings, and against a group on it."""

from itertools import count

import pytest
import yaml

from gpuyard.site.parse import parse_site
from gpuyard.site.ports import openings
from support.docs import code_blocks
from support.platforms import LOGIN, PROVIDER, SETTINGS, site_on
from support.sites import REMOVE, findings

CP, INFRA = "controlPlane.machines", "nodePools.infra.machines"
OPTIONS = f"{INFRA}.options"
PCI = {"pciDeviceIds": ["0000:3b:00.0"]}


@pytest.mark.parametrize("platform", SETTINGS)
def test_the_plain_settings_have_no_finding(platform):
    assert findings(site_on(platform), ["login"]) == []


@pytest.mark.parametrize(
    ("platform", "edits", "place", "words"),
    [
        ("vsphere", {"~.datastore": REMOVE}, "~", "neither datastore nor datastoreCluster"),
        ("vsphere", {"~.datastoreCluster": "fast"}, "~", "both datastore and datastoreCluster"),
        ("vsphere", {"~.server": "https://vc.example.com"}, "~.server", "without a scheme"),
        ("vsphere", {"~.password": "in-clear"}, "~.password", "[hidden]"),
        ("vsphere", {f"{INFRA}.size": "large"}, f"{INFRA}.size", "no flavours"),
        ("vsphere", {f"{INFRA}.arch": "arm64"}, f"{INFRA}.arch", "runs amd64"),
        ("vsphere", {f"{INFRA}.size.memory": "8190Mi"}, f"{INFRA}.size.memory", "steps of 4Mi"),
        ("vsphere", {OPTIONS: {"numCoresPerSocket": 3}}, OPTIONS, "4 CPUs do not fill sockets of 3"),
        ("vsphere", {OPTIONS: {"num_cpus": 2}}, f"{OPTIONS}.num_cpus", "Use the group's size"),
        (
            "vsphere",
            {OPTIONS: {"extraConfig": {"guestinfo.userdata": ""}}},
            f"{OPTIONS}.extraConfig.guestinfo.userdata",
            "first-boot",
        ),
        ("vsphere", {OPTIONS: PCI, f"{INFRA}.replicas": 1}, f"{OPTIONS}.pciDeviceIds", "Add hostSystemId"),
        ("vsphere", {OPTIONS: PCI | {"hostSystemId": "host-1"}}, f"{OPTIONS}.pciDeviceIds", "the same devices"),
        ("openstack", {"~.authUrl": "https://keystone.example.com/v2.0/"}, "~.authUrl", "old API"),
        ("openstack", {"~.user": REMOVE}, "~", "neither applicationCredential nor user"),
        (
            "openstack",
            {"~.applicationCredential": {"id": "a", "secret": LOGIN}},
            "~",
            "both applicationCredential and user",
        ),
        ("openstack", {"~.bootVolume.type": "fast.{zone}"}, "~", "List the availabilityZones"),
        ("openstack", {"~.bootVolume.size": "100G"}, "~.bootVolume.size", "whole gibibytes"),
        ("openstack", {"~.bootVolume": {}, f"{INFRA}.size": "m1"}, f"{INFRA}.size", "bootVolume.size"),
        ("openstack", {f"{INFRA}.size": "m1", OPTIONS: {"flavorId": "7"}}, f"{OPTIONS}.flavorId", "group's size"),
        ("openstack", {OPTIONS: {"flavorId": "7", "flavorName": "m1"}}, OPTIONS, "a flavour twice"),
        (
            "openstack",
            {OPTIONS: {"blockDevices": [{"sourceType": "blank"}]}},
            f"{OPTIONS}.blockDevices[0]",
            "bootIndex: -1",
        ),
        ("openstack", {f"{CP}.options": {"schedulerHints": []}}, f"{CP}.options.schedulerHints", "antiAffinity: none"),
        (
            "openstack",
            {OPTIONS: {"adminPass": "x", "metadata": {"apiKey": "y"}}},
            f"{OPTIONS}.metadata.apiKey",
            "like a secret",
        ),
        ("vcd", {"~.password": LOGIN}, "~", "both apiToken and password"),
        ("vcd", {"~.url": "http://vcd.example.com"}, "~.url", "https://"),
        ("vcd", {OPTIONS: {"customization": {"enabled": True}}}, f"{OPTIONS}.customization", "first-boot"),
    ],
)
def test_a_fault_is_found_at_its_place(platform, edits, place, words):
    [found] = findings(site_on(platform, edits), ["login"])
    assert found.dotted == place.replace("~", f"{PROVIDER}.{platform}")
    assert words in str(found)


def test_cloud_director_has_no_ipv6():
    network = {"name": "k8s", "cidr": "2001:db8::/64", "gateway": "2001:db8::1"}
    found = findings(site_on("vcd", {f"{PROVIDER}.network": network}), ["login"])
    assert [each.dotted for each in found if "first address is IPv4" in each.reason] == [f"{PROVIDER}.network.cidr"]


def provider(platform, key, value):
    return parse_site(site_on(platform, {f"~.{key}": value})).site.machine_providers["vcenter"]


@pytest.mark.parametrize(
    ("platform", "key", "spellings"),
    [
        ("vsphere", "server", ["vc.example.com", "VC.Example.com"]),
        ("openstack", "authUrl", [f"https://example.com/identity{end}" for end in ("", "/", "/v3", "/v3/")]),
        ("vcd", "url", [f"https://api.example.com{end}" for end in ("", "/api/", "/tenant/acme/vdcs")]),
    ],
)
def test_another_spelling_is_the_same_home(platform, key, spellings):
    assert len({provider(platform, key, each).home for each in spellings}) == 1


@pytest.mark.parametrize("end", ["", "/api/", "/tenant/acme/vdcs"])
def test_the_portals_address_leads_to_the_api(end):
    assert provider("vcd", "url", f"https://api{end}").vcd.url == "https://api/api"


@pytest.mark.parametrize(
    ("platform", "key"), [("openstack", "region"), ("openstack", "project"), ("vcd", "org"), ("vcd", "vdc")]
)
def test_where_the_vms_would_not_be_found_is_another_home(platform, key):
    assert provider(platform, key, "one").home != provider(platform, key, "two").home


@pytest.mark.parametrize(
    ("cni", "documented"),
    [
        ("canal", "udp/8472 tcp/9099 udp/51820 udp/51821"),
        ("cilium", "icmp/0 tcp/4240 udp/8472 udp/51871"),
        ("calico", "tcp/179 udp/4789 tcp/5473 tcp/9098 tcp/9099"),
        ("flannel", "udp/4789"),
    ],
)
def test_the_table_of_ports_has_all_of_rke2s_requirements(cni, documented):
    def opened(role):
        return {f"{each.protocol}/{n}" for each in openings(role, cni) for n in range(each.first, each.last + 1)}

    assert {*documented.split(), "tcp/10250", "tcp/30000", "tcp/32767"} <= opened("agent")
    assert opened("server") - opened("agent") == {"tcp/6443", "tcp/9345", "tcp/2379", "tcp/2380", "tcp/2381"}


@pytest.mark.parametrize("example", code_blocks("docs/platforms.md", "yaml"), ids=count())
def test_an_example_in_the_docs_has_no_finding(example):
    [(section, entries)] = yaml.safe_load(example).items()
    [(name, entry)] = entries.items()
    if section == "machineProviders":
        name, entry = "vcenter", entry | {"authorizedKeys": ["ssh-ed25519 AAAA"]}
    assert findings(site_on("vsphere", {f"{section}.{name}": entry})) == []
