"""A site from an Ansible inventory."""

import json

import pytest

from gpuyard.site.findings import errors_in
from support.importing import LABLABS, rendered

SERVER = "[masters]\ncp-1 ansible_host=192.0.2.11\n"


def test_a_lablabs_inventory_gives_its_cluster(imported, checked):
    result = imported(LABLABS, cluster="ams1")
    assert result.site == {
        "name": "ams1",
        "ssh": {"user": "ops"},
        "rke2": {
            "version": "v1.35.7+rke2r1",
            "cni": "cilium",
            "token": {"secret": "token"},
            "endpoint": {"address": "192.0.2.10", "aliases": ["api.example.com"], "vip": True},
            "config": {"kubelet-arg": ["max-pods=200"]},
        },
        "hosts": {
            **{f"cp-{n}": {"address": f"192.0.2.1{n}", "kind": "$FILL_IN"} for n in (1, 2, 3)},
            "node-1": {
                "address": "192.0.2.21",
                "kind": "$FILL_IN",
                "labels": {"rack": "010", "fast": "yes"},
                "gpus": {"model": "$FILL_IN", "count": "$FILL_IN"},
                "ssh": {"port": 2222},
            },
            "app-1": {"address": "192.0.2.15", "kind": "$FILL_IN"},
        },
        "controlPlane": {
            "hosts": {"names": ["cp-1", "cp-2", "cp-3"]},
            "rke2": {"config": {"cni": ["multus"], "write-kubeconfig-mode": "0640"}},
        },
        "nodePools": {
            "gpu-nodes": {"hosts": {"names": ["node-1"]}, "gpu": {}},
            "default": {"hosts": {"names": ["app-1"]}},
        },
    }
    assert "ntp_server (on app-1)" in result.section("Not carried over")
    assert "pulumi config set --secret --path gpuyard:secrets.token" in result.section("Set these")
    assert rendered(checked(result)).host_pools["node-1"] == "gpu-nodes"


def test_check_refuses_each_blank_and_the_comments_name_it(imported, checked):
    result = imported("[masters]\ncp-1.example.com\ncp-2 ansible_host=192.0.2.12\n")
    blanks = {"name", "rke2.version", "rke2.endpoint.address", "hosts.cp-1.example.com.address"}
    blanks |= {"hosts.cp-1.example.com.kind", "hosts.cp-2.kind"}
    assert {finding.dotted for finding in errors_in(checked(result, {}).findings)} == blanks
    assert all(place in result.section("Fill in") for place in blanks)


def test_a_kubespray_inventory_gives_its_cluster(imported, checked):
    result = imported(
        """
        node1 ansible_host=198.51.100.1 ip=192.0.2.1
        node2 ansible_host=198.51.100.2 ip=192.0.2.2
        node3 ansible_host=198.51.100.3 ip=192.0.2.3
        [bastion]
        door ansible_host=198.51.100.9 ansible_user=jump
        [kube_control_plane]
        node1
        [etcd]
        store
        [kube_node]
        node[2:3]
        """,
        beside={
            "group_vars/k8s_cluster/net.yml": "kube_network_plugin: calico\nkube_pods_subnet: 10.233.64.0/18",
            "host_vars/node3": "node_labels: {cuda: 12.10}\nnode_taints: [nvidia.com/gpu=a:NoSchedule, t:NoExecute]",
        },
    )
    site = result.site
    assert site["ssh"] == {"jumpHosts": [{"address": "198.51.100.9", "user": "jump"}]}
    assert (site["rke2"]["cni"], site["rke2"]["podCidr"]) == ("calico", "10.233.64.0/18")
    assert site["hosts"]["node2"] == {"address": "192.0.2.2", "kind": "$FILL_IN", "ssh": {"address": "198.51.100.2"}}
    assert site["hosts"]["node3"]["labels"] == {"cuda": "12.10"}
    assert site["nodePools"]["gpu"]["taints"] == [{"key": "t", "effect": "NoExecute"}]
    assert site["nodePools"]["gpu"]["gpu"] == {"taint": {"value": "a"}}
    assert rendered(checked(result)).host_pools == {"node1": "control-plane", "node2": "default", "node3": "gpu"}
    assert "store: the host runs only etcd" in result.section("Not carried over")


