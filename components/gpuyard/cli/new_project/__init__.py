"""gpuyard init: a Pulumi project that uses the installed gpuyard. It only ever adds files."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from gpuyard.cli.new_project.contents import PROGRAM, TEMPLATE, Contents, contents_of
from gpuyard.cli.new_project.requirements import REQUIREMENTS, Installation
from gpuyard.cli.new_project.writing import add_all, faults_of
from gpuyard.site import SiteError
from gpuyard.site.findings import one_line

__all__ = ["PROGRAM", "TEMPLATE", "run"]

_VENV = ".venv"
_FIRST_STEPS = (
    ".venv/bin/gpuyard check dev      # offline; the site is in stacks/Pulumi.dev.yaml",
    ".venv/bin/gpuyard rehearse dev   # in a lab on this machine, as root; the stack `existing` needs no root",
    "pulumi login --local             # or any other backend",
    "pulumi stack init dev",
    ".venv/bin/gpuyard up dev         # once the stack names your own hosts",
)


def run(folder: Path) -> int:
    installation = Installation.find()
    contents = contents_of(folder, installation)
    if faults := faults_of(folder, contents):
        raise SiteError(faults)
    missing = {name: text for name, text in contents.items() if not os.path.lexists(folder / name)}
    # An environment of the project's own would need the network, and could hold another version than this command.
    can_link = sys.prefix != sys.base_prefix and not os.path.lexists(folder / _VENV)
    add_all(folder, missing | ({_VENV: Path(sys.prefix)} if can_link else {}))

    for name in sorted(contents):
        print(f"added  {name}" if name in missing else f"kept   {name}{_difference(folder, name, contents)}")
    if can_link:
        print(f"added  {_VENV}, a link to {one_line(sys.prefix)}")
    if REQUIREMENTS in missing and (caveats := installation.caveats):
        print("", *caveats, sep="\n")
    if steps := list(_next_steps(folder, with_starters="stacks/Pulumi.dev.yaml" in missing)):
        print("\nNext:", *steps, sep="\n  ")
    return 0


def _difference(folder: Path, name: str, contents: Contents) -> str:
    theirs = (folder / name).read_text("utf-8", "replace").splitlines()
    lacking = [line for line in contents[name].splitlines() if line not in theirs]
    if name == ".gitignore":
        return f"; add to it: {' '.join(lacking)}" if lacking else ""
    if name in PROGRAM or name.startswith("stacks/") or not lacking:
        return ""
    return ", which differs from this gpuyard's. To get that one, move yours away and run this again"


def _next_steps(folder: Path, with_starters: bool) -> Iterator[str]:
    steps = []
    if not (folder / _VENV / "bin/gpuyard").exists():
        steps += [] if (folder / _VENV / "bin/pip").exists() else [f"python3 -m venv {_VENV}"]
        steps.append(f"{_VENV}/bin/pip install -r {REQUIREMENTS}")
    steps += _FIRST_STEPS if with_starters else ()
    if steps and not folder.samefile("."):
        yield f"cd {shlex.quote(f'./{folder}' if str(folder).startswith('-') else str(folder))}"
    yield from steps
