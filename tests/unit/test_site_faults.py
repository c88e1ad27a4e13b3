import pytest

from support.sites import REMOVE, findings, local, stack

BURST = "nodePools.burst.karpenter"
TRAINING = "nodePools.training"
TEAM = {"key": "team", "effect": "NoSchedule"}

# An edit to the local stack, the one place that is then at fault, and words that the message must hold.
FAULTS = [
    ({"nodepools": {}}, "nodepools", "unknown key. Use nodePools"),
    ({"hosts.app-1.adress": "192.0.2.15", "hosts.app-1.address": REMOVE}, "hosts.app-1.adress", "Use address"),
    ({"hosts.gpu-01.gpus.cuont": 8}, "hosts.gpu-01.gpus.cuont", "Use count"),
    ({f"{TRAINING}.gpu.taint": {"valeu": "x"}}, f"{TRAINING}.gpu.taint.valeu", "Use value"),
    ({"name": REMOVE}, "name", "required"),
    ({"environment": "prod"}, "environment", "production"),
    ({"hosts.app-1.address": "192.0.2.300"}, "hosts.app-1.address", '"192.0.2.300": not an IP address'),
    ({"hosts.app-1.address": "192.0.2.21"}, "hosts.gpu-01.address", "app-1 has the same address"),
    ({"hosts.app-1.ssh.address": "192.0.2.21"}, "hosts.gpu-01.ssh.address", "SSH reaches app-1"),
    ({"hosts.App_2": {"address": "192.0.2.16", "kind": "vm"}}, "hosts.App_2", "lower-case"),
    ({"hosts.gpu-01.gpus.model": "h100"}, "hosts.gpu-01.gpus.model", "h100-80gb or h100-nvl"),
    ({"hosts.gpu-01.gpus": REMOVE}, "hosts.gpu-01.gpus", "has no GPUs"),
    ({"hosts.gpu-01.gpus.model": "gb10", "hosts.gpu-01.arch": "amd64"}, "hosts.gpu-01.arch", "arm64"),
    ({"hosts.app-1.gpus": {"model": "t4"}}, "nodePools.default", "not a GPU pool"),
    ({"hosts.app-1.labels": {"rev": 1.3}}, "hosts.app-1.labels.rev", "quotes"),
    ({"hosts.app-1.ssh.address": "-oProxyCommand=x"}, "hosts.app-1.ssh.address", "not an IP address or a host name"),
    ({"ssh.user": "ops; reboot"}, "ssh.user", "not a login name"),
    ({"rke2.version": "1.35.7"}, "rke2.version", "v1.35.7+rke2r1"),
    ({"rke2.version": "v1.31.5+rke2r1"}, "rke2.version", "containerd 2.0"),
    ({"rke2.podCidr": "192.0.0.0/16"}, "rke2.podCidr", "contains cp-1"),
    ({"rke2.podCidr": "10.0.0.0/8"}, "rke2.podCidr", "overlaps the default serviceCidr"),
    ({"rke2.podCidr": "10.42.1.0/16"}, "rke2.podCidr", "Write 10.42.0.0/16"),
    ({"hosts.app-1.address": "10.43.0.7"}, "rke2.serviceCidr", "contains app-1"),
    ({"rke2.endpoint": REMOVE}, "rke2.endpoint", "one address"),
    ({"rke2.endpoint.address": "192.0.2.15"}, "rke2.endpoint.address", "not a server"),
    ({"rke2.endpoint.address": "https://192.0.2.11:6443"}, "rke2.endpoint.address", "without a scheme"),
    ({"rke2.token": {"secret": "t"}, "rke2.agentToken": {"secret": "t"}}, "rke2.agentToken", "servers' token"),
    ({"rke2.config.tls_sans": ["a"]}, "rke2.config.tls_sans", "Use tls-san"),
    ({"rke2.config.cluster-init": True}, "rke2.config.cluster-init", "no such key"),
    ({"rke2.config.server": "https://192.0.2.11:6443"}, "rke2.config.server", "port 9345"),
    ({"rke2.config.cluster-cidr": "10.50.0.0/16"}, "rke2.config.cluster-cidr", "rke2.podCidr"),
    ({"rke2.config.cni": "calico"}, "rke2.config.cni", "rke2.cni"),
    ({"rke2.config.write-kubeconfig-mode": 420}, "rke2.config.write-kubeconfig-mode", "quotes"),
    ({"rke2.config.ingress-controller": "trafik"}, "rke2.config.ingress-controller", "Use traefik"),
    ({f"{TRAINING}.rke2.config.tls-san": ["a"]}, f"{TRAINING}.rke2.config.tls-san", "only servers"),
    ({"hosts.cp-2.rke2.config.cluster-domain": "x"}, "hosts.cp-2.rke2.config.cluster-domain", "must agree"),
    ({"rke2.chartValues.cilium": {}}, "rke2.chartValues.cilium", "Use rke2-cilium"),
    ({"controlPlane.hosts.names": ["cp-1", "cp-2", "cp3"]}, "controlPlane.hosts.names", "Use cp-3"),
    ({"nodePools.default.hosts.names": ["app-1", "app-1"]}, "nodePools.default.hosts.names", "twice"),
    ({"nodePools.more.hosts.names": ["app-1"]}, "nodePools.more.hosts.names", "two pools, default and more"),
    ({f"{TRAINING}.hosts.replicas": 4}, f"{TRAINING}.hosts.replicas", "too few free hosts"),
    ({f"{TRAINING}.hosts.replicas": True}, f"{TRAINING}.hosts.replicas", "whole number"),
    ({f"{TRAINING}.hosts": {"selector": {"rack": "z"}}}, f"{TRAINING}.hosts.selector", "no host matches"),
    ({f"{TRAINING}.hosts": REMOVE}, TRAINING, "has none"),
    ({"nodePools.default": REMOVE}, "nodePools", "nowhere to run"),
    ({f"{TRAINING}.labels": {"a b": "c"}}, f"{TRAINING}.labels.a b", "not a valid key"),
    ({f"{TRAINING}.labels": {"a": "$(id)"}}, f"{TRAINING}.labels.a", "not a valid value"),
    ({f"{TRAINING}.labels": {"a": "b\n"}}, f"{TRAINING}.labels.a", "not a valid value"),
    ({f"{TRAINING}.labels": {"gpuyard.io/pool": "x"}}, f"{TRAINING}.labels.gpuyard.io/pool", "another key"),
    ({f"{TRAINING}.taints": [TEAM | {"effect": "noschedule"}]}, f"{TRAINING}.taints[0].effect", "Use NoSchedule"),
    ({f"{TRAINING}.taints": ["team"]}, f"{TRAINING}.taints[0]", "not a taint"),
    ({f"{TRAINING}.taints": [TEAM, TEAM]}, f"{TRAINING}.taints", "two taints"),
    ({f"{BURST}.startupTaints": ["nvidia.com/gpu:NoSchedule"]}, f"{BURST}.startupTaints", "nothing removes"),
    ({f"{BURST}.expireAfter": "30d"}, f"{BURST}.expireAfter", "720h"),
    ({f"{BURST}.weight": 0}, f"{BURST}.weight", "1"),
    ({f"{BURST}.nodeClass": "defualt"}, f"{BURST}.nodeClass", "Use default"),
    ({f"{BURST}.requirements": [{"key": "a", "operator": "In"}]}, f"{BURST}.requirements[0]", "needs values"),
    ({f"{BURST}.disruption.budgets": [{"nodes": 1, "duration": "1h"}]}, f"{BURST}.disruption.budgets[0]", "together"),
    ({"karpenter.chart": REMOVE}, "karpenter.chart", "does not name one"),
    ({"karpenter.mode": "existing"}, "karpenter.chart", "no effect"),
    ({"gpuOperator.values.MIG.strategy": "single"}, "gpuOperator.values.MIG", "Use mig"),
    ({"gpuOperator.values.driver.enabled": False}, "gpuOperator.values.driver.enabled", "gpu.driver.source"),
    (
        {"gpuOperator.values.toolkit.env": [{"name": "CONTAINERD_SOCKET", "value": "/run/containerd/containerd.sock"}]},
        "gpuOperator.values.toolkit.env[0].value",
        "RKE2 runs its own containerd",
    ),
    (
        {"gpuOperator.values.toolkit.env": [{"name": "CONTAINERD_CONFIG", "value": "/x"}]},
        "gpuOperator.values.toolkit.env[0].name",
        "next reboot",
    ),
    ({"gpuOperator.version": "v25.3.0"}, "gpuOperator.version", "CDI"),
    (
        {"snapshots.keep": 9, "rke2.config.etcd-snapshot-retention": 3},
        "rke2.config.etcd-snapshot-retention",
        "snapshots",
    ),
    ({"hosts.gpu-03.hold": True, "hosts.gpu-03.state": "lost"}, "hosts.gpu-03.hold", "untouched"),
    ({f"{TRAINING}.rollout.maxUnavailable": 0}, f"{TRAINING}.rollout.maxUnavailable", "1 or more"),
    ({"nodePools.burst.rollout": {}}, "nodePools.burst.rollout", "only its own hosts"),
    ({"node_pools": {}}, "node_pools", "Use nodePools"),
    ({"name": None}, "name", "required"),
    ({"rke2.endpoint": "192.0.2.11"}, "rke2.endpoint", "{address: ..."),
    ({"hosts.gpu-03.gpus": 8}, "hosts.gpu-03.gpus", "{model: ..., count: ...}"),
    ({f"{TRAINING}.hosts.replicas": None}, f"{TRAINING}.hosts.replicas", "whole number"),
    ({"rke2.endpoint.address": "127.0.0.1"}, "rke2.endpoint.address", "cannot reach"),
    ({"rke2.podCidr": "10.42.0.0/22"}, "rke2.podCidr", "4 of the 6 nodes fit"),
    ({"rke2.config.cluster-dns": "10.96.0.10"}, "rke2.config.cluster-dns", "outside serviceCidr"),
    ({"rke2.config.advertise-address": "192.0.2.11"}, "rke2.config.advertise-address", "a host's"),
    ({"rke2.config.kubelet-arg": ["register-with-taints=a:NoSchedule"]}, "rke2.config.kubelet-arg", "pool's taints"),
    ({"rke2.config.disable": ["ingress-nginx"]}, "rke2.config.disable", "Use rke2-ingress-nginx"),
    ({"rke2.cni": "cillium", "rke2.config.cni": ["multus", "cilium"]}, "rke2.cni", "Use cilium"),
    ({f"{BURST}.limits": {"gpu": 8}}, f"{BURST}.limits.gpu", "Use nvidia.com/gpu"),
    ({"mirrors.charts.path": "~/charts"}, "mirrors.charts.path", "does not expand"),
    ({"nodePools.own": {"hosts": {"names": ["cp-1"]}, "taints": [TEAM]}}, "nodePools.own", "installs the CNI"),
    ({"mirrors.rke2": {"path": "a", "url": "https://example.com"}}, "mirrors.rke2", "exactly one"),
]


