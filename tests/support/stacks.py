"""Pulumi in a lab, and what a lab must not leave behind."""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from support.sites import ROOT

# The newer engine hangs up on a program that is still registering, and the SDK prints a traceback of its own.
_HUNG_UP = re.compile(r"Traceback(?:(?!Traceback).)*?(?:Resource monitor has terminated|StatusCode.UNAVAILABLE)", re.S)


def up(lab, *options):
    return pulumi(lab, "up", "--yes", "--skip-preview", *options)


def pulumi(lab, *arguments):
    """Whether it passed, and all that it printed."""
    result = lab.run("pulumi", *arguments, "--non-interactive", "--color=never", check=False)
    return result.returncode == 0, result.stdout + result.stderr


def gpuyard(lab, *arguments, stdin=""):
    result = lab.run("gpuyard", *arguments, stdin=stdin, check=False)
    return result.returncode == 0, result.stdout + result.stderr


def put(lab, host, path, text, mode="644"):
    lab.on_host(host, "install", "-D", "-m", mode, "/dev/stdin", path, stdin=text)


def has_rke2(lab, host):
    return bool(
        lab.on_host(host, "find", "/etc/", "/var/lib/", "/usr/local/", "/opt/", "-maxdepth", "2", "-name", "rke2")
    )


def must(outcome):
    passed, output = outcome
    assert passed, output
    return output


def must_fail(outcome):
    passed, output = outcome
    assert not passed, output
    ours = _HUNG_UP.sub("", output) if os.environ.get("GPUYARD_NEWER_ENGINE") else output
    assert "Traceback" not in ours, output
    return output


def changed(output):
    """The names of the resources that a run created, updated, replaced or deleted."""
    return set(
        re.findall(
            r"^ *[-+~]+ +(?:command|kubernetes|pulumi:providers):\S+ (\S+) (?:creat|updat|replac|delet)", output, re.M
        )
    )


def state(lab, *options):
    return json.loads(lab.run("pulumi", "stack", "export", *options).stdout)["deployment"]["resources"]


def output(lab, name):
    return json.loads(lab.run("pulumi", "stack", "output", "--json", "--show-secrets").stdout)[name]


def use_program(lab, name=None):
    """One of tests/lab/programs, or with no name the product's own."""
    shutil.copy(ROOT / "tests/lab/programs" / name if name else ROOT / "__main__.py", lab.project / "__main__.py")


def apply(lab, *manifests):
    listing = {"apiVersion": "v1", "kind": "List", "items": manifests}
    lab.run("kubectl", "apply", "--server-side", "--filename=-", stdin=json.dumps(listing))


def footprint():
    """The machine's namespaces, mounts and lab control groups."""
    spaces = set()
    # No globs: pathlib's fail on a folder that goes while they read it.
    for process in Path("/proc").iterdir():
        for kind in ("net", "mnt", "pid") if process.name.isdigit() else ():
            with suppress(OSError):
                spaces.add(str((process / "ns" / kind).readlink()))
    groups = {group for group, _, _ in os.walk("/sys/fs/cgroup") if Path(group).match("gpuyard-lab.*")}
    return spaces | groups | set(Path("/proc/self/mounts").read_text().splitlines())
