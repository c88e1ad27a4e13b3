"""A server's own way to the Kubernetes API."""

import http.client
import json
import ssl
import threading
import time
from typing import Any

from .pki import CA, Pki


class Client:
    """As the admin, or with a service account's `token`."""

    def __init__(self, pki: Pki, token: str = "", address: str = "127.0.0.1:6443") -> None:
        tls = ssl.create_default_context(cafile=pki.folder / CA)
        if not token:
            tls.load_cert_chain(pki.folder / "admin.crt", pki.folder / "admin.key")
        self._login = {"Authorization": f"Bearer {token}"} if token else {}
        self._connection = http.client.HTTPSConnection(address, timeout=10, context=tls)
        self._lock = threading.Lock()

    def request(self, method: str, path: str, body: object = None) -> Any:
        """None where there is no such object."""
        patch = "application/apply-patch+yaml" if "fieldManager=" in path else "application/merge-patch+json"
        headers = self._login | {"Content-Type": patch if method == "PATCH" else "application/json"}
        with self._lock:
            try:
                self._connection.request(method, path, None if body is None else json.dumps(body), headers)
                response = self._connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                raise OSError(error) from None
        if response.status == 404:
            return None
        if response.status >= 300:
            raise OSError(content.decode(errors="replace")[:300])
        return json.loads(content) if path.startswith("/api") else content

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
