"""Times, memory, and the verdict on a ratio."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gpuyard.cli.table import table


@dataclass(frozen=True)
class Run:
    command: list
    environment: dict | None = None

    def seconds(self):
        """By the wall clock."""
        began = time.perf_counter()
        self._finish(subprocess.Popen.wait)
        return time.perf_counter() - began

    def megabytes(self):
        """The most that it and all its descendants held at once. Looking takes time, so this run is not timed."""
        samples = []

        def watch(process):
            while process.poll() is None:
                samples.append(_resident(process.pid))
                time.sleep(0.005)

        self._finish(watch)
        return max(samples) / 1e6

    def _finish(self, wait):
        with tempfile.TemporaryFile("w+") as said:
            streams = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
            with subprocess.Popen(self.command, env=self.environment, **streams) as process:
                wait(process)
            if process.returncode:
                said.seek(0)
                sys.exit(f"{' '.join(map(str, self.command))} failed:\n{said.read()[-4000:]}")


def medians(timers, rounds):
    """They take turns, so that a change in the machine's load meets them all."""
    times = {key: [] for key in timers}
    for _ in range(rounds):
        for key, timer in timers.items():
            times[key].append(timer())
    return {key: statistics.median(its) for key, its in times.items()}


def _resident(pid):
    size = 0
    with suppress(OSError):  # it has ended
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            size += int(line.split()[1]) * 1024 if line.startswith("VmRSS:") else 0
        for thread in Path(f"/proc/{pid}/task").iterdir():
            size += sum(map(_resident, (thread / "children").read_text().split()))
    return size


@dataclass
class Report:
    rows: list = field(default_factory=list)

    def ratio(self, what, measured, against, limit, unit="s"):
        ratio = measured / against
        figures = (f"{measured:.3g} {unit}", f"{against:.3g} {unit}", f"{ratio:.2f}", str(limit))
        self.rows.append((what, *figures, "ok" if ratio <= limit else "MISSED"))

    def skip(self, what, reason):
        self.rows.append((what, "-", "-", "-", "-", f"skipped: {reason}"))

    @property
    def missed(self):
        return any(row[-1] == "MISSED" for row in self.rows)

    def summary(self):
        return table([("WHAT", "MEASURED", "AGAINST", "RATIO", "LIMIT", "RESULT"), *self.rows])