@pytest.mark.parametrize(("edits", "place", "words"), FAULTS, ids=[place for _, place, _ in FAULTS])
def test_one_mistake_gives_one_error_at_its_place(edits, place, words):
    found = findings(local(edits))
    assert [(finding.dotted, finding.severity) for finding in found] == [(place, "error")]
    assert words in str(found[0])


@pytest.mark.parametrize("name", ["local", "production", "managed", "edge", "vsphere"])
def test_shipped_stacks_have_no_finding(name):
    assert findings(stack(name), secrets=()) == []


def test_faults_of_form_and_of_meaning_come_together():
    edits = {
        "enviroment": "staging",
        "hardenning": {},
        "hosts.app-1.address": "192.0.2.11",
        "rke2.config.tls_sans": ["a"],
        f"{TRAINING}.labels": {"a b": "c"},
        f"{TRAINING}.taints": [TEAM | {"effect": "Never"}],
        f"{TRAINING}.hosts.replicas": 9,
    }
    assert {finding.dotted for finding in findings(local(edits))} == (
        edits.keys() - {f"{TRAINING}.labels", f"{TRAINING}.taints"}
    ) | {f"{TRAINING}.labels.a b", f"{TRAINING}.taints[0].effect"}


def test_a_bad_required_value_hides_no_other_fault():
    edits = {
        "name": "Lab_1",
        "rke2.version": "1.35",
        "hosts.gpu-03.kind": "bare",
        "rke2.podCidr": "192.0.0.0/16",
        f"{TRAINING}.hosts.replicas": 9,
    }
    assert {finding.dotted for finding in findings(local(edits))} == edits.keys()


