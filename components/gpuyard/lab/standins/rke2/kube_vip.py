"""Stands in for kube-vip in ARP mode. It is the one pod that really runs, with its own settings and permissions."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

from .api import Client
from .config import Config
from .pki import Pki
from .pods import run_pod, stop_pod

_SYSTEM = "/api/v1/namespaces/kube-system"
_LEASE = "plndr-cp-lock"
_DURATION, _RENEW_DEADLINE, _RETRY = 15, 10, 2


class PodRunner:
    def __init__(self, api: Client, config: Config) -> None:
        self._api, self._config = api, config
        self._running: str | None = ""

    def follow_pod(self) -> None:
        pods = self._api.request("GET", f"{_SYSTEM}/pods?fieldSelector=spec.nodeName={self._config.name}")["items"]
        pod = next((pod for pod in pods if "/kube-vip:" in pod["spec"]["containers"][0]["image"]), None)
        if (uid := pod and pod["metadata"]["uid"]) == self._running:
            return
        if pod is None:
            stop_pod("kube-vip")
        else:
            self._start(pod)
        self._running = uid

    def _start(self, pod: dict[str, Any]) -> None:
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        added = container.get("securityContext", {}).get("capabilities", {}).get("add", ())
        if not (
            spec.get("hostNetwork") and {"NET_ADMIN", "NET_RAW"} <= set(added) and container["args"] == ["manager"]
        ):
            raise OSError("kube-vip cannot put an address on the host's interface")
        account = f"{_SYSTEM}/serviceaccounts/{spec['serviceAccountName']}/token"
        issued = self._api.request("POST", account, {"spec": {"expirationSeconds": 86400}})
        (self._config.data / "agent" / "kube-vip.token").write_text(issued["status"]["token"])
        environment = [f"{each['name']}={each.get('value', self._config.name)}" for each in container["env"]]
        run_pod("kube-vip", [sys.argv[0], "kube-vip"], pod["metadata"]["uid"], environment)


def hold_address(config: Config) -> None:
    settings = os.environ
    if any(settings.get(key) != "true" for key in ("cp_enable", "vip_arp", "vip_leaderelection")):
        sys.exit("the stand-in implements only the control plane's address, by ARP and leader election")
    address, link = settings["address"], settings.get("vip_interface", "eth0")
    server = f"{settings['KUBERNETES_SERVICE_HOST']}:{settings['KUBERNETES_SERVICE_PORT']}"
    api = Client(Pki(config.data / "server" / "tls"), (config.data / "agent" / "kube-vip.token").read_text(), server)
    election = _Election(api, settings["cp_namespace"], settings["vip_nodename"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    renewed = None
    try:
        while renewed is None or time.monotonic() - renewed < _RENEW_DEADLINE:
            with suppress(OSError):
                if election.wins():
                    if renewed is None:
                        _ip("replace", f"{address}/{settings['vip_subnet']}", link)
                    renewed = time.monotonic()
                    _announce(address, link)
            time.sleep(_RETRY)
        sys.exit("lost leadership, restarting kube-vip")
    finally:
        if renewed is not None:
            _ip("delete", f"{address}/{settings['vip_subnet']}", link)


class _Election:
    def __init__(self, api: Client, namespace: str, name: str) -> None:
        self._api, self._name = api, name
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._seen, self._seen_at = None, 0.0

    def wins(self) -> bool:
        now = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
        spec = {"holderIdentity": self._name, "leaseDurationSeconds": _DURATION, "renewTime": now}
        lease = self._api.request("GET", f"{self._leases}/{_LEASE}")
        if lease is None:
            return bool(self._api.request("POST", self._leases, {"metadata": {"name": _LEASE}, "spec": spec}))
        if lease["spec"] != self._seen:
            self._seen, self._seen_at = lease["spec"], time.monotonic()
        if lease["spec"]["holderIdentity"] != self._name and time.monotonic() - self._seen_at < _DURATION:
            return False
        return bool(self._api.request("PUT", f"{self._leases}/{_LEASE}", lease | {"spec": spec}))


def _ip(verb: str, address: str, link: str) -> None:
    subprocess.run(["ip", "address", verb, address, "dev", link], check=True)


def _announce(address: str, link: str) -> None:
    """A gratuitous ARP request, so that the neighbours forget the last holder."""
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind((link, 0))
        hardware, ip = wire.getsockname()[4], socket.inet_aton(address)
        wire.send(b"\xff" * 6 + hardware + bytes.fromhex("0806 0001 0800 06 04 0001") + hardware + ip + bytes(6) + ip)
