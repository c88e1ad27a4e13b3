"""The namespaces that hold a lab. They have no route out, and nothing in them outlives their first process."""

import os
import re
import select
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gpuyard.lab.project import HOME
from gpuyard.lab.tools import SCRIPTS
from gpuyard.waiting import Failure

_RECORD = "sandbox"


class Sandbox:
    def __init__(self, pid: int, process: subprocess.Popen[str] | None = None) -> None:
        self.pid, self._process = pid, process

    @classmethod
    def start(cls, folder: Path, with_hosts: bool) -> "Sandbox":
        as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
        command = ["unshare", *as_root, "--mount", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        # In a session of its own, Ctrl-C does not reach it; it ends, and tidies up, when our end of stdin closes.
        process = subprocess.Popen(
            [*command, "bash", str(SCRIPTS / "sandbox.sh"), "yes" if with_hosts else "no", folder / "passwd"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "HOME": str(folder / HOME)},
        )
        assert process.stdout
        if (said := process.stdout.readline()) != "ready\n":
            remedy = "It needs iproute2, and root or unprivileged user namespaces."
            raise Failure(f"cannot make the lab's namespaces: {said}{process.communicate()[0]}{remedy}")
        process.stdout.close()
        (folder / _RECORD).write_text(f"{process.pid} {_start_time(process.pid)}")
        return cls(process.pid, process)

    @classmethod
    def find(cls, folder: Path) -> "Sandbox | None":
        """A running sandbox. The start time shows that the number has not gone to another process since."""
        found = read_record(folder)
        return cls(found[0]) if found and _start_time(found[0]) == found[1] else None

    def enter(self, command: Sequence[str | Path], folder: Path) -> list[str]:
        as_root = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        spaces = ["--mount", "--net", f"--pid=/proc/{self.pid}/ns/pid_for_children"]
        return ["nsenter", f"--target={self.pid}", *as_root, *spaces, "env", f"--chdir={folder}", *map(str, command)]

    def keep(self) -> None:
        assert self._process and self._process.stdin
        with self._process.stdin as orders:
            orders.write("keep\n")

    def stop(self) -> None:
        if self._process and self._process.stdin and not self._process.stdin.closed:
            self._process.stdin.close()
            self._process.wait(60)
            return
        ended = os.pidfd_open(self.pid)
        subprocess.run(self.enter(["bash", "-c", "kill -TERM 1"], Path("/")), capture_output=True)
        select.select([ended], [], [], 60)
        os.close(ended)


def read_record(folder: Path) -> tuple[int, str] | None:
    """The process of a folder's sandbox, and when that started. None for anyone else's folder."""
    record = folder / _RECORD
    match = re.fullmatch(rb"(\d+) (\d+)", record.read_bytes()) if record.is_file() else None
    return (int(match[1]), match[2].decode()) if match else None


def _start_time(pid: int) -> str | None:
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if state == "Z" else fields[18]
