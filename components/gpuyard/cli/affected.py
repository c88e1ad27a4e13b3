"""Which stacks a change in git affects. The workflows run this module."""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from gpuyard.site import SiteError
from gpuyard.site.authorities import missing_authorities
from gpuyard.site.findings import errors_in
from gpuyard.site.parse import parse_site
from gpuyard.site.paths import chart_paths, script_paths
from gpuyard.site.source import project_folder, read_site, stack_folder

_PROGRAM = (
    "__main__.py",
    "Pulumi.yaml",
    "components",
    "policies",
    "pyproject.toml",
    "constraints.txt",
    "requirements.txt",
)
# Pulumi's own rule, less a leading hyphen, which would read as an option.
_STACK_NAME = r"(?!-)[-\w.]{1,100}"


def changed_since(base: str, project: Path) -> list[Path] | None:
    """None if git cannot tell, as after a first or a forced push."""
    command = ["git", "diff", "--name-only", "--no-renames", "--relative", "-z", "--end-of-options", base, "HEAD", "--"]
    result = subprocess.run(command, cwd=project, stdout=subprocess.PIPE)
    if result.returncode:
        return None
    return [_real(project / os.fsdecode(name)) for name in result.stdout.split(b"\0") if name]


def is_affected(stack_file: Path, changed: list[Path] | None, project: Path) -> bool:
    if changed is None:
        return True
    inputs = [stack_file, *(project / name for name in _PROGRAM)]
    if stack_file.is_file():
        # What a faulty site reads is not known, and its plan says what is wrong.
        try:
            source = read_site(stack_file)
        except SiteError:
            return bool(changed)
        parsed = parse_site(source.document)
        if parsed.site is None or errors_in([*parsed.findings, *missing_authorities(parsed.site.ca_files)]):
            return bool(changed)
        inputs += [layer.file for layer in source.layers]
        named = [*script_paths(parsed.site).values(), *chart_paths(parsed.site).values(), *parsed.site.ca_files]
        inputs += [project / path for path in named]
    # Either may be a folder: a chart, or a link or a submodule that holds an input.
    return any(a.is_relative_to(b) or b.is_relative_to(a) for a in map(_real, inputs) for b in changed)


def _real(path: Path) -> Path:
    """Unlike Path.resolve, it does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpuyard.cli.affected", description=__doc__)
    parser.add_argument("--since", metavar="COMMIT", help="without it, every stack is affected")
    scope = parser.add_mutually_exclusive_group(required=True)
    scope.add_argument("--among", metavar="STACKS", help="between spaces or commas; prints a JSON list")
    scope.add_argument("--files", action="store_true", help="among all stack files; prints paths that end in NUL")
    parser.add_argument("--only", metavar="STACK", help="one of --among")
    given = parser.parse_args()

    project = project_folder(Path.cwd())
    folder = stack_folder(project)
    changed = changed_since(given.since, project) if given.since else None
    if given.files:
        for file in sorted(folder.glob("Pulumi.*.yaml")):
            if is_affected(file, changed, project):
                sys.stdout.buffer.write(os.fsencode(file.relative_to(project)) + b"\0")
        return

    files = {name: folder / f"Pulumi.{name}.yaml" for name in given.among.replace(",", " ").split()}
    for name, file in files.items():
        if not re.fullmatch(_STACK_NAME, name, re.ASCII):
            sys.exit(f"error: {name!a} in GPUYARD_STACKS is not a stack's name. Use letters, digits, '-', '_' and '.'.")
        if not file.is_file():
            print(f"warning: {name} is in GPUYARD_STACKS, and there is no {file.name}.", file=sys.stderr)
    if given.only and given.only not in files:
        sys.exit(f"error: {given.only!a} is not in GPUYARD_STACKS. Add it, or choose from: {', '.join(files)}.")
    names = [given.only] if given.only else files
    print(json.dumps([name for name in names if is_affected(files[name], changed, project)]))


if __name__ == "__main__":
    main()
