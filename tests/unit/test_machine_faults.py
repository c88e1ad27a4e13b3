"""What is wrong with a site's machines, before anything runs."""

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from gpuyard.resources.machines.keys import public_half
from support.machines import APPS, SERVERS, group, vm_site
from support.sites import REMOVE, findings, rendered

KVM = "machineProviders.kvm"


def test_a_site_of_machines_is_sound():
    assert findings(vm_site()) == []
    rendering = rendered(vm_site())
    assert {name: node.address for name, node in rendering.nodes.items() if node.pool} == {
        "apps-1": "192.0.2.40",
        "apps-2": "192.0.2.41",
    }
    assert rendering.sources["control-plane"] == {"source": "machines", "provider": "kvm", "platform": "libvirt"}


@pytest.mark.parametrize(
    "written", ["192.0.2.40 - 192.0.2.45", "192.0.2.40\u2013192.0.2.45", ["192.0.2.40-192.0.2.45"]]
)
def test_a_range_as_people_write_it(written):
    assert rendered(vm_site({f"{APPS}.addresses": written})).nodes == rendered(vm_site()).nodes


@pytest.mark.parametrize(
    ("edits", "place", "said"),
    [
        ({f"{APPS}.provider": "kvm1"}, f"{APPS}.provider", "Use kvm"),
        ({f"{APPS}.addresses": "192.0.2.40-45"}, f"{APPS}.addresses", "Write both ends in full"),
        ({f"{APPS}.addresses": "192.0.2.45-192.0.2.40"}, f"{APPS}.addresses", "lower end first"),
        ({f"{APPS}.addresses": "192.0.2.40"}, f"{APPS}.addresses", "Add 1 more"),
        ({f"{APPS}.addresses": "203.0.113.40-203.0.113.45"}, f"{APPS}.addresses", "outside its provider's network"),
        ({f"{APPS}.addresses": "192.0.2.1-192.0.2.5"}, f"{APPS}.addresses", "is the gateway"),
        ({f"{APPS}.addresses": "192.0.2.6-192.0.2.10"}, f"{APPS}.addresses", "192.0.2.10 is the endpoint"),
        ({f"{APPS}.addresses": "192.0.2.11-192.0.2.12"}, f"{APPS}.addresses", "192.0.2.11 is for cp-1"),
        ({"hosts.box": {"address": "192.0.2.41", "kind": "metal"}}, f"{APPS}.addresses", "is for the host box"),
        ({f"{KVM}.network.dns": ["192.0.2.45"]}, f"{APPS}.addresses", "is for a name server"),
        ({f"{KVM}.libvirt.hypervisors.kvm-1.address": "192.0.2.45"}, f"{APPS}.addresses", "the hypervisor kvm-1"),
        ({"rke2.endpoint.address": "203.0.113.9"}, "rke2.endpoint.address", "machines are on 192.0.2.0/24"),
        (
            {f"{KVM}.libvirt": REMOVE, f"{KVM}.custom": {"platform": "our.Cloud", "settings": {"token": "t0"}}},
            f"{KVM}.custom.settings.token",
            "looks like a secret",
        ),
        ({"karpenter.cloudInit.config.password": "p"}, "karpenter.cloudInit.config.password", "looks like a secret"),
        ({"hosts.apps-4": {"address": "192.0.2.90", "kind": "vm"}}, f"{APPS}.namePrefix", "is under hosts too"),
        ({f"{APPS}.namePrefix": "cp"}, f"{APPS}.namePrefix", "two groups have this prefix"),
        ({f"{APPS}.namePrefix": "a" * 60}, f"{APPS}.namePrefix", "over 63 characters"),
        ({f"{APPS}.nodes.app-1.hold": True}, f"{APPS}.nodes.app-1", "Use apps-1"),
        ({f"{APPS}.nodes.apps-1.labels": {"gpuyard.io/pool": "x"}}, f"{APPS}.nodes.apps-1.labels", "gpuyard"),
        ({f"{APPS}.size": "large"}, f"{APPS}.size", "libvirt has no flavours"),
        ({f"{APPS}.size.memory": 32}, f"{APPS}.size.memory", "as in 32Gi"),
        ({f"{APPS}.size.disk": "100GB"}, f"{APPS}.size.disk", "Gi"),
        ({f"{APPS}.options": {"a": 1}}, f"{APPS}.options", "can join as a host"),
        ({f"{APPS}.ssh.password": {"secret": "login"}}, f"{APPS}.ssh.password", "has a key"),
        ({"ssh.keyFile": REMOVE}, f"{KVM}.authorizedKeys", "nobody could log in"),
        ({f"{KVM}.network.gateway": "203.0.113.1"}, f"{KVM}.network.gateway", "outside 192.0.2.0/24"),
        ({f"{KVM}.libvirt": REMOVE}, KVM, "Give exactly one of"),
        (
            {f"{KVM}.libvirt.hypervisors.kvm-1": {"user": "root"}},
            f"{KVM}.libvirt.hypervisors.kvm-1.address",
            "required",
        ),
        ({f"{SERVERS}.replicas": 0}, f"{SERVERS}.replicas", "no server would be left"),
        ({f"{SERVERS}.replicas": 2}, f"{SERVERS}.replicas", "survive no more failures"),
        ({f"{SERVERS}.size.memory": "2Gi"}, f"{SERVERS}.size", "RKE2 asks for"),
        ({"controlPlane.machines": REMOVE}, "controlPlane", "no source of servers"),
        ({"nodePools.apps.hosts": {"selector": {}, "replicas": 0}}, "nodePools.apps", "has hosts and machines"),
        ({"nodePools.gpus": {"gpu": {}, "machines": group(1, "192.0.2.60")}}, "nodePools.gpus.machines", "gpus"),
    ],
)
def test_each_fault_is_said_once_where_it_was_written(edits, place, said):
    (found,) = map(str, findings(vm_site(edits)))
    assert found.startswith(place)
    assert said in found


def test_servers_may_be_hosts_and_machines_together():
    edits = {"hosts.old": {"address": "192.0.2.90", "kind": "vm"}, "controlPlane.hosts.names": ["old"]}
    assert rendered(vm_site(edits | {f"{SERVERS}.replicas": 2})).site.servers == ("old", "cp-1", "cp-2")


def test_the_public_half_of_a_key(tmp_path):
    key, file = Ed25519PrivateKey.generate(), tmp_path / "key"
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    assert public_half(str(file)) is None
    (tmp_path / "key.pub").write_text("\ufeffssh-ed25519 AAAA of an older key\r\n")
    assert public_half(str(file)) == "ssh-ed25519 AAAA"
    file.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
    assert public_half(str(file)) == public
