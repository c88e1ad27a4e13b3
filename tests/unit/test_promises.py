"""The two promises of CONTRIBUTING.md. tests/lab/test_preview.py pins the resources' inputs too, on the real engine."""

import pkgutil
import runpy
from importlib import import_module

import pytest

import gpuyard
import gpuyard.site
import gpuyard.tasks
from gpuyard.change.jobs import JOB_VARIABLE
from gpuyard.change.ledger import Ledger
from gpuyard.cli import main as cli
from gpuyard.lab import main as lab
from gpuyard.site.source import read_site
from gpuyard.tasks.protocol import TASK, Outcome, Task
from gpuyard_policies.rules import RULES
from support import surface
from support.mocked_stack import MockedStack
from support.pins import PINNED, PROGRAMS, REQUIRED, STATE, breaches, hold
from support.platforms import Vcenter, site_on, stack_on
from support.sites import REMOVE, ROOT, edited

SECRETS = dict.fromkeys(["join", "model", "registry"], "a secret")
# Each is applied after the one before, and makes resources that no first run has.
LATER = {
    "hosts": [
        (None, {"rke2.version": "v1.35.8+rke2r1", "hosts.gpu-01.state": "absent", "nodePools.burst.state": "absent"}),
        ("tokens", {}),
    ],
    "machines": [
        (None, {"nodePools.default.machines.image": "later.qcow2", "inferenceServices.chat.autoscaling": REMOVE}),
    ],
    "annex": [
        (
            None,
            {
                "monitoring.adapter.mode": "existing",
                "inferenceServices.embeddings.autoscaling": {"min": 1, "max": 2, "targets": {"gpuUtilization": 80}},
            },
        ),
    ],
}


def test_the_public_api():
    facts = surface.exported(gpuyard) | surface.exported(gpuyard.site)
    facts |= surface.commands(cli._parser()) | surface.commands(lab._parser(ROOT))
    facts |= {f"rule {rule.name}": "" for rule in RULES}
    facts |= {f"reason code {code}": "" for code in surface.reason_codes()}
    hold(PINNED / "api.json", facts, PROGRAMS)


def test_every_model_of_a_site_is_exported_and_so_pinned():
    assert {model.__name__ for model in surface.models_in(gpuyard.site.Site)} - {*gpuyard.site.__all__} == set()


def runs(monkeypatch):
    for file in sorted(PINNED.glob("*.yaml")):
        mocked, site = MockedStack(Vcenter(), SECRETS), read_site(file).document
        for job, edits in [(None, {}), *LATER.get(file.stem, ())]:
            monkeypatch.setenv(JOB_VARIABLE, job or "")
            yield file.stem, mocked.up(site := edited(site, edits))
    monkeypatch.delenv(JOB_VARIABLE)
    for platform in ("openstack", "vcd", "vsphere"):
        yield platform, stack_on(platform).up(site_on(platform))
    for program in sorted(ROOT.glob("tests/lab/programs/*_alone.py")):
        yield program.stem, MockedStack(Vcenter(), {}).run(lambda path=str(program): runpy.run_path(path))


def kinds_of_task(kind=Task):
    return [each for child in kind.__subclasses__() for each in (child, *kinds_of_task(child))]


@pytest.mark.filterwarnings("ignore:openstack.index/")
def test_the_outputs_the_resources_names_and_what_the_state_stores(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for module in pkgutil.iter_modules(gpuyard.tasks.__path__):
        import_module(f"gpuyard.tasks.{module.name}")
    tasks = [each for each in kinds_of_task() if each.__module__.startswith("gpuyard.") and hasattr(each, "kind")]
    facts = surface.stored(*tasks, Ledger, Outcome)
    for name, mocked in runs(monkeypatch):
        facts |= {f"outputs of {name}: {output}": "" for output in mocked.outputs}
        for urn, resource in mocked.state.items():
            facts[f"resources of {name}: {urn.split('::', 2)[2]}"] = resource.inputs.get("environment", {}).get(
                TASK, ""
            )

    assert {each.kind for each in tasks} - {*facts.values()} == set(), "no pinned site has it: add one, or an edit"
    hold(PINNED / "state.json", facts, STATE)


@pytest.mark.parametrize(
    ("found", "broken"),
    [
        ({"f: a": REQUIRED}, ["f: b is gone"]),
        ({"f: a": REQUIRED, "f: b": "2"}, ["f: b was 1, and is 2"]),
        ({"f: a": REQUIRED, "f: b": REQUIRED}, ["f: b was 1, and is required"]),
        ({"f: a": REQUIRED, "f: b": "1", "f: c": REQUIRED}, ["f: c is new, and has no default"]),
        ({"f: a": "0", "f: b": "1", "f: c": "2", "g: a": REQUIRED}, []),
    ],
)
def test_what_counts_as_a_breach(found, broken):
    assert list(breaches({"f: a": REQUIRED, "f: b": "1"}, found)) == broken


def test_pinning_records_an_addition_and_never_a_removal(monkeypatch, tmp_path):
    monkeypatch.delenv("GPUYARD_PIN", raising=False)
    with pytest.raises(pytest.fail.Exception, match="GPUYARD_PIN=1"):
        hold(tmp_path / "pins", {"a": ""}, PROGRAMS)
    monkeypatch.setenv("GPUYARD_PIN", "1")
    hold(tmp_path / "pins", {"a": ""}, PROGRAMS)
    with pytest.raises(pytest.fail.Exception, match=r"breaks the promise that a program.*\na is gone"):
        hold(tmp_path / "pins", {"b": ""}, PROGRAMS)