def test_two_pools_cannot_take_the_same_existing_nodes():
    [finding] = findings(stack("managed", {"nodePools.second.nodes.selector": {"example.com/group": "a100"}}))
    assert finding.reason == "all of its nodes are in the pool reserved too"


def test_an_even_server_count_only_warns():
    [finding] = findings(local({"controlPlane.hosts.names": ["cp-1", "cp-2"]}))
    assert (finding.severity, finding.remedy) == ("warning", "Use 3")


def test_a_release_newer_than_our_key_list_may_have_new_keys():
    [finding] = findings(local({"rke2.version": "v1.40.0+rke2r1", "rke2.config.quantum-networking": True}))
    assert finding.severity == "warning"


@pytest.mark.parametrize(
    "edits",
    [
        {"ssh.password": "hunter2"},
        {"ssh.pasword": "hunter2"},
        {"rke2.token": "hunter2"},
        {"rke2.config.token": "hunter2"},
        {"rke2.config.etcd-s3-secret-key": "hunter2"},
        {"rke2.config.datastore-endpoint": "postgres://k8s:hunter2@192.0.2.9/k8s"},
        {"mirrors.charts.url": "https://ci:hunter2@example.com/charts"},
        {"ssh": [{"password": "hunter2"}]},
        {"mirrors.charts.url": "https://example.com/charts?sig=hunter2"},
        {"ssh.keyFile": "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2"},
        {"rke2.config.etcd-extra-env": ["AWS_SECRET_ACCESS_KEY=hunter2", 3]},
        {"karpenter.values.password": "hunter2"},
    ],
    ids=str,
)
def test_a_secret_in_the_wrong_place_is_refused_and_not_repeated(edits):
    [finding] = findings(local(edits))
    assert "hunter2" not in str(finding)


def test_a_secret_must_exist_wherever_it_is_named():
    site = local({"ssh.sudoPassword": {"secret": "sudo"}, "karpenter.values.auth": [{"key": {"secret": "cloud"}}]})
    assert [finding.dotted for finding in findings(site, secrets={"sudo"})] == ["karpenter.values.auth[0].key"]
