"""One multiplexed connection to a host, through the system's OpenSSH."""

import os
import random
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpuyard.faults import Fault
from gpuyard.site import HostSsh, JumpHost
from gpuyard.waiting import Failure

SCRIPTS = Path(__file__).with_name("scripts")

_LOGIN_SECONDS = 60
# A jump host turns connections away at random while more than ten are logging in.
_TURNED_AWAY = re.compile("kex_exchange_identification|Connection reset by")
_LOGIN_ATTEMPTS = 6
PINNED_NAME = "gpuyard-pinned-host"
_REMEDIES = {
    "REMOTE HOST IDENTIFICATION HAS CHANGED": (
        "Its host key is not the recorded one. If the host was reinstalled, verify the new key and record it"
    ),
    "Host key verification failed": (
        "Add its verified key to known_hosts or as ssh.hostKey, or trust it on first use with "
        "ssh.hostKeyCheck: acceptNew"
    ),
    "Permission denied": "Check ssh.user, and the key or password; a key with a passphrase must be in ssh-agent",
}


class NoLogin(Failure):
    """The host may be dead."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(str(fault))
        self.fault = fault


@dataclass(frozen=True)
class Connection:
    arguments: list[str]
    environment: dict[str, str]

    def command(self, remote: Sequence[str], *options: str) -> list[str]:
        return ["ssh", *options, *self.arguments, shlex.join(remote)]


@contextmanager
def connect(login: HostSsh, password: str | None) -> Iterator[Connection]:
    with tempfile.TemporaryDirectory(prefix="gpuyard") as name:
        folder = Path(name)
        connection = Connection(_arguments(login, folder), _environment(password))
        with _log_in(connection, folder, login) as master:
            try:
                yield Connection(["-o", "ControlMaster=no", *connection.arguments], connection.environment)
            finally:
                master.terminate()


def _log_in(connection: Connection, folder: Path, login: HostSsh) -> subprocess.Popen[bytes]:
    deadline = time.monotonic() + _LOGIN_SECONDS
    for attempt in range(_LOGIN_ATTEMPTS):
        time.sleep(random.uniform(0, attempt))
        master = _start_master(connection, folder / "log")
        while master.poll() is None and time.monotonic() < deadline:
            if (folder / "socket").exists():
                return master
            time.sleep(0.02)
        with master:
            master.terminate()
        log = (folder / "log").read_text(errors="replace")
        if not _TURNED_AWAY.search(log) or any(sign in log for sign in (*_REMEDIES, "open failed")):
            break
    remedy = next((text for sign, text in _REMEDIES.items() if sign in log), "Check the address, and that it is up")
    said = " ".join(line.strip() for line in log.strip().splitlines()[-3:]).rstrip(".") or "no answer"
    raise NoLogin(Fault("ssh-failed", f"cannot log in to {login.address}: {said}", remedy))


def _start_master(connection: Connection, log_file: Path) -> subprocess.Popen[bytes]:
    # It runs `cat`, so it ends with its stdin even if this process is killed.
    command = connection.command(["cat"], "-o", "ControlMaster=yes")
    with log_file.open("wb") as log:
        try:
            return subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=log, env=connection.environment
            )
        except FileNotFoundError:
            raise Failure("there is no ssh on this machine. Install the OpenSSH client.") from None


def _arguments(login: HostSsh, folder: Path) -> list[str]:
    (folder / "config").write_text(_shared_config(login))
    options = {
        "ControlPath": _quoted(folder / "socket"),
        "ControlPersist": "no",
        "ClearAllForwardings": "yes",
        "RemoteCommand": "none",
        "RequestTTY": "no",
        "ForwardAgent": "no",
        "User": login.user,
        "Port": login.port,
        "ProxyJump": ",".join(map(_hop, login.jump_hosts)),
    }
    if login.password:
        methods = "password,keyboard-interactive"
        options |= {"BatchMode": "no", "PreferredAuthentications": methods, "NumberOfPasswordPrompts": 1}
    if login.host_key:
        (folder / "pinned").write_text(f"{PINNED_NAME} {login.host_key}\n")
        options |= {
            "HostKeyAlias": PINNED_NAME,
            "UserKnownHostsFile": _quoted(folder / "pinned"),
            "GlobalKnownHostsFile": "/dev/null",
            "StrictHostKeyChecking": "yes",
            "UpdateHostKeys": "no",
        }
    flags = [word for key, value in options.items() if value for word in ("-o", f"{key}={value}")]
    return ["-F", str(folder / "config"), *flags, "--", str(login.address)]


def _shared_config(login: HostSsh) -> str:
    """What must hold for jump hosts too, which see a config file but no command line. The first value wins."""
    options = {
        "BatchMode": "yes",
        "StrictHostKeyChecking": "yes" if login.host_key_check == "strict" else "accept-new",
        "ConnectTimeout": "15",
        "ServerAliveInterval": "15",
        "ServerAliveCountMax": "4",
        "IdentityFile": login.key_file and _quoted(Path(login.key_file)),
        "IdentitiesOnly": login.key_file and "yes",
        "UserKnownHostsFile": login.known_hosts_file and _quoted(Path(login.known_hosts_file)),
    }
    lines = [f"{key} {value}" for key, value in options.items() if value]
    return "\n".join([*lines, "Include ~/.ssh/config", "Include /etc/ssh/ssh_config", ""])


def _environment(password: str | None) -> dict[str, str]:
    # The task's own variables stay here, whatever SendEnv says.
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("GPUYARD_", "PULUMI_"))}
    if password is None:
        return environment
    askpass = {"SSH_ASKPASS": str(SCRIPTS / "askpass.sh"), "SSH_ASKPASS_REQUIRE": "force"}
    return environment | askpass | {"GPUYARD_SSH_PASSWORD": password}


def _hop(jump: JumpHost) -> str:
    address = f"[{jump.address}]" if ":" in jump.address else jump.address
    return (f"{jump.user}@" if jump.user else "") + address + (f":{jump.port}" if jump.port else "")


def _quoted(path: Path) -> str:
    return '"' + str(path.expanduser().absolute()).replace("%", "%%") + '"'
