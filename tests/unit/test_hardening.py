from xml.etree import ElementTree

import pytest

from gpuyard.change.disruption.reasons import live_reasons, restart_reasons
from gpuyard.change.plan import plan_change
from gpuyard.host.checks import preflight
from gpuyard.host.steps import decide
from gpuyard.render.firewall import RULE_FILES, SET_FILES
from gpuyard.render.hardening import CIS_SYSCTLS
from support.hosts import NODES, SERVERS, files_of, fresh, live
from support.sites import findings, local, rendered

CIS, MANAGE, AUTO = {"hardening.cis": True}, {"hardening.firewall": "manage"}, {"hardening.selinux": "auto"}
FIREWALLD = {"units": {"firewalld": "active"}, "enabled_units": ("firewalld.service", "nm-cloud-setup.timer")}
STOCK_KERNEL = {"sysctls": CIS_SYSCTLS | {"kernel.panic": "0"}}


def node(edits, name="app-1"):
    return rendered(local(edits)).nodes[name]


def planned(before, after):
    new = rendered(local(after))
    return plan_change(new.site, rendered(local(before)).nodes, new.nodes)


def test_rke2_is_told():
    edits = CIS | AUTO | {"hardening.secretsEncryption": True, "rke2.config.kube-apiserver-arg": ["a=1"]}
    added = {
        name: dict(sorted(i for i in node(edits, name).config.items() if i[0] not in NODES[name].config))
        for name in NODES
    }
    assert added["app-1"] == {"profile": "cis", "selinux": True}
    arguments = ["service-account-extend-token-expiration=false", "a=1"]
    assert added["cp-1"] == added["app-1"] | {"secrets-encryption": True, "kube-apiserver-arg": arguments}


@pytest.mark.parametrize(
    ("edits", "place"),
    [
        (CIS | {"hosts.app-1.rke2.config.profile": "etcd"}, "hosts.app-1.rke2.config.profile"),
        (CIS | {"rke2.config.protect-kernel-defaults": False}, "rke2.config.protect-kernel-defaults"),
        (AUTO | {"nodePools.default.rke2.config.selinux": False}, "nodePools.default.rke2.config.selinux"),
        ({"hardening.secretsEncryption": False}, "hardening.secretsEncryption"),
        ({"hardening.nodeNetworks": ["203.0.113.0/24"]}, "hardening.nodeNetworks"),
    ],
)
def test_what_would_not_hold_is_refused(edits, place):
    assert [each.dotted for each in findings(local(edits)) if each.severity == "error"] == [place]


def test_the_firewall_lets_each_port_be_reached_by_those_who_need_it():
    def reach(name):
        policy = ElementTree.fromstring(files_of(node(MANAGE | {"rke2.ingress.pool": "default"}, name))[RULE_FILES[0]])
        ruled = {rule[1].get("port"): rule[0].get("ipset") for rule in policy.iter("rule")}
        return ruled | {port.get("port"): "all" for port in policy.findall("port")}

    server, worker, gpu = map(reach, ("cp-1", "app-1", "gpu-01"))
    assert [server[port] for port in ("6443", "9345", "2379-2381")] == ["all", "gpuyard-nodes", "gpuyard-servers"]
    assert (worker["443"], worker["8472"]) == ("all", "gpuyard-nodes")
    assert gpu.keys() & {"22", "443", "6443", "2379-2381"} == set()


@pytest.mark.parametrize(("state", "admitted"), [("absent", True), ("lost", False)])
def test_a_server_reaches_etcd_until_it_has_left(state, admitted):
    edits = MANAGE | {"hosts.cp-3.address": "203.0.113.3", "hosts.cp-3.state": state}
    assert ("203.0.113.0/24" in node(edits, "cp-1").hardening.rules.sets["servers"]) == admitted


def test_every_network_is_two_entries_of_a_set():
    sets = node(MANAGE | {"hardening.nodeNetworks": ["0.0.0.0/0"]}).hardening.rules.sets
    assert sets["nodes"] == ("0.0.0.0/1", "128.0.0.0/1")


def test_a_second_ip_version_is_said_to_stay_closed():
    both = {"rke2.config": {"cluster-cidr": "fd00:42::/56", "service-cidr": "fd00:43::/112"}}
    assert "rke2.config.cluster-cidr" in [each.dotted for each in findings(local(MANAGE | both))]
    assert findings(local(both)) == []


