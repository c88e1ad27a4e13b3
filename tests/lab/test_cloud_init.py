import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from gpuyard.render.cloud_init import cloud_config, network_config, user_data
from gpuyard.site.machines import Machine
from support.cloud_init import assert_valid

IPV4 = {"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "dns": ["198.51.100.53"], "search": ["example.com"]}
IPV6 = {"cidr": "2001:db8::/64", "gateway": "2001:db8::1"}


def machine(user="ops", address="192.0.2.40", network=IPV4):
    made_from = {"provider": "kvm", "image": "debian", "size": "small", "arch": "amd64", "home": "libvirt"}
    return Machine(
        cluster="ams1", name="cp-1", user=user, address=address, network={"name": "k8s", **network}, **made_from
    )


def network_text(of, **edits):
    config = network_config(of, of.mac_address("52:54:00"))
    config["ethernets"]["eth0"] |= edits
    return json.dumps(config)


@pytest.mark.parametrize("user", ["root", "ops"])
def test_a_machines_user_data_is_valid(user):
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode()
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    assert_valid(user_data(machine(user), [public], private, public))


@pytest.mark.parametrize(("address", "network"), [("192.0.2.40", IPV4), ("2001:db8::40", IPV6)])
def test_a_machines_network_config_is_valid(address, network):
    assert_valid(network_text(machine(address=address, network=network)), "network-config")


@pytest.mark.parametrize(
    ("text", "kind", "complaint"),
    [
        (cloud_config({"host_name": "cp-1"}), "cloud-config", "'host_name' was unexpected"),
        (cloud_config({"apt_update": True}), "cloud-config", "apt_update: +Deprecated"),
        ("#!/bin/sh\ntrue\n", "cloud-config", "not checked"),
        (network_text(machine(), routes=[{"via": "192.0.2.1"}]), "network-config", "'to' is a required property"),
    ],
    ids=["unknown key", "deprecated key", "no cloud-config", "route to nowhere"],
)
def test_the_check_can_fail(text, kind, complaint):
    with pytest.raises(AssertionError, match=complaint):
        assert_valid(text, kind)
