"""Adds files to a folder: all of them or none, and never in the place of another."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from gpuyard.cli.new_project.contents import PROGRAM, Contents, is_ours
from gpuyard.site import Finding

_ELSEWHERE = "Move it away, or give another folder"
# Pulumi would take either for the project's file.
_RIVALS = ("Pulumi.yml", "Pulumi.json")


def faults_of(folder: Path, contents: Contents) -> list[Finding]:
    faults = [fault for name in contents for fault in _obstacles(folder / name)]
    faults += (_foreign(folder / name) for name in _RIVALS if os.path.lexists(folder / name))
    if not is_ours(folder):
        there = [name for name in PROGRAM if os.access(folder / name, os.R_OK) and (folder / name).is_file()]
        faults += (_foreign(folder / name) for name in there if (folder / name).read_bytes() != contents[name].encode())
    return list(dict.fromkeys(faults))


def _foreign(file: Path) -> Finding:
    remedy = f"{_ELSEWHERE}; a program of your own can import gpuyard's components instead"
    return Finding((str(file),), "it belongs to a program that does not use gpuyard", remedy)


def _obstacles(file: Path) -> Iterator[Finding]:
    nearest = next(path for path in (file, *file.parents) if os.path.lexists(path))
    kind, is_right, access = (
        ("file", os.path.isfile, os.R_OK) if nearest == file else ("folder", os.path.isdir, os.W_OK)
    )
    if not is_right(nearest):
        yield Finding((str(nearest),), f"the project needs a {kind} here, and this is none", _ELSEWHERE)
    elif not os.access(nearest, access):
        reason = f"you may not {'read' if nearest == file else 'write to'} it"
        yield Finding((str(nearest),), reason, "Change its permissions, or give another folder")


def add_all(folder: Path, entries: Mapping[str, str | Path]) -> None:
    """Each is a file's text, or the target of a link."""
    with ExitStack() as undo:
        for name, entry in entries.items():
            path = folder / name
            for parent in reversed(path.parents):
                if not parent.is_dir():
                    parent.mkdir()
                    undo.callback(parent.rmdir)
            if isinstance(entry, Path):
                path.symlink_to(entry)
                undo.callback(path.unlink)
            else:
                with path.open("x", encoding="utf-8") as file:
                    undo.callback(path.unlink)
                    file.write(entry)
        undo.pop_all()
