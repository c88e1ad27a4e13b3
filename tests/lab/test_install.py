"""gpuyard as someone without this repository has it: installed, and in a project from `gpuyard init`."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from gpuyard.lab.twin import LAB_FOLDER
from support.sites import ROOT
from support.wheels import packaged_files

# Nothing of the tests' own environment may stand in for what was not installed.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "VIRTUAL_ENV")}


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(venv, *what, newest_pip=False):
    run(sys.executable, "-m", "venv", venv, *["--upgrade-deps"] * newest_pip, cwd=venv.parent)
    run(venv / "bin/python", "-m", "pip", "install", *what, cwd=venv.parent)
    [packages] = venv.glob("lib/python*/site-packages")
    assert [name for name, content in packaged_files().items() if (packages / name).read_bytes() != content] == []


def commit(folder):
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--no-gpg-sign", "-m", "a", cwd=folder)


@pytest.fixture
def repository(tmp_path):
    """The working tree, in a commit of its own."""
    folder = tmp_path / "source"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    commit(folder)
    return folder


def work_in(project, stack, joins):
    def in_the_lab(*command):
        return run(".venv/bin/gpuyard-lab", "run", "env", f"--chdir={project}", *command, cwd=project)

    assert "0 errors, 0 warnings" in run(".venv/bin/gpuyard", "check", stack, cwd=project)
    try:
        report = json.loads(run(".venv/bin/gpuyard", "rehearse", stack, "--keep", "--json", cwd=project))
        assert {each["status"] for each in report["workloads"]} == {"placed"}
        # From here on it is the project itself, and not the rehearsal's copy, with a stack that is still empty.
        in_the_lab("pulumi", "stack", "init", stack)
        if stack == "existing":  # where the cluster is there already, a preview fetches the chart
            charts = project / LAB_FOLDER / "mirror/charts"
            in_the_lab("pulumi", "config", "set", "--path", "gpuyard:site.mirrors.charts.path", charts)
        previewed = in_the_lab("pulumi", "preview", "--policy-pack", "policies")
        assert "gpuyard@" in previewed
        assert "gpuyard:index:GpuOperator" in previewed
        assert joins in in_the_lab(".venv/bin/gpuyard", "plan", stack)
    finally:
        run(".venv/bin/gpuyard-lab", "down", cwd=project)
    assert "# yaml-language-server: $schema=" in (project / f"stacks/Pulumi.{stack}.yaml").read_text()


def test_a_wheel_with_the_pinned_libraries_gives_a_project_that_builds_on_hosts(host_tools, repository, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository, cwd=tmp_path)
    shutil.rmtree(repository)
    [wheel] = tmp_path.glob("*.whl")
    install(tmp_path / "tool", f"{wheel}[lab]", "--constraint", ROOT / "constraints.txt")

    run("tool/bin/gpuyard", "init", project := tmp_path / "GPU sites (é)", cwd=tmp_path)
    assert f"gpuyard[lab] @ {wheel.as_uri()}#sha256=" in (project / "requirements.txt").read_text()
    work_in(project, "dev", "dev: 3 to join")


def test_a_git_url_with_the_newest_libraries_gives_a_project_that_a_colleague_can_run(tools, repository, tmp_path):
    install(tmp_path / "tool", f"gpuyard[lab] @ git+{repository.as_uri()}", newest_pip=True)
    run("tool/bin/gpuyard", "init", project := tmp_path / "infra", cwd=tmp_path)

    # The colleague has only what git holds and the pip that came with Python, and the branch has moved on since.
    (project / ".venv").unlink()
    shutil.rmtree(tmp_path / "tool")
    shutil.rmtree(repository / "components")
    commit(repository)
    install(project / ".venv", "--requirement", "requirements.txt")
    work_in(project, "existing", "existing: ")
