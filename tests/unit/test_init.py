"""gpuyard init. tests/lab/test_install.py runs such a project, from a wheel and from git."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator
from packaging.requirements import Requirement

from gpuyard.cli.main import main
from gpuyard.cli.new_project import PROGRAM, TEMPLATE
from gpuyard.cli.new_project.requirements import Installation
from gpuyard.cli.new_project.writing import add_all
from support.sites import ROOT

COMMIT = {"vcs_info": {"vcs": "git", "commit_id": "c0ffee", "requested_revision": "main"}}
DIGEST = {"archive_info": {"hashes": {"sha256": "ab12"}}}


@pytest.fixture
def init(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(folder="infra"):
        return main(["init", "--", folder]), "".join(capsys.readouterr())

    return command


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def everything_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", PROGRAM)
def test_the_template_is_this_repositorys_own_program(name):
    assert (TEMPLATE / name).read_text() == (ROOT / name).read_text()


@pytest.mark.parametrize("stack", ["dev", "existing"])
def test_a_starter_has_no_finding_and_leads_an_editor_to_a_schema_that_accepts_it(init, capsys, monkeypatch, stack):
    assert init()[0] == 0
    monkeypatch.chdir("infra")
    assert main(["check", stack, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["findings"] == []
    text = Path(f"stacks/Pulumi.{stack}.yaml").read_text()
    schema = Path("stacks", re.match(r"# yaml-language-server: \$schema=(.*)", text)[1])
    Draft7Validator(json.loads(schema.read_text())).validate(yaml.safe_load(text))
    assert all(each.startswith("192.0.2.") for each in re.findall(r"address: ([\d.]+)", text))


def test_git_takes_the_project_and_neither_its_environment_nor_a_labs_keys(init):
    init()
    fill(Path("infra"), {".gpuyard/lab/ssh/key": "private"})
    subprocess.run(["git", "init", "--quiet", "infra"], check=True)
    taken = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd="infra", text=True)
    starters = {"stacks/Pulumi.dev.yaml", "stacks/Pulumi.existing.yaml"}
    assert set(taken.split()) == {*PROGRAM, *starters, ".gitignore", "requirements.txt", "site.schema.json"}
    assert Path("infra/.venv").samefile(sys.prefix)


@pytest.mark.parametrize(
    ("folder", "project"),
    [
        ("a/b/GPU sites, 2", "gpuyard-gpu-sites-2"),
        ("-it's $HOME: #1", "gpuyard-it-s-home-1"),
        ("站点", "gpuyard"),
        ("gpuyard-ams", "gpuyard-ams"),
        ("x" * 200, "gpuyard-" + "x" * 92),
    ],
    ids=lambda text: text[:20],
)
def test_any_folder_gives_a_name_that_pulumi_takes_and_a_cd_that_a_shell_takes(init, folder, project):
    _, said = init(folder)
    assert yaml.safe_load(Path(folder, "Pulumi.yaml").read_text())["name"] == project
    _, target = shlex.split(said.partition("Next:\n")[2].splitlines()[0])
    assert Path(target).samefile(folder)
    assert not target.startswith("-")


def test_a_folders_own_files_stay_and_it_says_what_they_lack(init, tmp_path):
    theirs = {".gitignore": "__pycache__/\n", "requirements.txt": "boto3\n", "stacks/Pulumi.dev.yaml": "config: {}\n"}
    fill(tmp_path, theirs | {"README.md": "ours", ".venv/bin/pip": ""})
    before = everything_in(tmp_path)
    code, said = init(".")
    assert (code, before.items() <= everything_in(tmp_path).items()) == (0, True)
    assert "kept   .gitignore; add to it: .venv .gpuyard/\n" in said
    assert "kept   requirements.txt, which differs" in said
    assert said.endswith("Next:\n  .venv/bin/pip install -r requirements.txt\n")


def test_a_second_run_only_brings_back_what_the_project_needs(init):
    init()
    fill(Path("infra"), {"Pulumi.yaml": "name: renamed\n", "__main__.py": "import gpuyard\n"})
    Path("infra/stacks/Pulumi.dev.yaml").unlink()
    before = everything_in(Path("infra"))
    Path("infra/site.schema.json").unlink()
    assert init()[0] == 0
    assert everything_in(Path("infra")) == before


def test_every_obstacle_is_told_at_once_and_nothing_is_written(init, tmp_path):
    fill(tmp_path / "infra", {"Pulumi.yml": "", "__main__.py": "import pulumi", "stacks": "", "requirements.txt/a": ""})
    Path("infra/site.schema.json").symlink_to("../elsewhere")
    before = everything_in(tmp_path)
    code, said = init()
    assert (code, everything_in(tmp_path)) == (1, before)
    told = sorted(re.findall(r"infra/(\S+):", said))
    assert told == ["Pulumi.yml", "__main__.py", "requirements.txt", "site.schema.json", "stacks"]


@pytest.mark.parametrize("folder", ["file", "file/below", "new/" + "x" * 300], ids=lambda text: text[:12])
def test_what_cannot_be_a_folder_gets_one_line(init, tmp_path, folder):
    Path("file").touch()
    code, said = init(folder)
    assert (code, len(said.splitlines()), list(tmp_path.iterdir())) == (1, 1, [tmp_path / "file"])


def test_a_file_that_appears_meanwhile_survives_and_the_rest_is_taken_back(tmp_path):
    fill(tmp_path, {"last": "theirs"})
    with pytest.raises(FileExistsError):
        add_all(tmp_path, {"a/b/first": "ours", "link": tmp_path, "last": "ours"})
    assert everything_in(tmp_path) == {tmp_path / "last": b"theirs"}


def test_outside_a_virtual_environment_the_steps_make_one(init, monkeypatch):
    monkeypatch.setattr(sys, "base_prefix", sys.prefix)
    assert "cd infra\n  python3 -m venv .venv\n  .venv/bin/pip install -r requirements.txt\n" in init()[1]
    assert not Path("infra/.venv").exists()


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        ({"url": "https://example.com/a.git"} | COMMIT, "git+https://example.com/a.git@c0ffee"),
        ({"url": "https://hunter2@example.com/a.git"} | COMMIT, "git+https://example.com/a.git@c0ffee"),
        ({"url": "ssh://git:hunter2@[2001:db8::1]:22/a"} | COMMIT, "git+ssh://git@[2001:db8::1]:22/a@c0ffee"),
        ({"url": "file:///a%20b", "subdirectory": "c"} | COMMIT, "git+file://localhost/a%20b@c0ffee#subdirectory=c"),
        ({"url": "https://u:hun@ter2@example.com/a.whl?k=hunter2"} | DIGEST, "https://example.com/a.whl#sha256=ab12"),
        ({"url": "file:///a", "dir_info": {"editable": True}}, "file:///a"),
    ],
)
def test_the_requirement_is_pinned_to_the_origin_without_its_login(origin, url):
    installation = Installation(origin, {"py-rattler": "1", "pulumi-vcd": "3.14.1", "pulumi": "3.272.0", "six": "1"})
    ours, *sdks = (Requirement(line) for line in installation.requirements.splitlines() if line[0] != "#")
    assert (ours.name, ours.extras, ours.url) == ("gpuyard", {"lab", "vcd"}, url)
    assert list(map(str, sdks)) == ["pulumi==3.272.0", "pulumi-vcd==3.14.1"]
    assert "ter2" not in installation.requirements + str(installation.caveats)
    assert ("left out" in str(installation.caveats)) == ("ter2" in origin["url"])


def test_with_no_origin_it_names_a_file_and_so_never_asks_an_index():
    installation = Installation({}, {})
    [line] = (line for line in installation.requirements.splitlines() if line[:1] not in ("#", ""))
    assert re.fullmatch(r"\./wheels/gpuyard-[\d.]+-py3-none-any\.whl", line)
    assert line[2:] in installation.caveats[0]


def test_every_extra_for_users_and_every_sdk_reaches_the_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = {name: its for name, its in project["optional-dependencies"].items() if name != "dev"}
    names = {Requirement(each).name for its in (project["dependencies"], *extras.values()) for each in its}
    text = Installation({"url": "file:///a"}, dict.fromkeys(names, "1")).requirements
    assert f"gpuyard[{','.join(sorted(extras))}] @" in text
    assert set(re.findall(r"^(.*)==", text, re.MULTILINE)) == {name for name in names if name.startswith("pulumi")}
