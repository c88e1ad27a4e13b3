"""Port 9345: who may join, and as what."""

import base64
import hashlib
import json
import re
import ssl
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .api import Client
from .bootstrap import Bootstrap
from .config import Config, Fatal
from .pki import CA, Pki
from .pods import etcdctl

FINALIZER = "wrangler.cattle.io/managed-etcd-controller"
_SECRETS = "/api/v1/namespaces/kube-system/secrets"


class Refused(Exception):
    pass


class Supervisor:
    def __init__(self, config: Config, pki: Pki) -> None:
        self._config, self._pki, self._api = config, pki, Client(pki)
        self._bootstrap = Bootstrap(config)
        self._passwords = self._bootstrap.passwords()

    def server(self) -> ThreadingHTTPServer:
        supervisor = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._reply(
                    *((200, (supervisor._pki.folder / CA).read_text()) if self.path == "/cacerts" else (401, ""))
                )

            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                try:
                    self._reply(200, json.dumps(supervisor.answer(self.path, body.pop("token"), body)))
                except (Fatal, Refused, OSError) as error:
                    self._reply(403, str(error))

            def do_PUT(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
                if (self.path, login) != ("/v1-rke2/token", f"server:{supervisor._passwords['server']}"):
                    return self._reply(401, "not authorized")
                try:
                    supervisor._bootstrap.rotate(body["newToken"])
                except (Fatal, OSError) as error:
                    return self._reply(500, str(error))
                return self._reply(200, "")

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
        if token not in (self._passwords["server"], self._passwords["node" if path == "/node" else "server"]):
            raise Refused("not authorized")
        if path == "/bootstrap":
            return {"files": self._bootstrap.stored(token), "critical": self._config.critical}
        if path == "/learner":
            return self._add_learner(body["name"], f"http://{body['address']}:2380")
        if path == "/promote":
            return etcdctl("member", "promote", self._member(f"http://{body['address']}:2380")[0])
        servers = [node["status"]["addresses"][0]["address"] for node in self._servers()]
        return self.register(body["node"], body["password"]), servers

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
        return self._pki.kubeconfig("127.0.0.1")

    def remove_deleted_members(self) -> None:
        """Deleting a server's Node removes its etcd member; the Node goes only then."""
        for node in self._servers():
            name = node["metadata"]["name"]
            if "deletionTimestamp" in node["metadata"] and name != self._config.name:
                for member in (member for member in _members() if member[2] == name):
                    etcdctl("member", "remove", member[0])
                self._api.request("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"finalizers": None}})

    def _servers(self) -> list[dict[str, Any]]:
        return list(self._api.request("GET", "/api/v1/nodes?labelSelector=node-role.kubernetes.io/etcd")["items"])

    def _add_learner(self, name: str, peer: str) -> str:
        if any(member[2] == name for member in _members()):
            raise Refused("duplicate node name found, please use a unique name for this node")
        # etcd itself refuses a second learner.
        return (
            re.findall(
                r'ETCD_INITIAL_CLUSTER="(.*)"', etcdctl("member", "add", name, "--learner", f"--peer-urls={peer}")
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
            content = json.dumps({"token": config.password, **body}).encode()
            with urllib.request.urlopen(url + path, content, timeout=20, context=tls) as reply:
                return json.load(reply)
        except OSError as error:
            reason = error.read().decode() if isinstance(error, urllib.error.HTTPError) else str(error)
            if said != (said := reason):
                print(f'level=error msg="Waiting to join {url}: {reason}"')
            time.sleep(0.5)


def _members() -> list[list[str]]:
    return [line.split(", ") for line in etcdctl("member", "list").splitlines()]
