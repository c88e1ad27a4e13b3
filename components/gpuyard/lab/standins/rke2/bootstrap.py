"""The keys and passwords that all servers share. etcd keeps them under a name that is made from the token."""

import base64
import csv
import hashlib
import io
import json
import os
import time
from pathlib import Path
from typing import Any

from .config import Config, Fatal
from .pki import CA, SHARED_FILES
from .pods import etcdctl

_PASSWORDS = "cred/passwd"
_FILES = (_PASSWORDS, *(f"tls/{name}" for name in SHARED_FILES))
_SKEW_SECONDS = 3


class Bootstrap:
    def __init__(self, config: Config) -> None:
        self._config, self._folder = config, config.data / "server"

    def stored(self, token: str) -> dict[str, Any]:
        """Each file's content and time. Empty while etcd has none."""
        while True:
            try:
                reply = json.loads(etcdctl("get", "/bootstrap/", "--prefix", "--consistency=s", "--write-out=json"))
                break
            except OSError:
                time.sleep(0.3)
        found = {base64.b64decode(each["key"]).decode(): each["value"] for each in reply.get("kvs", ())}
        if found and _key(token) not in found:
            raise Fatal("bootstrap data already found and encrypted with different token")
        return dict(json.loads(base64.b64decode(found[_key(token)]))) if found else {}

    def save(self, token: str) -> None:
        files = {name: [self._path(name).read_text(), self._path(name).stat().st_mtime] for name in _FILES}
        etcdctl("put", _key(token), stdin=json.dumps(files))

    def reconcile(self, stored: dict[str, Any], resetting: bool = False) -> None:
        for name, (content, written) in stored.items():
            file = self._path(name)
            if file.exists() and file.read_text() == content:
                continue
            if file.exists() and file.stat().st_mtime - written >= _SKEW_SECONDS and not resetting:
                raise Fatal(f"{file} newer than datastore and could cause a cluster outage")
            file.write_text(content)
            os.utime(file, (written, written))

    def passwords(self) -> dict[str, str]:
        file = self._path(_PASSWORDS)
        return {row[1]: row[0] for row in csv.reader(file.read_text().splitlines())} if file.exists() else {}

    def take_passwords_from_config(self) -> None:
        config = self._config
        self._set_passwords({"node": config.text("agent-token") or config.password, "server": config.password})

    def rotate(self, token: str) -> None:
        old = self.passwords()
        follows = old["node"] == old["server"] and not self._config.text("agent-token")
        self._set_passwords({"node": token if follows else old["node"], "server": token})
        self.save(token)
        if token != old["server"]:
            etcdctl("del", _key(old["server"]))

    def _set_passwords(self, passwords: dict[str, str]) -> None:
        if passwords != self.passwords():
            text, roles = io.StringIO(), {"node": "rke2:agent", "server": "rke2:server"}
            csv.writer(text, lineterminator="\n").writerows(
                [word, user, user, roles[user]] for user, word in passwords.items()
            )
            self._path(_PASSWORDS).write_text(text.getvalue())
        authority = hashlib.sha256(self._path(f"tls/{CA}").read_bytes()).hexdigest()
        for file, user in {"token": "server", "agent-token": "node"}.items():
            self._path(file).write_text(f"K10{authority}::{user}:{passwords[user]}\n")

    def _path(self, name: str) -> Path:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name


def _key(token: str) -> str:
    return f"/bootstrap/{hashlib.sha256(token.encode()).hexdigest()[:12]}"
