"""The files of a new project."""

import os
import re
from pathlib import Path

from gpuyard.cli.new_project.requirements import REQUIREMENTS, Installation
from gpuyard.cli.reference import schema

# The text of each file, by its path in the project.
Contents = dict[str, str]

TEMPLATE = Path(__file__).with_name("template")
PROGRAM = ("Pulumi.yaml", "__main__.py", "policies/PulumiPolicy.yaml", "policies/__main__.py")
_LONGEST_NAME = 100


def contents_of(folder: Path, installation: Installation) -> Contents:
    """A project that exists already has stacks of its own, and gets none to start from."""
    starters = () if is_ours(folder) else (f"stacks/{file.name}" for file in (TEMPLATE / "stacks").iterdir())
    contents = {name: (TEMPLATE / name).read_text("utf-8") for name in (*PROGRAM, *starters)}
    contents["Pulumi.yaml"] = contents["Pulumi.yaml"].replace("name: gpuyard", f"name: {project_name(folder)}", 1)
    return contents | {
        ".gitignore": (TEMPLATE / "gitignore").read_text("utf-8"),
        REQUIREMENTS: installation.requirements,
        "site.schema.json": schema.text(),
    }


def is_ours(folder: Path) -> bool:
    program = folder / "__main__.py"
    readable = all(os.path.isfile(file) and os.access(file, os.R_OK) for file in (program, folder / "Pulumi.yaml"))  # noqa: PTH113 (it never raises)
    return readable and re.search(rb"^(from|import) gpuyard\b", program.read_bytes(), re.MULTILINE) is not None


def project_name(folder: Path) -> str:
    """Projects of one name share their stacks in a backend. The prefix avoids the names that Pulumi reserves."""
    words = re.findall(r"[a-z0-9]+", os.path.abspath(folder).rpartition(os.sep)[2].lower())  # noqa: PTH100 (links stay)
    return "-".join(words if words[:1] == ["gpuyard"] else ["gpuyard", *words])[:_LONGEST_NAME]