def test_a_new_network_is_let_in_with_no_restart():
    edits = MANAGE | {"hosts.spare": {"address": "203.0.113.5", "kind": "vm"}}
    old, new, plan = node(MANAGE), node(edits), planned(MANAGE, edits)
    assert (plan.roll, plan.nodes["app-1"].edition) == ([], 1)
    assert list(live_reasons(old, new)) == ["the networks that its firewall lets in"]
    steps = decide(new, live(old), files_of(new), was_member=True)
    assert (list(steps.write), steps.start) == ([SET_FILES["nodes"]], False)
    assert "<entry>203.0.113.0/24</entry>" in steps.write[SET_FILES["nodes"]]


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        (CIS, "hardening.cis on"),
        (AUTO, "RKE2's config: selinux"),
        (MANAGE, "hardening.firewall: manage"),
        ({"hardening.firewall": "disable"}, "hardening.firewall: disable"),
    ],
)
def test_a_change_is_a_roll_with_its_reason(edits, reason):
    assert {name for wave in planned({}, edits).roll for name in wave} == set(NODES)
    assert reason in restart_reasons(NODES["app-1"], node(edits))


def test_what_asks_nothing_new_of_a_host_restarts_nothing():
    assert planned(AUTO, {"hardening.selinux": "enforcing", "hardening.firewall": "keep"}).roll == []


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (MANAGE, {}, [("hardening.firewall", "error")]),
        (MANAGE, {"hardening.firewall": "keep"}, [("hardening.firewall", "warning")]),
        (MANAGE, {"hardening.firewall": "disable"}, []),
        ({}, CIS, [("hardening.cis", "warning")]),
        ({}, {"rke2.ingress.controller": "traefik"}, [("rke2.ingress.controller", "warning")]),
        ({}, {"rke2.ingress.controller": "ingress-nginx"}, []),
    ],
)
def test_the_preview_says_what_could_hurt(before, after, said):
    assert [(each.dotted, each.severity) for each in planned(before, after).findings] == said


@pytest.mark.parametrize(
    ("edits", "facts", "codes"),
    [
        (MANAGE, FIREWALLD, []),
        ({"hardening.firewall": "disable"}, FIREWALLD, []),
        ({"hardening.firewall": "keep"}, FIREWALLD, ["conflicting-service"]),
        ({"hardening.firewall": "keep"}, {"units": {"firewalld": "active"}, "ufw": True}, []),
        (MANAGE, {"ufw": True}, ["other-firewall"]),
        (AUTO, {"selinux": "enforcing", "system": "rocky-9.4"}, []),
        (AUTO, {"selinux": "permissive"}, ["selinux-policy"]),
        ({"hardening.selinux": "enforcing"}, {}, ["selinux-off"]),
        (CIS, STOCK_KERNEL, []),
        (CIS, {}, ["missing-tools"]),
        ({"rke2.config.profile": "cis"}, STOCK_KERNEL, ["cis-unprepared"]),
        ({"rke2.config.profile": "cis"}, {"sysctls": CIS_SYSCTLS}, []),
        ({"proxy.url": "http://a.example"}, {"variables": ("http_proxy", "PATH")}, ["foreign-config"]),
        ({}, {"variables": ("http_proxy", "PATH")}, []),
    ],
)
def test_preflight_refuses_only_what_the_site_does_not_mend(edits, facts, codes):
    wanted = node(edits)
    assert [fault.code for fault in preflight(wanted, fresh(wanted, **facts), SERVERS, False)] == codes


@pytest.mark.parametrize(
    ("edits", "facts", "code"),
    [
        (CIS, STOCK_KERNEL | {"etcd_account": True}, "cis-unprepared"),
        (CIS, {"sysctls": CIS_SYSCTLS}, "cis-unprepared"),
        (AUTO, {"selinux": "enforcing"}, "selinux-policy"),
        ({"hardening.firewall": "disable"}, {"enabled_units": ("firewalld.service",)}, "conflicting-service"),
        ({}, {"trusted": "0"}, "trust-drift"),
    ],
)
def test_what_is_undone_is_drift_until_a_new_revision(edits, facts, code):
    wanted = node(edits, "cp-1")
    seen, files = live(wanted, **facts), files_of(wanted)
    assert [fault.code for fault in decide(wanted, seen, files, True).drift] == [code]
    assert decide(wanted.model_copy(update={"revision": 1}), seen, files, True).drain
