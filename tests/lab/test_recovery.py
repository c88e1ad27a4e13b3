"""One cluster's bad days, with real etcd members. Each story starts where the last one ended.

They take too long for `make test`, which has them on one server in test_others_cluster.py. `make stories` runs them.
"""

import hashlib
import json

import pytest
import yaml

from gpuyard.kube.gpus import advertised
from gpuyard.lab.workloads import eventually, nodes_by_name
from support.life import GPUS, SERVERS, STACK, TRAINING, new_life
from support.sites import REMOVE, edited
from support.stacks import gpuyard, has_rke2, must, must_fail, output, pulumi, put, state, up

CONFIG = "/etc/rancher/rke2/config.yaml"
WORKERS = ["app-1", "gpu-01"]


@pytest.fixture(scope="module")
def life(request, tmp_path_factory):
    with new_life(request, tmp_path_factory.mktemp("recovery") / "lab", {f"{TRAINING}.hosts.replicas": 1}) as life:
        yield life


@pytest.fixture
def lab(life):
    return life.lab


def config_of(lab, host):
    return yaml.safe_load(lab.on_host(host, "cat", CONFIG))


def identity(lab):
    """Of the cluster, and of all that Pulumi has in it."""
    ours = {each["urn"]: each["id"] for each in state(lab) if "kubernetes" in each["type"]}
    return lab.get("namespace", "kube-system")["metadata"]["uid"], ours


def test_the_endpoint_moves_to_a_virtual_ip_and_no_worker_restarts(life, lab):
    before, workers = identity(lab), life.starts(WORKERS)
    life.edit({"rke2.endpoint": life.vip})
    assert " to replace" not in must(pulumi(lab, "preview"))
    must(life.up({}))
    assert (identity(lab), life.starts(WORKERS)) == (before, workers)
    assert f"https://{life.vip['address']}:6443" in output(lab, "kubeconfig")
    assert config_of(lab, "gpu-01")["server"] == f"https://{life.vip['address']}:9345"


def test_the_first_server_is_lost_and_comes_back_without_founding_a_cluster(life, lab):
    before = identity(lab)
    life.kill("cp-1")
    life.rebuild("cp-1")
    assert "[host-rebuilt]" in must_fail(life.up({"hosts.cp-1.revision": 1}))
    assert not has_rke2(lab, "cp-1")
    must(life.up({"hosts.cp-1.state": "lost"}))
    assert life.etcd_members() == SERVERS[1:]
    must(life.up({"hosts.cp-1.state": "present"}))
    assert (life.etcd_members("cp-1"), identity(lab)) == (SERVERS, before)


def test_new_tokens_reach_every_node_and_no_log(life, lab):
    old, before = config_of(lab, "cp-2"), life.starts([*SERVERS, *WORKERS])
    with life.watched() as seen:
        said = must(life.gpuyard("rotate", "tokens", "--yes"))
    new = config_of(lab, "cp-2")
    assert len({config[key] for config in (old, new) for key in ("token", "agent-token")}) == 4
    assert {config_of(lab, host)["token"] for host in WORKERS} == {new["agent-token"]}
    assert all(count > before[host] for host, count in life.starts(before).items())
    assert max(map(len, seen)) == 1
    plain = said + json.dumps(state(lab)) + "".join(lab.on_host(host, "journalctl") for host in SERVERS)
    assert [key for key in ("token", "agent-token") if new[key] in plain] == []


def test_a_snapshot_that_cannot_work_is_refused_while_the_cluster_still_runs(life, lab):
    before = life.starts(SERVERS)
    names = [each["name"] for each in json.loads(must(life.gpuyard("snapshot", "--list", "--json")))]
    with_old_token = next(name for name in names if name.startswith("gpuyard-roll-"))
    with_new_token = next(name for name in names if name.startswith("gpuyard-tokens-"))
    (lab.folder / "cut-short").write_bytes(b"\0" * 4096)
    for snapshot, words in {
        with_old_token: "[snapshot-token]",
        lab.folder / "cut-short": "[snapshot-damaged]",
        with_new_token: "that is not the site's name",
    }.items():
        assert words in must_fail(life.gpuyard("restore", snapshot, stdin="yes\n"))
    assert "not as a restore to this site leaves them" in must_fail(life.gpuyard("restore", "--finish"))
    assert (life.starts(SERVERS), life.etcd_members()) == (before, SERVERS)


