"""gpuyard rehearse: a site, or a change to it, through real `pulumi up` in a lab."""

import json
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from subprocess import TimeoutExpired

from gpuyard.cli.new_project import TEMPLATE
from gpuyard.lab.build import sound, twin_of
from gpuyard.lab.rehearsal.placement import placements
from gpuyard.lab.rehearsal.probes import probes, see_launched_nodes_go
from gpuyard.lab.rehearsal.report import NodeRow, Report
from gpuyard.lab.rehearsal.script import Script, write_script
from gpuyard.lab.rehearsal.stage import Stage
from gpuyard.lab.rehearsal.submit import submit
from gpuyard.lab.tools import Tools, install_tools
from gpuyard.lab.twin import LAB_FOLDER, Lab
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site import SiteError
from gpuyard.site.source import project_folder
from gpuyard.waiting import Failure

_KEPT = """
The lab stays up, with its stack files in {stacks}.
  gpuyard-lab{option} run     a shell in it, with pulumi, kubectl and gpuyard
  gpuyard-lab{option} down    end it"""


@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    site: str
    old: str | None
    manifests: Sequence[Path]
    sample: int
    keep: bool
    folder: Path | None
    operator_chart: Path | None
    as_json: bool


def run(asked: Rehearsal) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    report, started = Report(), time.monotonic()
    folder = (asked.folder or project_folder(Path.cwd()) / LAB_FOLDER).resolve()
    with _progress_on_stderr() if asked.as_json else nullcontext():
        try:
            _rehearse(asked, folder, report)
        except (Failure, SiteError, OSError, TimeoutExpired) as error:
            report.error = str(error)
        if asked.keep and Lab.find(folder):
            option = f" --folder {asked.folder}" if asked.folder else ""
            print(_KEPT.format(stacks=os.path.relpath(folder / "project/stacks"), option=option))
        _heading(f"The result, after {time.monotonic() - started:.0f}s")
    print(json.dumps(report.as_json(), indent=2) if asked.as_json else report.as_text())
    return 0 if report.ok else 1


def _rehearse(asked: Rehearsal, folder: Path, report: Report) -> None:
    _heading("The site")
    names, chart = [*filter(None, [asked.old]), asked.site], asked.operator_chart and asked.operator_chart.resolve()
    script = write_script(names, asked.manifests, asked.sample, chart, report)
    _heading("The tools")
    _require_the_lab()
    tools = install_tools()
    print("All are in the cache.")
    _sort_the_parts(report, script, tools, real_chart=chart is not None)
    _heading("The lab")
    print("Booting it, with no route out and a state of its own.", flush=True)
    first, *others = (act.document for act in (*script.acts, *filter(None, [script.theirs])))
    with twin_of(first, folder, TEMPLATE, tools, asked.keep, others) as lab:
        _play(lab, script, report)


def _require_the_lab() -> None:
    if sys.prefix == sys.base_prefix:
        raise Failure(
            "Pulumi needs gpuyard in a virtual environment. Make one with `python3 -m venv`, and install it there."
        )
    if not find_spec("rattler"):
        raise Failure("the lab needs gpuyard's extra [lab]. Install that, or run `make demo` once in a checkout.")


def _play(lab: Lab, script: Script, report: Report) -> None:
    stage, (first, *later) = Stage(lab), script.acts
    if script.theirs:
        print("Building an RKE2 cluster for its hosts to join.", flush=True)
        stage.build_theirs(script.theirs)
    _heading("The old site: pulumi up" if later else "pulumi up --policy-pack policies")
    stage.build(first, with_rules=not later)
    for act in later:
        _heading("The change: gpuyard plan, and pulumi up --policy-pack policies")
        stage.change(act, report)
    _heading("Pods")
    rendering = sound(script.acts[-1].document)
    manifests = script.manifests or probes(lab, rendering)
    print(f"Submitting {len(manifests)} objects, and waiting for the scheduler.", flush=True)
    report.workloads = placements(lab, submit(lab, manifests))
    nodes = nodes_by_name(lab)
    gone = [] if script.manifests else see_launched_nodes_go(lab, rendering.site)
    report.nodes = [NodeRow.of(node, name in gone) for name, node in nodes.items()]


def _sort_the_parts(report: Report, script: Script, tools: Tools, real_chart: bool) -> None:
    site = script.acts[-1].site
    parts = {"Pulumi with its Kubernetes provider and policies": True, "etcd and Kubernetes' control plane": True}
    parts |= {"Debian hosts with SSH, sudo and systemd": True, "RKE2": False} if site.rke2 else {}
    parts |= {"kubelets, with 32 CPUs and 256Gi a node": False, "GPUs": False, "the GPU Operator": False}
    parts |= {"Karpenter": True, "Karpenter's cloud": False} if site.karpenter.mode == "install" else {}
    parts |= {"storage": False} if script.manifests else {}
    parts |= {"the operator's chart": real_chart, "the pulumi-command plugin": tools.command_plugin is not None}
    report.real, report.simulated = ([part for part in parts if parts[part] == real] for real in (True, False))


@contextmanager
def _progress_on_stderr() -> Iterator[None]:
    """Pulumi's too."""
    stdout = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, sys.stdout.fileno())


def _heading(text: str) -> None:
    print(f"\n== {text}", flush=True)
