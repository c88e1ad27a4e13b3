"""The user's cache of lab tools."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gpuyard.waiting import Failure


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuyard"
    return Path(os.environ.get("GPUYARD_CACHE") or default).absolute()


def cached(name: str, recipe: str, notice: str, build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills, once for each `recipe`. An interrupted build starts again."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    done = folder.with_suffix(".done")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another run that is building {name}.", flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (done.exists() and folder.exists()):
            print(notice, flush=True)
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            done.touch()
    return folder


def run_quietly(command: Sequence[str | Path], cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Its output, which is shown only if it fails."""
    result = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if result.returncode:
        tail = "\n".join((result.stdout + result.stderr).splitlines()[-20:])
        raise Failure(f"{' '.join(map(str, command))} failed:\n{tail}")
    return result.stdout
