"""gpuyard rehearse, on sites as people have them."""

from support.machines import NETWORK, group
from support.rehearsals import rehearse, saved
from support.sites import REMOVE, edited

VCENTER = {"server": "vc.example.com", "user": "gpuyard", "password": {"secret": "vcenter"}}
VCENTER |= {"datacenter": "ams", "cluster": "main", "datastore": "ssd"}
CARDS = {"kind": "metal", "os": "ubuntu-24.04", "labels": {"rack": "a"}, "gpus": {"model": "l4", "count": 2}}
LARGE = {
    "name": "large",
    "environment": "development",
    "offline": True,
    "ssh": {"user": "ops", "keyFile": "~/.ssh/none", "sudoPassword": {"secret": "sudo"}},
    "rke2": {"version": "v1.35.7+rke2r1", "endpoint": {"address": "api.example.com"}, "token": {"secret": "our.token"}},
    "mirrors": {
        "rke2": {"url": "https://mirror.example.com/rke2"},
        "charts": {"url": "oci://mirror.example.com/charts"},
    },
    "registries": {"*": {"mirrors": ["https://mirror.example.com"]}},
    "machineProviders": {"vcenter": {"vsphere": VCENTER, "network": NETWORK}},
    "hosts": {f"gpu-{n:02}": CARDS | {"address": f"203.0.113.{n}"} for n in range(1, 41)},
    "controlPlane": {"machines": group(1, "192.0.2.11-192.0.2.19") | {"provider": "vcenter"}},
    "nodePools": {
        "apps": {"machines": group(20, "192.0.2.40-192.0.2.99") | {"provider": "vcenter"}},
        "gpus": {"hosts": {"selector": {"rack": "a"}, "replicas": 30}, "gpu": {"driver": {"source": "preinstalled"}}},
    },
}
ANNEX = {
    "name": "annex",
    "existingCluster": {"context": "production", "kubeconfig": {"secret": "admin"}},
    "rke2": {"version": "v1.35.7+rke2r1", "endpoint": {"address": "192.0.2.10"}, "agentToken": {"secret": "join"}},
    "hosts": {"gpu-01": CARDS | {"address": "192.0.2.21"}},
    "gpuOperator": {"mode": "existing"},
    "nodePools": {
        "ours": {"hosts": {"names": ["gpu-01"]}, "gpu": {}},
        "theirs": {"nodes": {"selector": {"group": "gpu"}}, "gpu": {}},
    },
}


def test_a_change_to_a_large_site_is_sampled_and_does_what_its_plan_says(host_tools, tmp_path):
    sites = {}
    edits = {"hosts.gpu-17.state": "lost", "nodePools.apps.machines.replicas": 19}
    for age, site in {"old": LARGE, "new": edited(LARGE, edits)}.items():
        sites[age] = saved(edited(site, {"nodePools.gpus.prepare.scripts": ["tune.sh"]}), tmp_path / age / "site.yaml")
        (tmp_path / age / "Pulumi.yaml").write_text("name: theirs")
        (tmp_path / age / "tune.sh").write_text(f"#!/bin/sh\necho {age}\n")
    report = rehearse(tmp_path, sites["new"], "--from", sites["old"], "--sample", "8")
    assert report["ok"], report
    assert report["sample"] == {"hosts": 7, "of": 61}
    assert {each["node"]: each["seen"] for each in report["change"]} == {
        "apps-2": ["drain", "leave"],
        "gpu-01": ["drain", "restart"],
        "gpu-17": ["leave"],
        "gpu-31": ["join"],
    }
    assert {"ssh", "mirrors", "machineProviders.*.vsphere", "hosts.*.os", "secret our.token"} <= set(report["overlaid"])


def test_hosts_that_join_someone_elses_rke2(host_tools, tmp_path):
    report = rehearse(tmp_path, saved(ANNEX, tmp_path / "annex.yaml"))
    assert report["ok"], report
    assert [each["nodes"][0][:-1] for each in report["workloads"]] == ["gpu-0", "theirs-"]


def test_a_site_of_existing_nodes_gets_its_first_host(host_tools, tmp_path):
    edits = dict.fromkeys(["rke2", "hosts", "nodePools.ours"], REMOVE) | {"existingCluster.distribution": "rke2"}
    old, new = saved(edited(ANNEX, edits), tmp_path / "old.yaml"), saved(ANNEX, tmp_path / "new.yaml")
    report = rehearse(tmp_path, new, "--from", old)
    assert report["ok"], report
    assert {each["node"]: each["seen"] for each in report["change"]} == {"gpu-01": ["join"]}


def test_a_site_with_a_driver_an_interface_and_selinux_that_the_lab_has_not(host_tools, tmp_path):
    driver = {"source": "packages", "version": "570", "toolkitVersion": "1.17.8"}
    site = {
        "name": "bonded",
        "environment": "development",
        "rke2": {"version": "v1.35.7+rke2r1", "endpoint": {"address": "192.0.2.10", "vip": {"interface": "bond0"}}},
        "hardening": {"selinux": "enforcing"},
        "hosts": {"cp-1": {"address": "192.0.2.11", "kind": "vm"}, "gpu-01": CARDS | {"address": "192.0.2.21"}},
        "controlPlane": {"hosts": {"names": ["cp-1"]}},
        "nodePools": {
            "default": {"hosts": {"names": ["cp-1"]}},
            "gpus": {"hosts": {"names": ["gpu-01"]}, "gpu": {"driver": driver}},
        },
    }
    report = rehearse(tmp_path, saved(site, tmp_path / "bonded.yaml"))
    assert report["ok"], report
    assert {node["name"]: node["gpus"] for node in report["nodes"]} == {"cp-1": 0, "gpu-01": 2}
    assert {"hardening.selinux", "rke2.endpoint.vip.interface"} <= set(report["overlaid"])
    assert not any("driver" in key for key in report["overlaid"])
