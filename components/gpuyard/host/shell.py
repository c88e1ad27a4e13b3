"""Runs our scripts on a host, as root where it can. Values and secrets travel on stdin, never in a command line."""

import io
import os
import shlex
import shutil
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import IO

from gpuyard.faults import Fault
from gpuyard.host.ssh import SCRIPTS, Connection, NoLogin, connect
from gpuyard.site import HostSsh, SecretRef
from gpuyard.waiting import Failure, Unreachable

_BASH = ["bash", "-s"]
# Whatever a login shell prints comes before this line.
_START = "--gpuyard--"
_SSH_FAILED = 255
_HEARTBEAT_SECONDS = 20


class Shell:
    def __init__(self, connection: Connection, sudo_password: str | None, user: str | None = None) -> None:
        self._connection = connection
        self._remote, self._first_line = _BASH, b""
        self._lock: subprocess.Popen[bytes] | None = None
        self.sudo_error = self._become_root(sudo_password, likely_root=user in (None, "root"))

    def run(self, script: str, *, payload: IO[bytes] | None = None, seconds: float = 120, **values: str) -> str:
        """The script's output. `values` become its upper-case variables, and `payload` its stdin."""
        return self._execute(script, _program(_text(script), values), payload, seconds)

    def run_together(self, scripts: Sequence[str], values: Mapping[str, str], seconds: float) -> str:
        """One after another, in one round trip and with one sudo. The first that fails ends it."""
        text = "\n".join(f"(\n{_text(script)}\n)" for script in scripts)
        return self._execute(" or ".join(scripts), _program(text, values), None, seconds)

    def _execute(self, name: str, program: bytes, payload: IO[bytes] | None, seconds: float) -> str:
        if self._lock and self._lock.poll() is not None:
            raise Failure("the connection that held the host's lock was lost. Run again to resume.")
        result = self._send(self._remote, self._first_line + program, payload, seconds)
        if result.returncode:
            kind = Unreachable if result.returncode == _SSH_FAILED else Failure
            raise kind(_last_lines(result.stderr) or f"{name} ended with status {result.returncode}")
        return result.stdout.decode(errors="replace").partition(f"{_START}\n")[2]

    @contextmanager
    def locked(self, holder: str) -> Iterator[None]:
        """Keeps other runs off the host. The lock ends with this process, or soon after its heartbeat stops."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command, environment = self._connection.command(self._remote), self._connection.environment
        lock: subprocess.Popen[bytes] = subprocess.Popen(command, env=environment, bufsize=0, **pipes)  # type: ignore[call-overload]
        assert lock.stdin and lock.stdout
        released = threading.Event()
        impatience = threading.Timer(120, lock.kill)
        try:
            impatience.start()
            lock.stdin.write(self._first_line + _program(_text("hold_lock.sh"), {"holder": holder}))
            said = b""
            while (line := lock.stdout.readline()) != b"locked\n":
                if not line:
                    raise Failure(_last_lines(said.split(_START.encode())[-1]) or "the host's lock could not be taken")
                said += line
            impatience.cancel()
            self._lock = lock
            threading.Thread(target=_beat, args=(lock.stdin, released), daemon=True).start()
            yield
        finally:
            impatience.cancel()
            released.set()
            self._lock = None
            lock.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                lock.wait(5)
            lock.kill()
            lock.stdout.close()

    def require_root(self) -> None:
        if self.sudo_error is not None:
            raise Failure(f"[no-sudo] cannot become root: {self.sudo_error}. Give the user sudo.")

    def _become_root(self, password: str | None, likely_root: bool) -> str | None:
        """Settles on a way to be root, or says why there is none. The likeliest goes first: each is a round trip."""
        if likely_root and self._is_root():
            return None
        # -k ignores a cached password, so sudo asks every time or never, and no password can reach bash as a command.
        ways = [(["sudo", "-k", "-n", "--", *_BASH], b"")]
        if password is not None:
            ways.append((["sudo", "-k", "-S", "-p", "", "--", *_BASH], password.encode() + b"\n"))
        for remote, first_line in ways:
            result = self._send(remote, first_line, None, 60)
            if result.returncode == 0:
                self._remote, self._first_line = remote, first_line
                return None
        if not likely_root and self._is_root():
            return None
        return " ".join(_last_lines(result.stderr).splitlines())

    def _is_root(self) -> bool:
        return self.run("user_id.sh").strip() == "0"

    def _send(
        self, remote: list[str], text: bytes, payload: IO[bytes] | None, seconds: float
    ) -> subprocess.CompletedProcess[bytes]:
        reader, writer = os.pipe()
        threading.Thread(target=_feed, args=(writer, text, payload or io.BytesIO()), daemon=True).start()
        command, environment = self._connection.command(remote), self._connection.environment
        try:
            return subprocess.run(command, stdin=reader, capture_output=True, env=environment, timeout=seconds)
        except subprocess.TimeoutExpired:
            raise Unreachable(f"the host did not finish a command in {seconds:.0f}s") from None
        finally:
            os.close(reader)


@contextmanager
def open_shell(login: HostSsh, secrets: Mapping[str, str]) -> Iterator[Shell]:
    password = _password(login.password, secrets)
    if isinstance(login.host_key, SecretRef):
        login = login.model_copy(update={"host_key": _host_key(login.host_key, secrets)})
    with connect(login, password) as connection:
        yield Shell(connection, _password(login.sudo_password, secrets) or password, login.user)


@contextmanager
def locked_shell(login: HostSsh, secrets: Mapping[str, str]) -> Iterator[Shell]:
    """Without root there is no lock, and nothing can be changed either."""
    holder = f"process {os.getpid()} on {socket.gethostname()}"
    with open_shell(login, secrets) as shell, nullcontext() if shell.sudo_error else shell.locked(holder):
        yield shell


def _host_key(reference: SecretRef, secrets: Mapping[str, str]) -> str:
    if reference.secret not in secrets:
        raise NoLogin(Fault("not-created", "its VM has not been created", "Run `pulumi up`"))
    if len(lines := secrets[reference.secret].strip().splitlines()) != 1:
        raise Failure(f"the secret {reference.secret} is not one line, so it cannot be a host key. Set it again.")
    return lines[0]


def _password(reference: SecretRef | None, secrets: Mapping[str, str]) -> str | None:
    if reference is None:
        return None
    password = secrets[reference.secret].rstrip("\r\n")
    if "\n" in password:
        raise Failure(f"the secret {reference.secret} has several lines, so it cannot be a password. Set it again.")
    return password


def _text(script: str) -> str:
    return (SCRIPTS / script).read_text()


def _program(text: str, values: Mapping[str, str]) -> bytes:
    """One group, which bash reads whole before it runs any of it: a cut connection runs nothing, and stdin is free."""
    assignments = [f"{name.upper()}={shlex.quote(value)}" for name, value in values.items()]
    parts = [_text("prelude.sh"), f"echo {_START}", *assignments, text]
    return "\n".join(["{", *parts, "exit", "}", ""]).encode()


def _feed(descriptor: int, text: bytes, payload: IO[bytes]) -> None:
    with suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(text)
        shutil.copyfileobj(payload, pipe)


def _beat(pipe: IO[bytes], released: threading.Event) -> None:
    with suppress(OSError, ValueError):
        while not released.wait(_HEARTBEAT_SECONDS):
            pipe.write(b"\n")


def _last_lines(output: bytes) -> str:
    return "\n".join(line[:300] for line in output.decode(errors="replace").strip().splitlines()[-8:])
