"""Runs in the lab: prints how long the hosts' probes take, and `ssh true` to all of them at once."""

import json
import subprocess
import sys
import time

from bench.measuring import medians

from gpuyard.cli.stack import Stack
from gpuyard.doctor.drift import find_drift
from gpuyard.doctor.examination import Examination

stack = Stack(sys.argv[1])
rendering, secrets, members = stack.rendering, stack.secrets, stack.history.members
applied = {name: stack.history.secrets_of(name) for name in members}


def ssh_true():
    login = rendering.site.ssh
    ssh = ["ssh", "-oBatchMode=yes", f"-oUserKnownHostsFile={login.known_hosts_file}", "-i", login.key_file]
    logins = [subprocess.Popen([*ssh, f"{login.user}@{node.address}", "true"]) for node in members.values()]
    assert {each.wait() for each in logins} == {0}


def doctor():
    examination = Examination(rendering, secrets)
    examination.examine_hosts(lambda _: None, with_kubeconfigs=True)
    assert examination.seen.keys() == members.keys() and examination.kubeconfigs
    assert not any(each.broken for each in examination.checkups.values()), examination.checkups


def plan():
    checkups = find_drift(rendering, members, applied, secrets, lambda _: None)
    assert len(checkups) == len(members) and not any(each.broken for each in checkups), checkups


def timer(work):
    def seconds():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return seconds


print(json.dumps(medians({"ssh true": timer(ssh_true), "doctor": timer(doctor), "plan --live": timer(plan)}, 7)))
