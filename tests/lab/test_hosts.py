"""The node runner on hosts that are set up, or broken, in different ways. One `up` meets them all."""

import json
import shutil
import sys

import pytest

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.lab.workloads import nodes_by_name
from support.sites import ROOT, edited
from support.stacks import changed, must, must_fail, put, state, up

PASSWORD = 'it\'s $(a) "pass" word\\'
WORKING = ["password", "sudo-password", "root-login", "behind-jump", "pinned-key", "own-usr-local"]
BROKEN = ["many-faults", "unknown-key", "wrong-key", "wrong-sudo", "foreign", "never-starts", "no-gpus"]
ADDRESS = {name: f"192.0.2.{number}" for number, name in enumerate(["cp-1", "jump", *WORKING, *BROKEN], 11)}
GPU_HOSTS = ["many-faults", "no-gpus"]
SITE = {
    "name": "odd",
    "ssh": {"user": "ops"},
    "rke2": {"version": "v1.35.7+rke2r1", "joinTimeout": "45s"},
    "hosts": {
        name: {"address": address, "kind": "vm"} | ({"gpus": {"model": "l4", "count": 2}} if name in GPU_HOSTS else {})
        for name, address in ADDRESS.items()
    },
    "controlPlane": {"hosts": {"names": ["cp-1"]}},
    "nodePools": {
        "default": {"hosts": {"names": [name for name in WORKING + BROKEN if name not in GPU_HOSTS]}},
        "gpu": {"hosts": {"names": GPU_HOSTS}, "gpu": {}},
    },
    "gpuOperator": {"timeout": "25s"},
}


def host_key(lab, host):
    return lab.on_host(host, "cat", "/etc/ssh/ssh_host_ed25519_key.pub").strip()


def prepare_hosts(lab):
    for host in ("password", "sudo-password", "wrong-sudo"):
        lab.on_host(host, "chpasswd", stdin=f"ops:{PASSWORD}")
        put(lab, host, "/etc/sudoers.d/lab", "ops ALL=(ALL) ALL\n")
    lab.on_host("password", "rm", "/etc/ssh/authorized_keys")
    put(lab, "sudo-password", "/home/ops/.bashrc", "echo Welcome; echo gpus=ffff\n")
    lab.on_host("own-usr-local", "mount", "--bind", "/usr/local", "/usr/local")
    lab.run("ip", "route", "delete", f"{ADDRESS['behind-jump']}/32")
    known = lab.folder / "ssh" / "known_hosts"
    strangers = (ADDRESS["pinned-key"], ADDRESS["unknown-key"])
    known.write_text("".join(line for line in known.read_text().splitlines(True) if line.split()[0] not in strangers))

    lab.on_host("many-faults", "rm", "/etc/sudoers.d/lab")
    lab.on_host("many-faults", "mv", "/usr/bin/find", "/opt/find")
    put(lab, "many-faults", "/etc/os-release", "ID=ubuntu\nVERSION_ID=18.04\n")
    put(lab, "many-faults", "/usr/local/bin/date", "#!/bin/sh\necho 1000000000\n", "755")
    lab.on_host("many-faults", "systemd-run", "python3", "-m", "http.server", "10250")
    shutil.rmtree(lab.folder / "hardware/machines/many-faults/pci/0000:01:00.0")
    put(lab, "foreign", "/etc/rancher/rke2/config.yaml", "token: theirs\n")
    put(
        lab,
        "never-starts",
        "/etc/systemd/system/rke2-agent.service.d/broken.conf",
        "[Service]\nExecStartPre=sh -c 'grep ^token /etc/rancher/rke2/config.yaml; echo disk on fire; sleep 999'\n",
    )


def site_for(lab):
    return edited(
        overlaid(SITE),
        {
            "hosts.password.ssh.password": {"secret": "login"},
            "hosts.sudo-password.ssh.sudoPassword": {"secret": "login"},
            "hosts.root-login.ssh.user": "root",
            "hosts.behind-jump.ssh.jumpHosts": [{"address": ADDRESS["jump"], "user": "ops"}],
            "hosts.pinned-key.ssh.hostKey": host_key(lab, "pinned-key"),
            "hosts.wrong-key.ssh.hostKey": host_key(lab, "jump"),
            "hosts.wrong-sudo.ssh.sudoPassword": {"secret": "wrong"},
            "hosts.many-faults.address": "192.0.2.99",
            "hosts.many-faults.ssh.address": ADDRESS["many-faults"],
            "hosts.no-gpus.labels": {"nvidia.com/gpu.deploy.device-plugin": "false"},
        },
    )


