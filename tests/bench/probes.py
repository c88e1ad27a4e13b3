"""The host probes of `doctor` and `plan --live`, on a cluster of the lab's hosts."""

import json
import os
import sys
from pathlib import Path

from bench.measuring import Run, medians
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.tools import install_tools
from support.large_sites import production_of
from support.sites import REMOVE, ROOT, edited
from support.stacks import must, up

_HOSTS = 23


def measure(folder, report):
    if os.geteuid():
        report.skip("probes", "the lab's hosts need root")
        return
    site = edited(production_of(_HOSTS), {"inferenceServices": REMOVE, "monitoring": REMOVE})
    print(f"Building a cluster of {_HOSTS} hosts.", flush=True)
    with twin_of(site, folder / "lab", ROOT, install_tools()) as lab:
        lab.configure("probes", overlaid(site))
        must(up(lab))
        program = Path(__file__).with_name("programs") / "probe_hosts.py"
        times = json.loads(lab.run("env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, program, "probes").stdout)
        commands = ("doctor", "plan --live")
        runs = {each: Run(lab.entered(["gpuyard", *each.split(), "probes"]), lab.environment) for each in commands}
        for command, seconds in medians({each: run.seconds for each, run in runs.items()}, 3).items():
            print(f"The whole of `gpuyard {command}` takes {seconds:.1f} s.")
            report.ratio(
                f"probes of {command}, {_HOSTS} hosts, against `ssh true`", times[command], times["ssh true"], 3
            )
