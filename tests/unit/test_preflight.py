import pytest

from gpuyard.host.checks import budget_faults, preflight, quorum_faults
from gpuyard.host.claim import Claim
from gpuyard.host.facts import parse_facts
from support.hosts import NODES, SERVERS, fresh, live

GPU = NODES["gpu-01"]


def codes(node, facts, was_member=False, servers=SERVERS):
    return [fault.code for fault in preflight(node, facts, servers, was_member)]


@pytest.mark.parametrize("name", NODES)
def test_a_fit_host_passes_before_and_after_it_joins(name):
    assert codes(NODES[name], fresh(NODES[name])) == []
    assert codes(NODES[name], live(NODES[name]), was_member=True) == []


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"sudo_error": "a password is required"}, "no-sudo"),
        ({"clock_skew": -31}, "clock-skew"),
        ({"addresses": ("198.51.100.9",)}, "address-not-owned"),
        ({"system": "ubuntu-20.04"}, "unsupported-os"),
        ({"system": "rhel-90"}, "unsupported-os"),
        ({"systemd": False}, "unsupported-os"),
        ({"machine": "aarch64"}, "wrong-arch"),
        ({"missing_tools": ("iptables",)}, "missing-tools"),
        ({"default_route": False}, "no-default-route"),
        ({"units": {"firewalld": "active"}}, "conflicting-service"),
        ({"enabled_units": ("nm-cloud-setup.timer",)}, "conflicting-service"),
        ({"selinux": "enforcing"}, "selinux-policy"),
        ({"gpus": ("2330",) * 7}, "gpus-missing"),
        ({"gpus": ("20b2",) * 8}, "gpus-missing"),
        ({"listeners": {10250: "k3s"}}, "port-in-use"),
        ({"open_ports": frozenset({("192.0.2.11", 9345)})}, "port-closed"),
        ({"supervisors": frozenset()}, "endpoint-silent"),
        ({"rke2_data": True}, "foreign-rke2"),
        ({"rke2_rpm": True}, "foreign-rke2"),
        ({"files": {"/etc/rancher/rke2/config.yaml.d/99-old.yaml": "0"}}, "foreign-config"),
        ({"claim": Claim(cluster="other", node="gpu-01", role="agent")}, "other-node"),
    ],
    ids=str,
)
def test_each_fault_has_its_code(changes, code):
    assert codes(GPU, fresh(GPU, **changes)) == [code]


@pytest.mark.parametrize("system", ["rocky-9.4", "centos-9", "astra-1.8_x86-64", "redos-8.0", "debian-13"])
def test_point_releases_are_supported(system):
    assert codes(GPU, fresh(GPU, system=system)) == []


def test_what_the_site_declares_must_be_so():
    node = GPU.model_copy(update={"os": "debian-12", "driver": "preinstalled"})
    assert codes(node, fresh(node)) == ["driver-not-loaded", "wrong-os"]


def test_a_card_with_an_unlisted_id_may_be_the_declared_one():
    assert codes(GPU, fresh(GPU, gpus=("2339",) * 8)) == []


def test_a_host_whose_first_address_is_on_another_network_keeps_its_site_address():
    assert codes(GPU, fresh(GPU, addresses=("198.51.100.9", GPU.address))) == []
    assert GPU.config["node-ip"] == ["192.0.2.21"]


def test_a_closed_etcd_port_names_both_servers_and_a_server_not_yet_started_is_no_fault():
    node = NODES["cp-2"]
    facts = fresh(node, open_ports=fresh(node).open_ports - {("192.0.2.11", 2379)})
    [fault] = preflight(node, facts, node.peers, was_member=False)
    assert fault.reason == "cp-2 cannot reach cp-1 (192.0.2.11) on TCP 2379"


@pytest.mark.parametrize(
    ("up", "down", "leaves", "allowed"),
    [
        (2, 0, False, True),
        (1, 1, False, False),
        (3, 1, False, False),
        (2, 2, False, False),
        (0, 0, False, True),
        (1, 0, False, True),
        (1, 0, True, True),
        (1, 1, True, False),
        (2, 1, True, True),
        (0, 0, True, False),
    ],
)
def test_a_server_restarts_or_leaves_only_if_etcd_can_do_without_it(up, down, leaves, allowed):
    node, others = NODES["cp-2"], {f"s{n}": f"192.0.2.{100 + n}" for n in range(up + down)}
    ports = {(address, port) for address in list(others.values())[:up] for port in (2379, 2380, 6443, 9345)}
    assert any(quorum_faults(node, live(node, open_ports=frozenset(ports)), others, leaves)) != allowed


def test_a_held_server_may_be_down_while_the_quorum_holds():
    node, others = (
        NODES["cp-2"].model_copy(update={"held_fellows": ("s3",)}),
        {f"s{n}": f"192.0.2.{n}" for n in range(4)},
    )
    ports = {(f"192.0.2.{n}", port) for n in range(3) for port in (2379, 2380, 6443, 9345)}
    assert list(quorum_faults(node, live(node, open_ports=frozenset(ports)), others, leaves=False)) == []


@pytest.mark.parametrize(
    ("out", "held", "allowed"),
    [([], (), True), (["gpu-02"], (), False), (["gpu-02"], ("gpu-02",), True), (["gpu-01", "gpu-02"], (), True)],
)
def test_nodes_that_are_out_already_count_against_max_unavailable(out, held, allowed):
    codes = [fault.code for fault in budget_faults(GPU.name, GPU.rollout, held, 4, out)]
    assert codes == ([] if allowed else ["others-down"])


def test_a_host_that_was_given_up_must_be_wiped_before_it_joins_again():
    assert codes(GPU.model_copy(update={"life": 1}), live(GPU)) == ["earlier-life"]


def test_the_founder_never_founds_a_second_cluster():
    node = NODES["cp-1"]
    assert codes(node, fresh(node, supervisors=frozenset({"https://192.0.2.12:9345"}))) == ["cluster-exists"]
    assert codes(node, fresh(node), was_member=True) == ["host-rebuilt"]


@pytest.mark.parametrize(("clock", "skew"), [(1000, 0), (1040, 0), (1100, 40), (900, -100)])
def test_a_slow_probe_is_not_taken_for_a_wrong_clock(clock, skew):
    assert parse_facts(f"clock={clock}", asked=1000.5, answered=1060).clock_skew == skew


def test_a_live_node_is_not_pointed_at_an_endpoint_where_nothing_answers():
    claim = live(GPU).claim.model_copy(update={"endpoint": "192.0.2.9"})
    assert codes(GPU, live(GPU, claim=claim), was_member=True) == []
    assert codes(GPU, live(GPU, claim=claim, supervisors=frozenset()), was_member=True) == ["endpoint-silent"]


def test_a_live_node_of_another_architecture_is_named():
    assert codes(GPU, live(GPU, machine="aarch64")) == ["wrong-arch"]
