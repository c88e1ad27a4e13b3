"""The scripts of hardening and private networks, on a host's files. EL9's programs only note their calls."""

import pytest

from gpuyard.host.facts import observe
from gpuyard.host.policy import Policy, withdraw
from gpuyard.host.policy_adoption import policy_differences
from gpuyard.host.policy_checks import shortfalls, weak_spots
from gpuyard.host.proxy import route_of
from gpuyard.host.steps import obsolete_files, stale_files
from gpuyard.render.node_files import policy_paths
from gpuyard.render.private_network import REGISTRIES_FILE
from gpuyard.waiting import Failure
from support.certificates import certificate
from support.hosts import files_of
from support.unbooted_host import MEMBER, POOL, UnbootedHost

ENVIRONMENT = "/etc/default/rke2-agent"
MIRRORED = {"registries": {"docker.io": {"mirrors": ["https://hub.example.com"]}}}
PROXY = {"proxy.url": "http://proxy.example.com:3128"}
EL9 = """
case $1 in
show)
  printf 'Id=%s.service\\nActiveState=active\\n\\n' firewalld NetworkManager
  printf 'Id=%s\\nUnitFileState=enabled\\n\\n' NetworkManager.service nm-cloud-setup.timer ;;
esac
"""


@pytest.fixture
def host(host_tools, tmp_path):
    return UnbootedHost(host_tools, tmp_path / "host", {})


def ready(host, restarts=True):
    """As the runner does."""
    facts, files = observe(host.shell, host.node, {}), files_of(host.node)
    stale = {path: text for path, text in stale_files(host.node, facts, files).items() if path in policy_paths("agent")}
    policy = Policy(host.shell, host.node, facts, route_of(host.node, {}), print)
    policy.stage()
    policy.write(stale, obsolete := obsolete_files(host.node, facts, files))
    policy.apply([*stale, *obsolete]) if restarts else policy.admit_networks()
    return observe(host.shell, host.node, {})


def test_an_el9_host_gets_its_policy_its_openings_and_its_interfaces_left_alone(host):
    host.put({"sys/fs/selinux/enforce": "1", "etc/yum.repos.d/own.repo": ""})
    installs = 'echo "$https_proxy" >/proxy; [[ $* == *--downloadonly* || $* != *install* ]] || touch /policy'
    queries = "[[ $* == *rke2-selinux && -e /policy ]]"
    host.record("firewall-cmd", "restorecon", systemctl=EL9, dnf=installs, rpm=queries)
    host.edit(PROXY | {"hardening": {"selinux": "auto", "firewall": "manage"}})
    assert [fault.code for fault in weak_spots(host.node, observe(host.shell, host.node, {}))] == ["network-manager"]
    facts = ready(host)
    assert [*shortfalls(host.node, facts, ""), *weak_spots(host.node, facts)] == []
    assert "--enablerepo=gpuyard-rke2-selinux install container-selinux rke2-selinux" in host.calls("dnf")[-1]
    assert host.run("cat /proxy") == "http://proxy.example.com:3128\n"
    assert "/var/lib/rancher/rke2" in host.calls("restorecon")[0]
    assert host.calls("firewall-cmd") == ["firewall-cmd --check-config", "firewall-cmd --reload"]
    changes = [call for call in host.calls("systemctl") if " is-" not in call and " show " not in call]
    assert changes == ["systemctl reload NetworkManager", "systemctl disable --now --quiet nm-cloud-setup.timer"]


def test_an_offline_host_is_not_sent_to_ranchers_repository(host):
    host.put({"sys/fs/selinux/enforce": "0"})
    host.record("dnf")
    hardening = host.node.hardening.model_copy(update={"selinux": "auto", "offline": True})
    host.node = host.node.model_copy(update={"hardening": hardening})
    with pytest.raises(Failure, match="selinux-policy] the site is offline"):
        ready(host)


