"""What a task says while it works. The engine shows each line beside the task's Command."""

import sys
from collections.abc import Mapping
from threading import Lock

from gpuyard.tasks.protocol import VARIABLE_BYTES
from gpuyard.waiting import redacted

_LONGEST_LINE = 500


class Progress:
    """All of it comes back in one variable when the Command next runs. Were that too long, it could never start."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets, self._room, self._lock = secrets, VARIABLE_BYTES, Lock()

    def __call__(self, line: str) -> None:
        line = redacted(line, self._secrets)
        line = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..."
        with self._lock:
            if self._room > 0:
                self._room -= len(line.encode(errors="backslashreplace")) + 1
                print(line if self._room > 0 else "going on, without further reports", file=sys.stderr, flush=True)
