"""The workflows' scripts that read git: which stacks a change affects, and the offline check."""

import json
from pathlib import Path

import pytest

from gpuyard.cli.affected import changed_since, is_affected
from support.certificates import certificate
from support.runner import Runner, stack_file
from support.sites import edited, stack

EDGE = stack("edge")
POOL = next(iter(EDGE["nodePools"]))
ODD_SCRIPT = "hooks/né `touch x` '.sh"


@pytest.fixture
def runner(tmp_path):
    runner = Runner(tmp_path)
    own = {f"nodePools.{POOL}.prepare.scripts": [ODD_SCRIPT, "linked/tune.sh"], "gpuOperator.chart.path": "chart"}
    own |= {"monitoring.chart.path": "prometheus.tgz", "monitoring.adapter.chart.path": "adapter.tgz"}
    runner.commit(
        {
            "Pulumi.yaml": "name: gpuyard\nstackConfigDir: stacks\n",
            "stacks/Pulumi.inline.yaml": stack_file(edited(EDGE, own)),
            "stacks/Pulumi.filed.yaml": stack_file("sites/filed.yaml"),
            "sites/filed.yaml": {"extends": "../defaults/region.yaml"},
            "defaults/region.yaml": {"extends": "company.yaml", "caFiles": ["ca.pem"]},
            "defaults/ca.pem": certificate("one")[0],
            "defaults/company.yaml": EDGE,
            ODD_SCRIPT: "true",
            "linked": Path("one"),
            "one/tune.sh": "true",
            "two/tune.sh": "false",
        }
    )
    return runner


def selected(runner, **variables):
    result = runner.step("select.sh", **{"GPUYARD_STACKS": "inline, filed\n"} | variables)
    assert result.returncode == 0, result.stderr
    return json.loads((runner.folder / "output").read_text().splitlines()[-1].removeprefix("stacks="))


@pytest.mark.parametrize(
    ("change", "stacks"),
    [
        ({"README.md": "words", "defaults/other.yaml": "{}", "components.md": "words"}, []),
        ({"stacks/Pulumi.inline.yaml": stack_file(EDGE)}, ["inline"]),
        ({"stacks/Pulumi.inline.yaml": None}, ["inline"]),
        ({"sites/filed.yaml": EDGE}, ["filed"]),
        ({"defaults/company.yaml": EDGE | {"name": "other"}}, ["filed"]),
        ({"defaults/company.yaml": None, "defaults/renamed.yaml": EDGE}, ["filed"]),
        ({"defaults/company.yaml": EDGE | {"name": "Not A Name"}}, ["filed"]),
        ({ODD_SCRIPT: "false"}, ["inline"]),
        ({ODD_SCRIPT: None, "hooks/renamed.sh": "true"}, ["inline"]),
        ({"one/tune.sh": "false"}, ["inline"]),
        ({"linked": Path("two")}, ["inline"]),
        ({"chart/templates/new.yaml": "{}"}, ["inline"]),
        ({"prometheus.tgz": "new"}, ["inline"]),
        ({"adapter.tgz": "new"}, ["inline"]),
        ({"defaults/ca.pem": certificate("another")[0]}, ["filed"]),
        ({"defaults/ca.pem": None}, ["filed"]),
        ({"policies/rule.py": "pass"}, ["inline", "filed"]),
        ({"constraints.txt": "pulumi==3"}, ["inline", "filed"]),
    ],
)
def test_a_stack_is_affected_by_what_it_reads(runner, change, stacks):
    runner.commit(change)
    project = runner.repository
    changed = changed_since("HEAD^1", project)
    files = {name: project / "stacks" / f"Pulumi.{name}.yaml" for name in ("inline", "filed")}
    assert [name for name, file in files.items() if is_affected(file, changed, project)] == stacks


def test_only_deployed_stacks_are_selected(runner):
    runner.commit({"sites/filed.yaml": EDGE, "stacks/Pulumi.example.yaml": stack_file(EDGE)})
    assert selected(runner, BASE="HEAD^1") == ["filed"]
    assert selected(runner, BASE="", ONLY="inline") == ["inline"]
    assert selected(runner, GPUYARD_STACKS="") == []


def test_a_base_that_git_does_not_know_selects_every_stack(runner):
    assert selected(runner, BASE="0" * 40) == ["inline", "filed"]


@pytest.mark.parametrize(
    "variables", [{"GPUYARD_STACKS": "$(touch${IFS}x)"}, {"GPUYARD_STACKS": "--help"}, {"ONLY": "filed\n::error::x"}]
)
def test_a_name_that_is_not_a_deployed_stack_is_refused(runner, variables):
    result = runner.step("select.sh", **{"GPUYARD_STACKS": "filed"} | variables)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)
    assert "GPUYARD_STACKS" in result.stderr
    assert not (runner.folder / "output").exists()


def test_an_update_is_refused_once_a_later_commit_changes_its_stack(runner):
    runner.commit({"sites/filed.yaml": EDGE})
    runner.git("clone", "--depth=1", runner.repository.as_uri(), ".gpuyard/newest")
    runner.git("checkout", "HEAD^")
    assert runner.step("require_newest.sh", STACK="inline", NEWEST=".gpuyard/newest").returncode == 0
    result = runner.step("require_newest.sh", STACK="filed", NEWEST=".gpuyard/newest")
    assert (result.returncode, "A later commit changes filed" in result.stderr) == (1, True)


def test_the_check_judges_a_change_against_the_files_that_the_base_extends(runner):
    runner.commit({"defaults/company.yaml": edited(EDGE, {"rke2.cni": "cilium"})})
    result = runner.step("check.sh", BASE="HEAD^1")
    assert result.returncode == 1
    assert "Put it back, or build a new cluster" in result.stdout
    assert "Pulumi.inline.yaml" not in result.stdout


def test_the_check_takes_a_new_stack_of_any_name_and_one_that_is_mended(runner):
    runner.commit({"sites/filed.yaml": EDGE | {"nmae": "x"}})
    runner.commit({"sites/filed.yaml": EDGE, "stacks/Pulumi.$(touch x)\n::error::.yaml": stack_file(EDGE)})
    result = runner.step("check.sh", BASE="HEAD^1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("0 errors") == 2
    first, *_, last = result.stdout.splitlines()
    assert first == f"::stop-commands::{last.strip(':')}"
    assert not (runner.repository / "x").exists()