def test_networks_change_in_a_running_firewall_with_no_reload(host):
    host.put(MEMBER)
    host.record(systemctl=EL9, **{"firewall-cmd": "[[ $2 != --get-entries ]] || printf '192.0.2.0/24\\n10.0.0.0/8\\n'"})
    host.edit({"hardening": {"firewall": "manage", "nodeNetworks": ["203.0.113.0/24"]}})
    ready(host, restarts=False)
    actions = [call.split()[-1] for call in host.calls("firewall-cmd")]
    assert actions == ["--get-entries", "--remove-entry=10.0.0.0/8", "--add-entry=203.0.113.0/24"]


def test_a_hosts_own_files_stay_its_own_until_the_site_has_the_key(host, tmp_path):
    host.put({REGISTRIES_FILE[1:]: "mirrors: {}\n", ENVIRONMENT[1:]: "PATH=/opt\n"})
    ready(host)
    withdraw(host.shell)
    assert host.run(f"cat {REGISTRIES_FILE} {ENVIRONMENT}") == "mirrors: {}\nPATH=/opt\n"

    (tmp_path / "ca.pem").write_text(authority := certificate("Company CA")[0])
    host.edit(MIRRORED | {"caFiles": [str(tmp_path / "ca.pem")], "hardening.cis": True})
    assert list(shortfalls(host.node, ready(host), "")) == []
    assert host.run("cat /etc/rancher/rke2/before-gpuyard/registries.yaml") == "mirrors: {}\n"
    assert authority in host.run("cat /etc/ssl/certs/ca-certificates.crt")
    host.boot()
    assert host.run("sysctl -n kernel.panic") == "10\n"

    withdraw(host.shell)
    facts = observe(host.shell, host.node, {})
    assert (facts.files, facts.trusted, facts.foreign_files) == ({}, "", (ENVIRONMENT,))
    assert authority not in host.run("cat /etc/ssl/certs/ca-certificates.crt")


def test_a_users_script_gets_the_proxy(host, tmp_path):
    (tmp_path / "script.sh").write_text('echo "$https_proxy $no_proxy" >/seen')
    host.edit(PROXY | {f"{POOL}.prepare.scripts": [str(tmp_path / "script.sh")]})
    host.staged().apply()
    proxy, direct = host.run("cat /seen").split()
    assert (proxy, "192.0.2.0/24" in direct.split(",")) == (PROXY["proxy.url"], True)


SAME_MIRROR = "mirrors:\r\n  docker.io:\r\n    endpoint: [https://hub.example.com/v2/]\r\n"
SAME_PROXY = 'https_proxy="http://proxy.example.com:3128/"\nNO_PROXY=localhost,127.0.0.1,192.0.2.11'


@pytest.mark.parametrize(
    ("edits", "files", "said"),
    [
        (MIRRORED | PROXY, {REGISTRIES_FILE: SAME_MIRROR, ENVIRONMENT: SAME_PROXY}, []),
        ({}, {REGISTRIES_FILE: "anything", ENVIRONMENT: "PATH=/opt"}, []),
        (MIRRORED, {}, ["differ in mirrors.docker.io.endpoint"]),
        (MIRRORED, {REGISTRIES_FILE: SAME_MIRROR + "configs: {a.io: {auth: {token: x}}}"}, ["in configs.a.io.auth"]),
        (PROXY, {}, ["does not run with the site's proxy"]),
        (PROXY, {ENVIRONMENT: f"{SAME_PROXY},.corp.example"}, ["reaches .corp.example directly"]),
    ],
)
def test_adoption_compares_what_the_files_mean(host, edits, files, said):
    host.put({path[1:]: text for path, text in files.items()})
    host.edit(edits)
    faults = policy_differences(host.shell, host.node, observe(host.shell, host.node, {}), files_of(host.node))
    for fault, part in zip(faults, said, strict=True):
        assert part in fault.reason
