"""A machine that the site does not know joins by the stack's cloud-init alone."""

import importlib
import json
import sys

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.lab.cloud_init import cloud_init_modules
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.waiting import Failure, wait_for
from support.certificates import certificate
from support.cloud_init import assert_valid
from support.sites import REMOVE, ROOT, edited, local
from support.stacks import must, output, put, state, up

STRANGER = "gpu-03"
SITE = local(
    {
        "hosts": {"cp-1": {"address": "192.0.2.11", "kind": "vm"}, STRANGER: {"address": "192.0.2.23", "kind": "vm"}},
        "controlPlane.hosts.names": ["cp-1"],
        "nodePools.default.hosts.names": ["cp-1"],
        "nodePools.training": REMOVE,
        "gpuOperator.mode": "none",
    }
)
PRIVATE = {
    "hardening": {"cis": True, "selinux": "auto", "firewall": "manage", "nodeNetworks": ["192.0.2.0/24"]},
    "caFiles": ["ca.pem"],
    "proxy": {"url": "http://198.51.100.254:3128", "user": "nodes", "password": {"secret": "proxy"}},
    "karpenter.cloudInit": {"rke2Url": "https://mirror.example.com", "config": {"runcmd": [["touch", "/run/own"]]}},
}
PASSWORD = "it's $(false) {{ .x }}"


def serve_mirror(lab):
    authority, key = certificate("mirror.example.com")
    (lab.project / "stacks/ca.pem").write_text(authority)
    (lab.folder / "mirror.pem").write_text(authority + key)
    served = (lab.folder / "mirror/rke2", lab.folder / "mirror.pem", f"nodes:{PASSWORD}")
    lab.spawn("proxy", sys.executable, ROOT / "tests/lab/programs/company_proxy.py", *served)


def give_cloud_init(lab):
    folder = f"/run/lab/hosts/{STRANGER}/root/usr/local/lib/python3.11/dist-packages"
    needs = [importlib.import_module(name).__path__[0] for name in ("certifi", "idna", "requests", "urllib3")]
    lab.run("cp", "-r", *cloud_init_modules().iterdir(), *needs, folder)
    program = "#!/usr/bin/python3\n" + (ROOT / "tests/support/cloud_init_on_host.py").read_text()
    put(lab, STRANGER, "/usr/local/bin/cloud-init", program, "755")


def boot(lab, user_data, meta_data):
    put(lab, STRANGER, "/run/cloud-init/instance-data-sensitive.json", json.dumps({"ds": {"meta_data": meta_data}}))
    for name in ("user-data.txt", "vendor-data.txt"):
        put(lab, STRANGER, f"/var/lib/cloud/instance/{name}", "")
    lab.on_host(STRANGER, "cloud-init", "boot", stdin=user_data)


def test_a_launched_machine_registers_as_karpenter_requires(host_tools, tmp_path):
    with twin_of(SITE, tmp_path / "lab", ROOT, host_tools) as lab:
        serve_mirror(lab)
        lab.configure("local", overlaid(edited(SITE, PRIVATE | {f"hosts.{STRANGER}": REMOVE})))
        lab.set_secret("proxy", PASSWORD)
        must(up(lab))
        user_data = output(lab, "karpenterCloudInit")["burst"]
        assert_valid(user_data)
        server_token = json.loads(lab.on_host("cp-1", "sed", "-n", "s/^token: //p", "/etc/rancher/rke2/config.yaml"))
        assert server_token not in user_data
        assert "#cloud-config" not in json.dumps(state(lab))
        give_cloud_init(lab)

        with pytest.raises(Failure, match=r"\[no-provider-id\]"):
            boot(lab, user_data, {})
        tarball = next(lab.folder.glob("mirror/rke2/*/rke2.linux-amd64.tar.gz"))
        whole, as_proxmox_gives_it = tarball.read_bytes(), {"provider-id": "proxmox://ams/104"}
        tarball.write_bytes(whole + b"\0")
        with pytest.raises(Failure, match=r"\[checksum-mismatch\]"):
            boot(lab, user_data, as_proxmox_gives_it)
        assert lab.on_host(STRANGER, "find", "/usr/local/bin", "-name", "rke2*") == ""
        tarball.write_bytes(whole)
        boot(lab, user_data, as_proxmox_gives_it)

        wait_for("its Node", lambda: None if STRANGER in nodes_by_name(lab) else "absent", 60, print, str)
        node = nodes_by_name(lab)[STRANGER]
        assert node["spec"]["providerID"] == "proxmox://ams/104"
        assert {"key": "karpenter.sh/unregistered", "effect": "NoExecute"} in node["spec"]["taints"]
        assert node["metadata"]["labels"]["gpuyard.io/pool"] == "burst"
        lab.on_host(STRANGER, "test", "-e", "/run/own")
