"""A server's own way to the Kubernetes API."""

import json
import ssl
import time
import urllib.error
import urllib.request
from typing import Any

from .pki import Pki


class Client:
    def __init__(self, pki: Pki) -> None:
        self._tls = ssl.create_default_context(cafile=pki.folder / "ca.crt")
        self._tls.load_cert_chain(pki.folder / "admin.crt", pki.folder / "admin.key")

    def request(self, method: str, path: str, body: object = None) -> Any:
        """None where there is no such object."""
        content = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"https://127.0.0.1:6443{path}",
            content,
            {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"},
            method=method,
        )
        try:
            with urllib.request.urlopen(request, timeout=10, context=self._tls) as response:
                return json.load(response) if path.startswith("/api") else response.read()
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return None
            raise

    def await_ready(self) -> None:
        while True:
            try:
                self.request("GET", "/readyz")
                return
            except OSError:
                time.sleep(0.3)


def node_manifest(
    name: str, address: str, arch: str, version: str, labels: dict[str, str], taints: list[dict[str, str]]
) -> dict[str, Any]:
    size = {"cpu": "32", "memory": "256Gi", "pods": "110"}
    own = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": arch}
    return {
        "metadata": {"name": name, "labels": labels | own},
        "spec": {"taints": taints, "providerID": f"rke2://{name}"},
        "status": {
            "capacity": size,
            "allocatable": size,
            "addresses": [{"type": "InternalIP", "address": address}],
            "nodeInfo": {"kubeletVersion": version, "architecture": arch},
        },
    }