def test_rke2_ansibles_three_configs_add_up(imported, checked):
    result = imported("""
        rke2_cluster:
          vars:
            rke2_install_version: v1.35.7+rke2r1
            cluster_rke2_config: {selinux: yes, node-label: [a=1], tls_sans: [x]}
          children:
            rke2_servers:
              vars: {group_rke2_config: {disable: rke2-ingress-nginx}}
              hosts:
                192.0.2.11: {host_rke2_config: {node-name: cp-1}}
            rke2_agents:
              vars: {group_rke2_config: {node-label: [b=2], etcd-arg: [x=y]}}
              hosts:
                app-1: {ansible_host: 192.0.2.15, host_rke2_config: {selinux: no}}
    """)
    site = result.site
    assert site["controlPlane"]["rke2"]["config"] == {"selinux": True, "disable": ["rke2-ingress-nginx"]}
    assert site["hosts"]["app-1"]["rke2"] == {"config": {"selinux": False}}
    assert site["hosts"]["app-1"]["labels"] == {"b": "2"}
    assert site["nodePools"] == {"default": {"hosts": {"names": ["cp-1", "app-1"]}, "labels": {"a": "1"}}}
    assert "cluster_rke2_config.tls_sans" in result.section("Not carried over")
    assert "group_rke2_config.etcd-arg: only servers" in result.section("Not carried over")
    rendered(checked(result))


@pytest.mark.parametrize(
    ("extra", "beside"),
    [
        ("[all:vars]\nansible_user=weak\n[masters:vars]\nansible_user=strong", {}),
        ("[z:children]\nmasters\n[z:vars]\nansible_user=weak\n[masters:vars]\nansible_user=strong", {}),
        ("[z]\ncp-1\n[z:vars]\nansible_user=strong\n[masters:vars]\nansible_user=weak", {}),
        ("[a]\ncp-1\n[a:vars]\nansible_user=strong\nansible_group_priority=2\n[masters:vars]\nansible_user=weak", {}),
        ("[masters:vars]\nansible_user=weak", {"group_vars/all.yml": "ansible_user: strong"}),
        ("cp-1 ansible_user=strong", {"group_vars/masters.yml": "ansible_user: weak"}),
        ("cp-1 ansible_user=weak", {"host_vars/cp-1": "ansible_user: strong"}),
        ("", {"host_vars/cp-1/a.yml": "ansible_user: weak", "host_vars/cp-1/b.json": '{"ansible_user": "strong"}'}),
        ("", {"host_vars/cp-1.yml": "ansible_user: strong", "host_vars/cp-1.yaml": "ansible_user: weak"}),
    ],
)
def test_variables_have_ansibles_precedence(imported, extra, beside):
    assert imported(SERVER + extra, beside=beside).site["ssh"] == {"user": "strong"}


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("n[08:10]", ["n08", "n09", "n10"]),
        ("n[1:5:2]:2222", ["n1", "n3", "n5"]),
        ("r[a:b]-[0:1]", ["ra-0", "ra-1", "rb-0", "rb-1"]),
        ("[2001:db8::1]:2222", ["2001-db8-1"]),
        ("Node_1\nnode-1", ["node-1", "node-1-2"]),
    ],
)
def test_host_patterns_become_names(imported, pattern, names):
    assert list(imported(f"[masters]\n{pattern}").site["hosts"]) == names


def test_a_proxy_jump_is_kept_and_other_options_are_listed(imported):
    result = imported(SERVER + "cp-1 ansible_ssh_common_args='-o ProxyJump=me@198.51.100.2:2222 -o Compression=yes'")
    assert result.site["ssh"] == {"jumpHosts": [{"address": "198.51.100.2", "user": "me", "port": 2222}]}
    assert "ansible_ssh_common_args" in result.section("Not carried over")


def test_without_a_group_of_servers_no_host_is_dropped(imported):
    site = imported("[brains]\na\n[workers]\nb").site
    assert (list(site["hosts"]), site["controlPlane"]["hosts"]["names"]) == (["a", "b"], "$FILL_IN")


def test_cluster_picks_a_group_that_has_servers(imported):
    result = imported(SERVER + "cp-2 ansible_host=192.0.2.12\n[fra1]\ncp-2", cluster="fra1")
    assert list(result.site["hosts"]) == ["cp-2"]


