import pytest

from support.sites import EXTENSION, REMOVE, edited, findings, local, rendered

VIP = {"address": "192.0.2.10", "vip": True}


def test_hosts_join_an_existing_cluster_as_agents_and_the_operator_gets_rke2s_socket():
    rendering = rendered(EXTENSION)
    node = rendering.nodes["gpu-01"]
    assert (node.role, node.config["server"]) == ("agent", "https://192.0.2.10:9345")
    assert rendering.releases[0].values["toolkit"]["env"][0]["value"] == "/run/k3s/containerd/containerd.sock"


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("rke2", REMOVE),
        ("rke2.agentToken", REMOVE),
        ("rke2.endpoint", REMOVE),
        ("rke2.endpoint.vip", True),
        ("rke2.endpoint.address", "10.42.0.21"),
        ("rke2.token", {"secret": "server"}),
        ("rke2.cni", "cilium"),
        ("rke2.config.tls-san", ["a"]),
        ("snapshots", {"keep": 3}),
        ("existingCluster.distribution", "k3s"),
    ],
    ids=str,
)
def test_an_extension_has_what_it_needs_and_nothing_of_the_servers(place, value):
    assert [finding.dotted for finding in findings(edited(EXTENSION, {place: value}))] == [place]


@pytest.mark.parametrize(("cni", "warned"), [(None, True), ("other", True), ("canal", False)])
def test_a_managed_firewall_needs_to_know_their_pod_network(cni, warned):
    hardening = {"firewall": "manage", "nodeNetworks": ["192.0.2.0/24"]}
    found = findings(edited(EXTENSION, {"hardening": hardening, "existingCluster.cni": cni}))
    assert [(each.severity, each.dotted) for each in found] == [("warning", "existingCluster.cni")] * warned


def test_kube_vip_takes_an_interface_and_an_image_and_goes_only_to_servers():
    rendering = rendered(local({"rke2.endpoint": VIP | {"vip": {"interface": "bond0", "image": "mirror/kube-vip:v1"}}}))
    [container] = rendering.manifests[3]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == "mirror/kube-vip:v1"
    assert {"name": "vip_interface", "value": "bond0"} in container["env"]
    assert [name for name, node in rendering.nodes.items() if node.vip] == ["cp-1", "cp-2", "cp-3"]


@pytest.mark.parametrize(
    ("edits", "place", "words"),
    [
        ({"address": "192.0.2.11"}, "rke2.endpoint.address", "cp-1's own"),
        ({"address": "api.example.com"}, "rke2.endpoint.address", "under aliases"),
        ({"vip": {"interfase": "eth0"}}, "rke2.endpoint.vip.interfase", "Use interface"),
        ({"vip": "yes please"}, "rke2.endpoint.vip", "Write it as"),
    ],
    ids=str,
)
def test_a_virtual_ip_that_cannot_work_is_refused(edits, place, words):
    [finding] = findings(local({"rke2.endpoint": VIP | edits}))
    assert (finding.dotted, words in str(finding)) == (place, True), str(finding)
