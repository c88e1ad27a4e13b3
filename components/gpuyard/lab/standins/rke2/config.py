"""Reads config.yaml and its drop-ins as RKE2 does, and refuses what RKE2 or its kubelet would."""

import re
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

ETC = Path("/etc/rancher/rke2")

_CRITICAL = {
    "cluster-cidr": "10.42.0.0/16",
    "service-cidr": "10.43.0.0/16",
    "cluster-domain": "cluster.local",
    "disable-kube-proxy": "False",
}
_KUBELET_LABEL = re.compile(r"(.*\.)?(node|kubelet)\.kubernetes\.io/.*|topology\.kubernetes\.io/(zone|region)")


class Fatal(Exception):
    """Ends the process; systemd starts it again."""


@dataclass(frozen=True)
class Config:
    values: dict[str, Any]

    def items(self, key: str) -> list[str]:
        return _as_list(self.values.get(key, []))

    def text(self, key: str, default: str = "") -> str:
        return ",".join(self.items(key)) or default

    @property
    def node_ip(self) -> str:
        return (self.items("node-ip") or subprocess.check_output(["hostname", "-I"], text=True).split())[0]

    @property
    def name(self) -> str:
        return self.text("node-name") or socket.gethostname()

    @property
    def password(self) -> str:
        return re.sub(r"^K10[0-9a-f]+::\w+:", "", self.text("token"))

    @property
    def etcd_data(self) -> Path:
        return self.data / "server" / "db" / "etcd"

    @property
    def data(self) -> Path:
        return Path(self.text("data-dir", "/var/lib/rancher/rke2"))

    @property
    def critical(self) -> dict[str, str]:
        return {key: self.text(key, default) for key, default in _CRITICAL.items()}

    @property
    def labels(self) -> dict[str, str]:
        labels = dict(label.partition("=")[::2] for label in self.items("node-label"))
        for key in labels:
            if re.match(r"(.*\.)?(kubernetes|k8s)\.io/", key) and not _KUBELET_LABEL.fullmatch(key):
                raise Fatal(
                    f"kubelet exited: unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: {key}"
                )
        return labels

    @property
    def taints(self) -> list[dict[str, str]]:
        pattern = r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>NoSchedule|PreferNoSchedule|NoExecute)"
        matches = [re.fullmatch(pattern, taint) for taint in self.items("node-taint")]
        if not all(matches):
            raise Fatal(f"kubelet exited: invalid taint spec in {self.items('node-taint')}")
        return [match.groupdict("") for match in matches if match]


def load_config(etc: Path = ETC) -> Config:
    values: dict[str, Any] = {}
    for file in (etc / "config.yaml", *sorted(etc.glob("config.yaml.d/*.yaml"))):
        for key, value in (yaml.safe_load(file.read_text()) or {}).items():
            name = key.removesuffix("+")
            values[name] = _as_list(values.get(name, [])) + _as_list(value) if name != key else value
    return Config(values)


def _as_list(value: object) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]