def test_what_ansible_inventory_lists_is_read(imported):
    listed = {
        "_meta": {"hostvars": {"cp-1": {"ansible_host": "192.0.2.11"}}},
        "all": {"children": ["ungrouped", "masters"]},
        "masters": {"hosts": ["cp-1"]},
    }
    assert imported(json.dumps(listed, indent="\t")).site["hosts"]["cp-1"]["address"] == "192.0.2.11"


def test_hosts_that_disagree_leave_a_blank(imported):
    result = imported("[masters]\na rke2_version=v1.35.7+rke2r1\nb rke2_version=v1.34.1+rke2r1")
    assert result.site["rke2"]["version"] == "$FILL_IN"


def test_what_check_will_refuse_is_said(imported):
    result = imported(SERVER + "cp-1 rke2_cluster_cidr=192.0.0.0/16")
    assert "`gpuyard check` refuses rke2.podCidr" in result.section("Review")


def test_a_template_is_listed_and_nothing_stands_in_for_it(imported):
    result = imported(SERVER + "cp-1 ip=\"{{ lookup('env', 'hunter2') }}\"")
    assert result.site["hosts"]["cp-1"]["address"] == "$FILL_IN"
    assert "ip: it is a Jinja template" in result.section("Not carried over")


@pytest.mark.parametrize(
    "variables",
    [
        "ansible_password: hunter2",
        "ansible_become_password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  hunter2",
        "ansible_user: !vault hunter2",
        "ansible_user: ops:hunter2",
        "ansible_ssh_host: ops:hunter2@192.0.2.11",
        "ansible_ssh_private_key_file: -----BEGIN KEY----- hunter2",
        "ansible_ssh_common_args: -o ProxyCommand='sshpass -p hunter2 ssh door' -J a:hunter2@door",
        "{ansible_password:hunter2}",
        "db_login: hunter2",
        "rke2_agent_token: hunter2",
        "rke2_cni: hunter2",
        "rke2_etcd_snapshot_s3_options: {access_key: hunter2, secret_key: hunter2, proxy: 'http://a:hunter2@b'}",
        "rke2_kube_apiserver_args: [oidc-client-secret=hunter2]",
        "rke2_server_options: ['token: hunter2', 'token:hunter2', 'datastore-endpoint: hunter2']",
        "host_rke2_config: {etcd-extra-env: [A=hunter2], server: 'https://a:hunter2@b'}",
        "node_labels: {api-token: hunter2}",
        "$ANSIBLE_VAULT;1.1;AES256\nhunter2",
    ],
)
def test_a_secret_is_mentioned_and_never_copied(imported, variables):
    plain = imported(SERVER)
    result = imported(SERVER, beside={"group_vars/all.yml": variables})
    assert result.code == 0
    assert result.out != plain.out


def test_hosts_share_a_secrets_name_only_if_they_share_its_value(imported):
    hosts = imported("""
        [masters]
        a pw=1
        b pw=1
        c pw=2
        [all:vars]
        ansible_password={{ pw }}
    """).site["hosts"]
    names = [host["ssh"]["password"]["secret"] for host in hosts.values()]
    assert names == ["sshPassword", "sshPassword", "sshPassword-2"]


@pytest.mark.parametrize(
    "text", ["a\nname: x", "a\rname: x", "a\x85name: x", "a\u2028name: x", "\x00", "a, b]", "# 😀"]
)
def test_users_text_stays_text(imported, text):
    values = {"ansible_host": "192.0.2.11", text: "x", "rke2_kubelet_arg": [f"a={text}"]}
    groups = {"masters": {"hosts": {"cp-1": values}}, f"gpu{text}": {"hosts": ["cp-1"]}}
    site = imported(json.dumps(groups), cluster="ams1").site
    assert list(site) == ["name", "rke2", "hosts", "controlPlane", "nodePools"]
    assert (site["name"], site["rke2"]["config"]) == ("ams1", {"kubelet-arg": [f"a={text}"]})


@pytest.mark.parametrize("text", ["no", "null", "1e3", "0x1f", "1_000", "2026-01-01", "1.30", "0o7", "TRUE"])
def test_text_that_yaml_would_convert_is_quoted(imported, checked, text):
    result = imported(f"{SERVER}cp-1 node_labels={text}={text}")
    assert result.site["hosts"]["cp-1"]["labels"] == {text: text}
    assert rendered(checked(result)).site.hosts["cp-1"].labels == {text: text}
