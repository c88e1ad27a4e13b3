"""Lets a Command, whose text must be the same everywhere, find this program's Python."""

import os
import sys
from pathlib import Path

_FOLDER = Path(".gpuyard")
RUN_TASK = f"exec sh {_FOLDER}/python -m gpuyard.tasks"


def write_launcher() -> None:
    _FOLDER.mkdir(exist_ok=True)
    launcher = Path(__file__).with_name("launcher.sh").read_text()
    for name, content in {".gitignore": "*\n", "python": launcher, "python.path": sys.executable}.items():
        # Another stack's run in this folder may be reading them.
        partial = _FOLDER / f"{name}.{os.getpid()}"
        partial.write_text(content)
        partial.replace(_FOLDER / name)
