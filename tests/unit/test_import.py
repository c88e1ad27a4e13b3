"""A site from a host catalogue, and how any source is read."""

import json

import pytest

from support.importing import CATALOGUE, LABLABS, NODE_POOL, node_pool, rendered


def test_a_catalogue_gives_one_cluster_and_lists_the_rest(imported, checked):
    result = imported(CATALOGUE, cluster="gpu")
    site = rendered(checked(result)).site
    assert (site.name, site.servers, site.ssh.user, list(site.hosts)) == ("gpu", ("box-1",), "ops", ["box-1"])
    assert (site.hosts["box-1"].kind, site.hosts["box-1"].labels) == ("metal", {"example.com/row": "3"})
    assert site.node_pools["gpu"].gpu.taint is False
    assert "vms.box-2: it is a host of the cluster web" in result.section("Not carried over")
    assert "baremetals.nas: it names no cluster" in result.section("Not carried over")
    assert "bmc_password" in imported(CATALOGUE, cluster="web").section("Not carried over")


@pytest.mark.parametrize("cluster", [None, "db"])
def test_a_catalogue_says_which_clusters_it_has(imported, cluster):
    result = imported(CATALOGUE, cluster=cluster)
    assert (result.code, result.out) == (1, "")
    assert "--cluster: 'gpu', 'web'" in result.err


@pytest.mark.parametrize("text", [LABLABS, CATALOGUE, NODE_POOL], ids=["ini", "toml", "yaml"])
@pytest.mark.parametrize(("encoding", "name"), [("utf-8-sig", "a.yml"), ("utf-16", "a.ini"), ("utf-16-be", "a.txt")])
def test_encoding_line_ends_and_extension_change_nothing(imported, text, encoding, name):
    result = imported(text.replace("\n", "\r\n").encode(encoding), name, "gpu")
    assert (result.code, result.out) == (0, imported(text, cluster="gpu").out)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# nothing\n", "hosts: it is empty"),
        (b"[a]\n\xe9\xe9", "hosts: not readable as text"),
        ("hunter2", "hosts: it has no groups"),
        ("$ANSIBLE_VAULT;1.1;AES256\n00", "ansible-vault view"),
        ("[a]\nb ansible_password='hunter2", "hosts:2: a quote is not closed"),
        ("[a]\nb ansible_password=my hunter2", "hosts:2: expected KEY=VALUE"),
        ("[a]\nansible_password=hunter2", "hosts:2: not a host's name"),
        ("[a:var]\nb=hunter2", "hosts:1: not a section"),
        ("[a]\nb\n[c:vars]\nd=hunter2", "hosts:3: there is no such group"),
        ("[a:children]\nb\n[b:children]\na", "hosts:4: this group would contain itself"),
        ("[a]\nb[9:1]", "hosts:2: a range"),
        ("[a]\nb[1:999999999]", "hosts:2: a range"),
        ("[a]\nlocalhost", "no host that could be a node"),
        ("all:\n  vars: {a: hunter2\n", "hosts:3: not valid YAML"),
        ("all:\n  vars:\n    a: {{ hunter2 }}", "hosts:3: a template"),
        ("all: &a\n  children: {b: *a}", "nested without end"),
        ("all:\n  hosts: {}\n  cp-1: {}", "a group holds only"),
        ("password: hunter2", "it is not an Ansible inventory"),
        ("[vms.a]\npassword = hunter2", "hosts:2: not valid TOML"),
        ('[vms.a]\nrke2 = {cluster = "a", role = "hunter2"}', "vms.a.rke2.role: not a role"),
        ("kind: Secret\ndata: {a: hunter2}", "it has no NodePool"),
        (json.dumps(node_pool({"replicas": 2})), "it has no NodePool"),
        (f"{NODE_POOL}---\n{NODE_POOL}", "two NodePools have this name"),
    ],
)
def test_bad_input_is_refused_with_its_place(imported, content, message):
    result = imported(content)
    assert (result.code, result.out) == (1, "")
    assert message in result.err