def test_a_reset_that_fails_leaves_each_server_its_data(life, lab):
    before, key = identity(lab), hashlib.sha256(config_of(lab, "cp-1")["token"].encode()).hexdigest()[:12]
    no_database = f"/bootstrap/{key}".encode().ljust(4096)
    (lab.folder / "hollow").write_bytes(no_database + hashlib.sha256(no_database).digest())
    assert "cp-1 could not restore it" in must_fail(life.gpuyard("restore", lab.folder / "hollow", "--confirm", STACK))
    for host in SERVERS:
        lab.on_host(host, "systemctl", "start", "--no-block", "rke2-server")
    for host in SERVERS:
        lab.on_host(host, "systemctl", "start", "rke2-server")
    eventually(lab, "the API answers", lambda: lab.run("kubectl", "get", "--raw=/readyz", check=False).returncode == 0)
    assert (identity(lab), life.etcd_members("cp-1")) == (before, SERVERS)


def test_a_restore_brings_back_what_was_there_and_keeps_todays_nodes(life, lab):
    lab.run("kubectl", "create", "configmap", "before")
    [snapshot] = json.loads(lab.run("gpuyard", "snapshot", STACK, "--json").stdout)
    lab.run("kubectl", "delete", "configmap", "before")
    lab.run("kubectl", "create", "configmap", "after")
    since = {"hosts.gpu-01.state": "absent", "nodePools.default.labels.since": "then"}
    must(life.up(since | {"gpuOperator.values.daemonsets.labels.since": "then"}))
    life.rebuild("cp-3")

    must(life.gpuyard("restore", snapshot["name"], stdin=f"{STACK}\n"))

    assert {each["metadata"]["name"] for each in lab.get("configmaps")["items"]} & {"before", "after"} == {"before"}
    nodes = nodes_by_name(lab)
    assert (sorted(nodes), life.etcd_members("cp-3")) == (["app-1", *SERVERS, "gpu-02"], SERVERS)
    assert nodes["app-1"]["metadata"]["labels"]["since"] == "then"
    assert lab.get("clusterpolicy", "cluster-policy")["spec"]["daemonsets"]["labels"]["since"] == "then"
    eventually(lab, "the GPUs are back", lambda: advertised(nodes_by_name(lab)["gpu-02"]) == life.cards)
    must(up(lab, "--expect-no-changes"))


def test_without_a_quorum_one_server_is_restored_even_from_before_the_new_tokens(life, lab):
    cluster = identity(lab)[0]
    for host in SERVERS[1:]:
        life.kill(host)
        life.edit({f"hosts.{host}.state": "lost"})
    assert "`gpuyard restore`" in must_fail(life.up({}))
    for key, file in {"token": "token", "agentToken": "agent-token"}.items():
        lab.set_secret(key, lab.on_host("cp-1", "sh", "-c", f"cat /var/lib/rancher/rke2/server/tokens-until-*/{file}"))
        life.edit({f"rke2.{key}": {"secret": key}})
    listed = json.loads(lab.run("gpuyard", "snapshot", STACK, "--list", "--json").stdout)

    must(life.gpuyard("restore", listed[0]["name"], "--confirm", STACK))

    assert (identity(lab)[0], life.etcd_members("cp-1")) == (cluster, ["cp-1"])
    assert sorted(nodes_by_name(lab)) == ["app-1", "cp-1", "gpu-02"]
    for host in SERVERS[1:]:
        life.rebuild(host)
        life.edit({f"hosts.{host}.state": "present"})
    must(life.up({}))
    assert life.etcd_members() == SERVERS


