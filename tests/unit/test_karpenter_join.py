"""The cloud-init with which Karpenter's nodes join the site's own RKE2."""

import base64
import gzip
import shlex

import pytest
import yaml

from gpuyard.host.joining import joining_cloud_config
from gpuyard.render.node_files import CONFIG_FILE, REGISTRATION_FILE, node_files
from gpuyard.render.rke2_config import AGENT_TOKEN
from gpuyard.site.fields import secrets_in
from support.sites import REMOVE, edited, findings, local, rendered, stack

AWKWARD = "{{ .Values }} $(reboot) `id` 'a' \"b\" \\ é 😀"
SECRETS = {AGENT_TOKEN: AWKWARD, "login": AWKWARD}
PROXMOX = local(
    {"karpenter.nodeClasses.default": {"apiVersion": "karpenter.proxmox.sinextra.dev/v1alpha1", "kind": "Class"}}
)
GITHUB = "https://github.com/rancher/rke2/releases/download"
CLUSTER_API = {"karpenter.nodeClasses.default.apiVersion": "karpenter.cluster.x-k8s.io/v1alpha1"}
PRIVATE = {
    "registries": {
        "*": {"mirrors": ["https://registry.example.com"]},
        "registry.example.com": {"user": "pull", "password": {"secret": "login"}},
    },
    "proxy": {"url": "http://198.51.100.3:3128", "user": "nodes", "password": {"secret": "login"}},
    "hardening": {"cis": True, "selinux": "auto", "firewall": "manage", "nodeNetworks": ["192.0.2.0/24"]},
    "ssh.sudoPassword": {"secret": "sudo"},
}


def user_data(edits=None):
    rendering = rendered(edited(PROXMOX, edits))
    return joining_cloud_config(rendering.launched["burst"], rendering.site.karpenter.cloud_init.config, SECRETS)


def files_of(text):
    return {
        each["path"]: gzip.decompress(base64.b64decode(each["content"])).decode()
        if "encoding" in each
        else each["content"]
        for each in yaml.safe_load(text)["write_files"]
    }


def values(edits):
    return dict(word.split("=", 1) for word in shlex.split(files_of(user_data(edits))["/var/lib/gpuyard/join/values"]))


@pytest.mark.parametrize(
    ("site", "pools"),
    [
        (local(), ["burst"]),
        (local({"nodePools.burst.state": "absent"}), []),
        (local({"nodePools.burst": REMOVE}), []),
        (local({"karpenter.cloudInit.enabled": False}), []),
        (stack("managed"), []),
    ],
)
def test_only_karpenter_pools_of_the_sites_own_rke2_have_one(site, pools):
    assert list(rendered(site).launched) == pools


def test_a_node_has_the_files_of_the_sites_own_agents_but_for_its_name_and_address():
    edits = PRIVATE | {"rke2.config": {"kubelet-arg": ["max-pods=99"], "etcd-expose-metrics": True}}
    site = edited(PROXMOX, edits)
    ours, theirs = files_of(user_data(edits)), node_files(rendered(site).nodes["app-1"], SECRETS.__getitem__)
    config = yaml.safe_load(theirs.pop(CONFIG_FILE))
    del theirs[REGISTRATION_FILE], config["node-name"], config["node-ip"]
    assert yaml.safe_load(ours[CONFIG_FILE]) == config
    assert (config["server"], config["token"], config["profile"]) == ("https://192.0.2.11:9345", AWKWARD, "cis")
    assert len(theirs) > 3
    assert theirs.items() <= ours.items()


def test_it_names_neither_the_servers_token_nor_a_hosts_login():
    agent = rendered(edited(PROXMOX, PRIVATE)).launched["burst"].agent
    assert {name for _, name in secrets_in(agent)} == {AGENT_TOKEN, "login"}


def test_it_registers_with_what_its_node_pool_says_and_as_unregistered():
    edits = {
        "nodePools.burst.labels": {"team": "a", "node-role.kubernetes.io/gpu": ""},
        "nodePools.burst.gpu.timeSlicing.replicas": 2,
        "nodePools.burst.karpenter.startupTaints": [{"key": "warm", "effect": "NoSchedule"}],
    }
    [pool] = [each for each in rendered(edited(PROXMOX, edits)).manifests if each["kind"] == "NodePool"]
    labels = pool["spec"]["template"]["metadata"]["labels"]
    del labels["node-role.kubernetes.io/gpu"]  # the kubelet would exit; Karpenter sets it
    assert yaml.safe_load(files_of(user_data(edits))[REGISTRATION_FILE]) == {
        "node-label": [f"{key}={value}" for key, value in sorted(labels.items())],
        "node-taint": [
            "karpenter.sh/unregistered:NoExecute",
            "nvidia.com/gpu=true:NoSchedule",
            "node.cilium.io/agent-not-ready=true:NoExecute",
            "warm:NoSchedule",
        ],
    }


