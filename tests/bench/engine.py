"""`pulumi preview` and a no-op `up` on the real engine, against a bare program."""

import json
import shutil
from pathlib import Path

import yaml

from bench.measuring import Run, medians
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.tools import install_tools
from support.large_sites import SMALLEST, production_of
from support.sites import ROOT

_PROGRAMS = Path(__file__).with_name("programs")
_SIZES = (SMALLEST, 100, 1000)
_OPERATIONS = {"preview": ("preview",), "no-op up": ("up", "--yes", "--skip-preview")}


def measure(folder, report):
    tools = install_tools()
    print(f"The pulumi-command plugin is {'the real one' if tools.command_plugin else 'the stand-in'}.")
    with twin_of(_cluster_alone(), folder / "lab", ROOT, tools) as lab:
        shutil.copy(_PROGRAMS / "answer.sh", lab.folder / "bin/sh")
        pairs = {size: _deploy_pair(lab, size) for size in _SIZES}
        for operation, arguments in _OPERATIONS.items():
            runs = {
                (size, kind): stack.pulumi(*arguments, "--expect-no-changes")
                for size, pair in pairs.items()
                for kind, stack in pair.items()
            }
            times = medians({key: run.seconds for key, run in runs.items()}, 5)
            start_up = max(0, times[SMALLEST, "site"] - times[SMALLEST, "bare"])
            print(f"{operation}: the start-up cost is {start_up:.2f} s", flush=True)
            for (size, kind), run in runs.items():
                print(f"  {size} hosts, {kind}: {times[size, kind]:.2f} s, {run.megabytes():.0f} MB", flush=True)
            for size in _SIZES[1:]:
                what = f"{operation}, {size:,} hosts, less start-up, against a bare program"
                report.ratio(what, times[size, "site"] - start_up, times[size, "bare"], 1.3)


def _cluster_alone():
    """An API server, with nodes for the charts' pods and the charts themselves."""
    pools = {"gpus": {"nodes": {"selector": {"example.com/gpu": "yes"}}, "gpu": {}}}
    return {
        "name": "host",
        "existingCluster": {"context": "lab"},
        "nodePools": pools,
        "monitoring": {"mode": "install"},
    }


def _deploy_pair(lab, size):
    for each in (SMALLEST, size):
        text = yaml.safe_dump(overlaid(production_of(each)), default_flow_style=None)
        (lab.project / f"{each}.yaml").write_text(text)
    site = _Stack(lab, lab.project, f"site-{size}")
    commands = site.grow("gpuyard:site", f"{SMALLEST}.yaml", f"{size}.yaml")
    project = lab.folder / "bare"
    project.mkdir(exist_ok=True)
    shutil.copy(_PROGRAMS / "bare.py", project / "__main__.py")
    settings = {"name": "bare", "runtime": {"name": "python", "options": {"virtualenv": "../project/.venv"}}}
    (project / "Pulumi.yaml").write_text(yaml.safe_dump(settings))
    bare = _Stack(lab, project, f"bare-{size}")
    assert bare.grow("commands", "1", str(commands)) == commands
    return {"site": site, "bare": bare}


class _Stack:
    def __init__(self, lab, project, name):
        self._lab, self._project, self._name = lab, project, name

    def grow(self, key, small, full):
        """Creates it with one value of a key, and updates it to the other. Returns how many Commands it has."""
        self.pulumi("stack", "init").seconds()
        # Only here: the file backend would write the whole state twice for each Command.
        hasty = {"PULUMI_EXPERIMENTAL": "true", "PULUMI_SKIP_CHECKPOINTS": "true"}
        for value, variables in ((small, {}), (full, hasty)):
            self.pulumi("config", "set", key, value).seconds()
            self.pulumi("up", "--yes", "--skip-preview", **variables).seconds()
        state = next((self._lab.folder / "state/.pulumi/stacks").rglob(f"{self._name}.json"))
        resources = json.loads(state.read_text())["checkpoint"]["latest"]["resources"]
        commands = sum(each["type"] == "command:local:Command" for each in resources)
        size = f"{state.stat().st_size / 1e6:.2f} MB of state"
        print(f"{self._name}: {commands} Commands of {len(resources)} resources, {size}", flush=True)
        return commands

    def pulumi(self, *arguments, **variables):
        command = ["pulumi", *arguments, f"--stack={self._name}", "--non-interactive"]
        return Run(self._lab.sandbox.enter(command, self._project), self._lab.environment | variables)