def test_another_stack_adds_a_host_and_takes_it_away_again(life, lab):
    before, kubeconfig = life.starts(SERVERS), output(lab, "kubeconfig")
    annex = {
        "name": "annex",
        "existingCluster": {"context": STACK, "kubeconfig": {"secret": "cluster"}},
        "rke2": {
            "version": life.version,
            "endpoint": {"address": life.vip["address"]},
            "agentToken": {"secret": "join"},
        },
        "hosts": {"gpu-03": life.site["hosts"]["gpu-03"]},
        "controlPlane": REMOVE,
        "nodePools": {"annex": life.site["nodePools"]["training"] | {"hosts": {"names": ["gpu-03"]}}},
        "gpuOperator": {"mode": "existing"},
    }
    lab.configure("annex", edited(life.site, annex))
    lab.set_secret("cluster", kubeconfig)
    lab.set_secret("join", lab.on_host("cp-1", "cat", "/var/lib/rancher/rke2/server/agent-token"))
    must(up(lab))
    assert advertised(nodes_by_name(lab)["gpu-03"]) == life.cards
    must(gpuyard(lab, "teardown", "annex", "--confirm", "annex"))
    assert ("gpu-03" in nodes_by_name(lab), has_rke2(lab, "gpu-03"), life.starts(SERVERS)) == (False, False, before)
    life.edit({})


def test_a_new_state_adopts_our_nodes_and_another_tools_with_no_restart(life, lab):
    for host in ("cp-2", "app-1"):
        put(lab, host, CONFIG, yaml.safe_dump(config_of(lab, host)), "600")
        lab.on_host(host, "rm", "-r", "/etc/rancher/rke2/gpuyard.json", "/etc/rancher/rke2/config.yaml.d")
    before = life.starts([*SERVERS, "app-1", "gpu-02"])
    operator = lab.get("deployment", "gpu-operator", "--namespace=gpu-operator")["metadata"]["uid"]
    lab.run("pulumi", "stack", "rm", "--yes", "--force", "--preserve-config")
    lab.run("pulumi", "stack", "init", STACK)

    # It would pick gpu-01, which is free, and take the live gpu-02 for a spare.
    assert "takes for unused hosts: gpu-02" in must_fail(life.up({"hosts.gpu-01.state": "present"}))
    must(life.up({f"{TRAINING}.hosts": {"names": ["gpu-02"]}}))

    assert (life.starts(before), has_rke2(lab, "gpu-01")) == (before, False)
    assert lab.get("deployment", "gpu-operator", "--namespace=gpu-operator")["metadata"]["uid"] == operator


def test_a_new_gpu_layout_goes_through_the_pool_one_node_at_a_time(life, lab):
    must(life.up({f"{TRAINING}.hosts.names": GPUS}))
    if not life.cards:
        pytest.skip("the hosts have no GPUs")
    before = life.starts(GPUS)
    with life.watched() as seen:
        must(life.up({f"{TRAINING}.gpu.timeSlicing.replicas": 2}))
    assert [out for out in seen if out] == [{host} for host in GPUS]
    assert ({advertised(nodes_by_name(lab)[host]) for host in GPUS}, life.starts(GPUS)) == ({2 * life.cards}, before)


def test_a_higher_revision_repairs_what_has_drifted_in_batches(life, lab):
    for host in GPUS:
        lab.on_host(host, "tee", "--append", CONFIG, stdin="debug: true\n")
    with life.watched() as seen:
        must(life.up({f"{TRAINING}.revision": 1, f"{TRAINING}.rollout.maxUnavailable": "67%"}))
    assert [out for out in seen if len(out) > 1] == [{"gpu-01", "gpu-02"}]
    assert [host for host in GPUS if "debug" in lab.on_host(host, "cat", CONFIG)] == []


def test_teardown_asks_for_the_name_and_then_leaves_nothing(life, lab):
    assert "that is not the site's name" in must_fail(life.gpuyard("teardown"))
    assert has_rke2(lab, "app-1")
    must(life.gpuyard("teardown", "--confirm", STACK))
    assert [host for host in life.addresses if has_rke2(lab, host)] == []
    assert [host for host in SERVERS if lab.on_host(host, "ip", "address", "show", "to", life.vip["address"])] == []
    assert "resources" not in json.loads(lab.run("pulumi", "stack", "export").stdout)["deployment"]
