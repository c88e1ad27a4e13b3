import pytest
import yaml

from gpuyard.render.node_files import CONFIG_FILE, chart_values_file, node_files, registration
from gpuyard.render.scheduling import untolerated
from gpuyard.site.fields import secrets_in
from gpuyard.tasks.nodes import JoinNode
from support.sites import local, rendered, stack


def nodes(edits=None):
    return rendered(local(edits)).nodes


def test_a_joining_server_gets_the_derived_config():
    assert nodes()["cp-2"].config == {
        "node-name": "cp-2",
        "node-ip": ["192.0.2.12"],
        "server": "https://192.0.2.11:9345",
        "token": {"secret": "rke2/token"},
        "agent-token": {"secret": "rke2/agent-token"},
        "tls-san": ["192.0.2.11"],
        "cni": ["cilium"],
        "cluster-cidr": ["10.42.0.0/16"],
        "service-cidr": ["10.43.0.0/16"],
    }


def test_the_server_at_the_endpoint_founds_the_cluster_and_goes_first():
    result = nodes({"rke2.endpoint.address": "192.0.2.13"})
    assert [name for name, node in result.items() if "server" not in node.config] == ["cp-3"]
    assert list(result)[:3] == ["cp-3", "cp-1", "cp-2"]


def test_agents_get_no_server_token_and_no_server_secret():
    result = nodes({"rke2.config.etcd-s3-secret-key": {"secret": "s3"}})
    assert {name for _, name in secrets_in(result["gpu-01"])} == {"rke2/agent-token"}
    assert "s3" in {name for _, name in secrets_in(result["cp-1"])}


def test_a_passthrough_list_adds_to_the_derived_one():
    result = nodes({"rke2.config.tls-san": "api.example.com", "rke2.endpoint.aliases": ["k8s.example.com"]})
    assert result["cp-3"].config["tls-san"] == ["192.0.2.11", "k8s.example.com", "api.example.com"]


def test_the_narrowest_passthrough_wins_unless_it_appends():
    result = nodes(
        {
            "rke2.config.kubelet-arg": ["site"],
            "nodePools.training.rke2.config.kubelet-arg": ["pool"],
            "hosts.gpu-02.rke2.config.kubelet-arg+": ["host"],
        }
    )
    given = [result[name].config["kubelet-arg"] for name in ("app-1", "gpu-01", "gpu-02")]
    assert given == [["site"], ["pool"], ["pool", "host"]]


def test_ciliums_operator_can_run_on_the_first_server():
    server = nodes({"rke2.chartValues.rke2-cilium.operator.replicas": 1})["cp-1"]
    operator = server.chart_values["rke2-cilium"]["operator"]
    assert (untolerated(server.taints, operator["tolerations"]), operator["replicas"]) == ([], 1)


def test_snapshots_reach_servers_alone():
    s3 = {"endpoint": "s3.example.com", "bucket": "etcd", "secretKey": {"secret": "s3"}}
    result = nodes({"snapshots": {"keep": 28, "s3": s3}})
    assert {key: value for key, value in result["cp-2"].config.items() if key.startswith("etcd-")} == {
        "etcd-snapshot-schedule-cron": "0 */12 * * *",
        "etcd-snapshot-retention": 28,
        "etcd-s3": True,
        "etcd-s3-retention": 28,
        "etcd-s3-endpoint": "s3.example.com",
        "etcd-s3-bucket": "etcd",
        "etcd-s3-secret-key": {"secret": "s3"},
    }
    assert result["app-1"].config == nodes()["app-1"].config


def test_multus_goes_first_and_a_second_ip_version_follows():
    config = nodes({"rke2.config.cni": "multus,cilium", "rke2.config.cluster-cidr": "2001:db8:42::/56"})["cp-1"].config
    assert (config["cni"], config["cluster-cidr"]) == (["multus", "cilium"], ["10.42.0.0/16", "2001:db8:42::/56"])


def test_a_label_that_a_kubelet_may_not_set_is_kept_for_the_api():
    labels = {"node-role.kubernetes.io/gpu": "", "topology.kubernetes.io/zone": "a"}
    node = nodes({"nodePools.training.labels": labels})["gpu-01"]
    assert labels.items() <= node.labels.items()
    assert registration(node) == {
        "node-label": ["gpuyard.io/kind=metal", "gpuyard.io/pool=training", "rack=a", "topology.kubernetes.io/zone=a"],
        "node-taint": ["nvidia.com/gpu=true:NoSchedule", "team=research:NoSchedule"],
    }


def test_a_server_runs_workloads_only_in_a_pool():
    assert [str(taint) for taint in nodes()["cp-1"].taints] == ["CriticalAddonsOnly=true:NoExecute"]
    edge = rendered(stack("edge")).nodes["edge-1"]
    assert (edge.role, edge.taints, edge.arch) == ("server", (), "arm64")


def test_a_hosts_login_overrides_the_sites_key_by_key():
    login = nodes({"ssh.port": 2222, "ssh.hostKeyCheck": "acceptNew", "hosts.app-1.ssh.user": "admin"})["app-1"].ssh
    assert (login.address, login.user, login.port, login.host_key_check) == ("192.0.2.15", "admin", 2222, "acceptNew")


@pytest.mark.parametrize(
    "text", ["y", "0644", 'a"b\\c', "x: [1\n#", "$(id) `id`", "na\xefve \U0001f680 \u2028\x85\x7f"]
)
def test_text_stays_text_in_the_files(text):
    node = nodes({"rke2.config.kubelet-arg": [text], "rke2.chartValues.rke2-cilium.note": {"secret": "s"}})["cp-1"]
    files = node_files(node, lambda _: text)
    config = yaml.safe_load(files[CONFIG_FILE])
    assert (config["kubelet-arg"], config["token"]) == ([text], text)
    assert yaml.safe_load(yaml.safe_load(files[chart_values_file(node)])["spec"]["valuesContent"])["note"] == text


def test_the_order_of_a_file_changes_no_request():
    def reversed_maps(value):
        return {key: reversed_maps(value[key]) for key in reversed(value)} if isinstance(value, dict) else value

    def requests(site):
        return [JoinNode(node=node).encode() for node in rendered(site).nodes.values()]

    shuffled = reversed_maps(stack("production", {"controlPlane.hosts.names": ["cp-3", "cp-1", "cp-2"]}))
    assert requests(shuffled) == requests(stack("production"))


def test_a_request_reads_back_as_it_was_written():
    for node in rendered(stack("production", {"hosts.app-1.labels.empty": ""})).nodes.values():
        assert JoinNode.model_validate_json(JoinNode(node=node).encode()).node.model_dump() == node.model_dump()