@pytest.fixture(scope="module")
def first_run(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("hosts") / "lab", ROOT, host_tools) as lab:
        prepare_hosts(lab)
        lab.configure("odd", site_for(lab))
        lab.set_secret("login", PASSWORD)
        lab.set_secret("wrong", "not the password")
        said = must_fail(up(lab, "--parallel", "2"))
        verdict = said[said.rindex("exit status 1") :]
        yield (
            lab,
            {
                part.split(":")[0].strip(): part
                for part in verdict.partition("\n")[2].replace("\n    \n", "\n\n").split("\n\n")
            },
            said,
        )


@pytest.fixture
def lab(first_run):
    return first_run[0]


@pytest.fixture
def failures(first_run):
    return first_run[1]


def test_every_way_of_logging_in_works_and_broken_hosts_stop_no_other(lab, failures):
    assert sorted(nodes_by_name(lab)) == sorted(["cp-1", *WORKING, "no-gpus"])
    assert failures.keys() & ADDRESS.keys() == set(BROKEN)


def test_preflight_reports_every_fault_at_once_and_changes_nothing(lab, failures):
    assert "it lacks find" in failures["many-faults"]
    for code in ("no-sudo", "clock-skew", "address-not-owned", "unsupported-os", "port-in-use", "gpus-missing"):
        assert f"[{code}]" in failures["many-faults"]
    assert "declares 2 x l4, and the PCI bus has 1 x l4" in failures["many-faults"]
    rke2_files = ("/etc", "/var/lib", "/usr/local", "-name", "rancher", "-o", "-name", "rke2")
    assert lab.on_host("many-faults", "/opt/find", *rke2_files) == ""


def test_host_keys_are_checked(failures):
    assert "acceptNew" in failures["unknown-key"]
    assert "not the recorded one" in failures["wrong-key"]


def test_a_wrong_sudo_password_is_tried_once(lab, failures):
    assert "[no-sudo]" in failures["wrong-sudo"]
    assert lab.on_host("wrong-sudo", "journalctl", "--no-pager").count("authentication failure") == 1


def test_someone_elses_rke2_is_left_alone(lab, failures):
    assert "[foreign-rke2]" in failures["foreign"]
    assert lab.on_host("foreign", "cat", "/etc/rancher/rke2/config.yaml") == "token: theirs\n"


def test_a_separate_usr_local_moves_the_install(lab):
    assert "/opt/rke2/bin/rke2" in lab.on_host(
        "own-usr-local", "systemctl", "show", "--property=ExecStart", "rke2-agent"
    )


def test_a_wait_ends_with_the_log_and_without_its_secrets(failures):
    assert "gave up on rke2-agent after 45s" in failures["never-starts"]
    assert "disk on fire" in failures["never-starts"]
    assert 'token: "[secret]"' in failures["never-starts"]


def test_a_node_that_joined_without_its_gpus_fails_the_run(failures):
    assert "no-gpus advertises 0 of its 2 GPUs" in failures["no-gpus"]


def test_the_password_is_in_no_output_state_or_host_log(lab, first_run):
    logs = "".join(lab.on_host(host, "journalctl", "--no-pager") for host in ("password", "sudo-password"))
    assert "$(a)" not in first_run[2] + json.dumps(state(lab)) + logs


def test_two_runs_cannot_work_on_one_host(lab):
    said = lab.run(sys.executable, ROOT / "tests/lab/programs/takes_the_lock_twice.py", ADDRESS["jump"]).stdout
    assert said.splitlines() == [
        "[host-busy] another run is working on this host: first. Let it finish, then run again.",
        "free again",
    ]


def test_the_next_run_retries_only_what_failed_and_a_host_that_never_joined_may_go(lab):
    lab.on_host("never-starts", "rm", "/etc/systemd/system/rke2-agent.service.d/broken.conf")
    lab.on_host("never-starts", "systemctl", "daemon-reload")
    mended = {
        "hosts.unknown-key.ssh.hostKeyCheck": "acceptNew",
        "hosts.no-gpus.labels": {},
        "nodePools.default.hosts.names": [*WORKING, "unknown-key", "never-starts"],
        "nodePools.gpu.hosts.names": ["no-gpus"],
    }
    lab.configure("odd", edited(site_for(lab), mended))
    assert changed(must(up(lab))) & {"cp-1", *WORKING} == set()
    nodes = nodes_by_name(lab)
    assert {"unknown-key", "never-starts"} < nodes.keys()
    assert (advertised(nodes["no-gpus"]), starts(lab, "no-gpus")) == (2, 1)
    must(up(lab, "--expect-no-changes"))
