"""One CA, and the certificates that a server issues from it."""

import base64
import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

_CURVE = "ec_paramgen_curve:P-256"
CA = "server-ca.crt"
SHARED_FILES = (CA, "server-ca.key", "service.key")
_LEAF = "basicConstraints=CA:FALSE"
_RENEWABLE_SECONDS = 120 * 86400


class Pki:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def found(self) -> None:
        self._certificate(
            "server-ca", "/CN=rke2-server-ca", "basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign"
        )
        self._openssl("ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", "service.key")

    def issue(self, names: Sequence[str]) -> None:
        """A certificate is made anew only if it is missing, is about to expire, or needs other names."""
        alternatives = ",".join(f"IP:{name}" if re.fullmatch(r"[\d.]+", name) else f"DNS:{name}" for name in names)
        listed = self.folder / "serving.names"
        if not (self._lasts("serving") and listed.read_text() == alternatives):
            self._certificate("serving", "/CN=kube-apiserver", _LEAF, f"subjectAltName={alternatives}")
            listed.write_text(alternatives)
        if not self._lasts("admin"):
            self._certificate("admin", "/O=system:masters/CN=system:admin", _LEAF)

    def discard_leaves(self) -> None:
        for name in ("serving", "admin"):
            (self.folder / f"{name}.crt").unlink(missing_ok=True)

    def _lasts(self, name: str) -> bool:
        command = ["openssl", "x509", "-in", f"{name}.crt", "-noout", "-checkend", str(_RENEWABLE_SECONDS)]
        return subprocess.run(command, cwd=self.folder, capture_output=True).returncode == 0

    def kubeconfig(self, address: str, name: str = "default") -> str:
        def data(file: str) -> str:
            return base64.b64encode((self.folder / file).read_bytes()).decode()

        cluster = {"server": f"https://{address}:6443", "certificate-authority-data": data(CA)}
        user = {"client-certificate-data": data("admin.crt"), "client-key-data": data("admin.key")}
        return json.dumps(
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": name, "cluster": cluster}],
                "users": [{"name": name, "user": user}],
                "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
                "current-context": name,
            }
        )

    def _certificate(self, name: str, subject: str, *extensions: str) -> None:
        signer = () if name == "server-ca" else ("-CA", CA, "-CAkey", "server-ca.key")
        added = (word for extension in extensions for word in ("-addext", extension))
        key = ("-newkey", "ec", "-pkeyopt", _CURVE, "-noenc", "-keyout", f"{name}.key")
        self._openssl("req", "-x509", *key, "-days", "365", "-subj", subject, "-out", f"{name}.crt", *signer, *added)

    def _openssl(self, *arguments: str) -> None:
        subprocess.run(["openssl", *arguments], cwd=self.folder, check=True, capture_output=True)