def test_a_pools_own_rke2_config_reaches_its_nodes():
    text = user_data({"nodePools.burst.rke2.config.kubelet-arg": ["max-pods=30"]})
    assert yaml.safe_load(files_of(text)[CONFIG_FILE])["kubelet-arg"] == ["max-pods=30"]


def test_no_template_of_a_provider_finds_anything_to_expand_and_ec2_has_room():
    text = user_data(PRIVATE)
    assert "{{" not in text
    assert len(text.encode()) < 12_000  # of 16 KiB, which leaves room for CAs
    assert {each["permissions"] for each in yaml.safe_load(text)["write_files"]} == {"0600"}


def test_the_users_own_cloud_config_comes_first():
    own = {"packages": ["qemu-guest-agent"], "runcmd": [["true"]], "password": {"secret": "login"}}
    document = yaml.safe_load(user_data({"karpenter.cloudInit.config": own}))
    assert (document["packages"], document["password"]) == (["qemu-guest-agent"], AWKWARD)
    assert [command[0] for command in document["runcmd"]] == ["true", "bash"]


@pytest.mark.parametrize(
    ("edits", "template"),
    [
        ({}, "{{ ds.meta_data.provider_id }}"),
        (
            {"karpenter.nodeClasses.default.apiVersion": "karpenter.k8s.aws/v1"},
            "aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}",
        ),
        ({"karpenter.cloudInit.providerId": "a://{{ v1['instance_id'] }}"}, "a://{{ v1['instance_id'] }}"),
        (CLUSTER_API | {"rke2.config.cloud-provider-name": "external"}, ""),
    ],
)
def test_the_provider_id_follows_the_provider(edits, template):
    assert values(edits)["PROVIDER_ID"] == template
    assert findings(edited(PROXMOX, edits)) == []


@pytest.mark.parametrize(
    ("edits", "url"),
    [
        ({}, GITHUB),
        ({"mirrors.rke2.url": "https://a.example.com"}, "https://a.example.com"),
        ({"mirrors.rke2.path": "rke2"}, GITHUB),
        ({"mirrors.rke2.path": "rke2", "karpenter.cloudInit.rke2Url": "http://b.example.com/"}, "http://b.example.com"),
        ({"karpenter.cloudInit.preinstalled": True}, ""),
    ],
)
def test_where_a_node_gets_rke2(edits, url):
    assert values(edits)["SOURCE"] == (url and f"{url}/v1.35.7%2Brke2r1")


@pytest.mark.parametrize(
    ("site", "place", "severity"),
    [
        (edited(PROXMOX, {"mirrors.rke2.path": "rke2"}), "mirrors.rke2.path", "warning"),
        (edited(PROXMOX, CLUSTER_API), "nodePools.burst.karpenter", "warning"),
        (local({"karpenter.cloudInit.providerId": "proxmox://a/1"}), "karpenter.cloudInit.providerId", "error"),
        (local({"karpenter.cloudInit.config.runcmd": "true"}), "karpenter.cloudInit.config.runcmd", "error"),
        (local({"karpenter.cloudInit": {"enabled": False, "preinstalled": True}}), "karpenter.cloudInit", "error"),
        (local({"karpenter.cloudInit": {"rke2Url": "http://a", "preinstalled": True}}), "karpenter.cloudInit", "error"),
        (stack("managed", {"karpenter.cloudInit.preinstalled": True}), "karpenter.cloudInit", "error"),
        (
            local({"karpenter.cloudInit.enabled": False, "nodePools.burst.rke2.config.debug": True}),
            "nodePools.burst.rke2",
            "error",
        ),
    ],
)
def test_what_would_keep_a_node_out_or_have_no_effect_is_said(site, place, severity):
    assert [(each.dotted, each.severity) for each in findings(site) if each.dotted == place] == [(place, severity)]
