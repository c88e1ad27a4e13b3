import pytest

from gpuyard.host.files import effective_config
from gpuyard.host.settings import differences
from gpuyard.render.merging import with_secrets
from gpuyard.site.rke2 import token_password
from gpuyard.waiting import Failure
from support.sites import local, rendered


def reasons(*files, edits=None):
    node = rendered(local({"rke2.cni": "canal"} | (edits or {}))).nodes["cp-2"]
    theirs = effective_config({f"{number}.yaml": text for number, text in enumerate(files)})
    return [fault.reason for fault in differences(node, theirs, with_secrets(node.config, lambda _: "hunter2"))]


@pytest.mark.parametrize(
    ("files", "edits"),
    [
        ([""], {}),
        (["token: x\nserver: https://old:9345\nnode-label: [a=b]\ncluster-init: true\n"], {}),
        (["\ufeffcni: canal\r\ncluster-cidr: 10.42.0.0/16\r\n"], {}),
        (["tls-san: [192.0.2.12, cp-2, 192.0.2.13]"], {}),
        (["debug: yes\nv: 2"], {"rke2.config.debug": True, "rke2.config.v": 2}),
        (["write-kubeconfig-mode: 0640"], {"rke2.config.write-kubeconfig-mode": "0640"}),
        (["kubelet-arg: a=1", "kubelet-arg+: [b=2]"], {"rke2.config.kubelet-arg": ["b=2", "a=1"]}),
        (["cni: cilium", "cni: multus,canal"], {"rke2.config.cni": ["multus", "canal"]}),
        ([""], {"snapshots": {"keep": 5}}),
    ],
    ids=str,
)
def test_the_same_settings_in_other_words_are_no_difference(files, edits):
    assert reasons(*files, edits=edits) == []


@pytest.mark.parametrize(
    ("text", "edits", "reason"),
    [
        ("cni: calico", {}, 'it runs with cni: "calico", and the site gives "canal"'),
        (
            "cluster-cidr: 2001:db8::/56,10.42.0.0/16",
            {"rke2.config.cluster-cidr": "2001:db8::/56"},
            'it runs with cluster-cidr: ["2001:db8::/56", "10.42.0.0/16"], '
            'and the site gives ["10.42.0.0/16", "2001:db8::/56"]',
        ),
        ("profile: cis", {}, 'it runs with profile: "cis", and the site gives nothing'),
        ("", {"rke2.config.debug": True}, 'it runs with debug: nothing, and the site gives "true"'),
        ("", {"rke2.endpoint.address": "192.0.2.10"}, 'it runs with tls-san: nothing, and the site gives "192.0.2.10"'),
        (
            "etcd-s3-secret-key: theirs",
            {"rke2.config.etcd-s3-secret-key": {"secret": "s3"}},
            "it runs with etcd-s3-secret-key: [hidden], and the site gives [hidden]",
        ),
    ],
    ids=str,
)
def test_whatever_the_next_restart_would_change_is_named(text, edits, reason):
    assert reasons(text, edits=edits) == [reason]


@pytest.mark.parametrize("text", ["token: [", "just text"])
def test_a_config_that_is_no_map_is_named_and_not_quoted(text):
    with pytest.raises(Failure, match=r"^0\.yaml is not a YAML map"):
        reasons(text)


@pytest.mark.parametrize("token", ["pa:ss", "pa:ss\r\n", "K10ab12::server:pa:ss\n", "K10ab12::node:pa:ss"])
def test_a_token_is_the_same_in_its_long_form(token):
    assert token_password(token) == "pa:ss"
