"""Port 9345: who may join, and as what."""

import base64
import hashlib
import json
import re
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .api import Client
from .config import Config
from .pki import SHARED_FILES, Pki
from .pods import IMAGES

FINALIZER = "wrangler.cattle.io/managed-etcd-controller"
_SECRETS = "/api/v1/namespaces/kube-system/secrets"


class Refused(Exception):
    pass


class Supervisor:
    def __init__(self, config: Config, pki: Pki) -> None:
        self._config, self._pki, self._api = config, pki, Client(pki)

    def server(self) -> ThreadingHTTPServer:
        supervisor = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._reply(
                    *((200, (supervisor._pki.folder / "ca.crt").read_text()) if self.path == "/cacerts" else (401, ""))
                )

            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                try:
                    self._reply(200, json.dumps(supervisor.answer(self.path, body.pop("token"), body)))
                except (Refused, OSError) as error:
                    self._reply(403, str(error))

            def _reply(self, status: int, text: str) -> None:
                self.send_response(status)
                self.send_header("Content-Length", str(len(text.encode())))
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_: object) -> None:
                pass

        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._pki.folder / "serving.crt", self._pki.folder / "serving.key")
        server = ThreadingHTTPServer(("0.0.0.0", 9345), Handler)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        return server

    def answer(self, path: str, token: str, body: dict[str, Any]) -> Any:
        accepted = [self._config.text("token")] + ([self._config.text("agent-token")] if path == "/node" else [])
        if not token or token not in accepted:
            raise Refused("not authorized")
        if path == "/bootstrap":
            files = {name: (self._pki.folder / name).read_text() for name in SHARED_FILES}
            return {"files": files, "critical": self._config.critical}
        if path == "/learner":
            return self._add_learner(body["name"], f"http://{body['address']}:2380")
        if path == "/promote":
            return _etcdctl("member", "promote", self._member(f"http://{body['address']}:2380")[0])
        return self.register(body["node"], body["password"])

    def register(self, node: dict[str, Any], password: str) -> str:
        """Labels and taints count the first time only. The password's Secret goes when the Node does."""
        name = node["metadata"]["name"]
        digest = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
        secret = self._api.request("GET", f"{_SECRETS}/{name}.node-password.rke2")
        if secret and secret["data"]["hash"] != digest:
            raise Refused("Node password rejected, duplicate hostname or contents of /etc/rancher/node/password")
        live = self._api.request("GET", f"/api/v1/nodes/{name}") or self._api.request("POST", "/api/v1/nodes", node)
        if not secret:
            owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": live["metadata"]["uid"]}
            metadata = {"name": f"{name}.node-password.rke2", "ownerReferences": [owner]}
            self._api.request("POST", _SECRETS, {"metadata": metadata, "data": {"hash": digest}})
        self._api.request("PATCH", f"/api/v1/nodes/{name}/status", {"status": {"nodeInfo": node["status"]["nodeInfo"]}})
        # A kubelet renews its own lease at once; a new kwok would wait for the old one's to run out.
        self._api.request("DELETE", f"/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}")
        return self._pki.kubeconfig(self._config.node_ip)

    def remove_deleted_members(self) -> None:
        """Deleting a server's Node removes its etcd member; the Node goes only then."""
        while True:
            time.sleep(1)
            with suppress(OSError, Refused):
                for node in self._api.request("GET", "/api/v1/nodes?labelSelector=node-role.kubernetes.io/etcd")[
                    "items"
                ]:
                    name = node["metadata"]["name"]
                    if "deletionTimestamp" in node["metadata"] and name != self._config.text("node-name"):
                        for member in (member for member in _members() if member[2] == name):
                            _etcdctl("member", "remove", member[0])
                        self._api.request("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"finalizers": None}})

    def _add_learner(self, name: str, peer: str) -> str:
        if any(member[2] == name for member in _members()):
            raise Refused("duplicate node name found, please use a unique name for this node")
        # etcd itself refuses a second learner.
        return (
            re.findall(
                r'ETCD_INITIAL_CLUSTER="(.*)"', _etcdctl("member", "add", name, "--learner", f"--peer-urls={peer}")
            )[0]
            or ""
        )

    def _member(self, peer: str) -> list[str]:
        return next(member for member in _members() if member[3] == peer)


def ask(config: Config, path: str, **body: object) -> Any:
    """Asks the `server` until it agrees, as RKE2 does: a wrong token or address never ends the process."""
    url, said = config.text("server"), ""
    while True:
        try:
            with urllib.request.urlopen(
                f"{url}/cacerts", timeout=10, context=ssl._create_unverified_context()
            ) as reply:
                tls = ssl.create_default_context(cadata=reply.read().decode())
            content = json.dumps({"token": config.text("token"), **body}).encode()
            with urllib.request.urlopen(url + path, content, timeout=20, context=tls) as reply:
                return json.load(reply)
        except OSError as error:
            reason = error.read().decode() if isinstance(error, urllib.error.HTTPError) else str(error)
            if said != (said := reason):
                print(f'level=error msg="Waiting to join {url}: {reason}"')
            time.sleep(0.5)


def _members() -> list[list[str]]:
    return [line.split(", ") for line in _etcdctl("member", "list").splitlines()]


def _etcdctl(*arguments: str) -> str:
    result = subprocess.run([IMAGES / "etcdctl", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise Refused(result.stderr.strip().splitlines()[-1])
    return result.stdout
