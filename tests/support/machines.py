"""A small site of machines."""

from support.sites import edited

NETWORK = {"name": "k8s", "cidr": "192.0.2.0/24", "gateway": "192.0.2.1"}
SERVERS, APPS = "controlPlane.machines", "nodePools.apps.machines"


def group(replicas, addresses):
    size = {"cpu": 2, "memory": "4Gi", "disk": "20Gi"}
    return {"provider": "kvm", "replicas": replicas, "image": "debian-12.qcow2", "size": size, "addresses": addresses}


def vm_site(edits=None):
    hypervisors = {f"kvm-{number}": {"address": f"198.51.100.1{number}"} for number in (1, 2, 3)}
    site = {
        "name": "vms",
        "environment": "development",
        "ssh": {"user": "ops", "keyFile": "key"},
        "rke2": {"version": "v1.35.7+rke2r1", "endpoint": {"address": "192.0.2.10", "vip": True}},
        "machineProviders": {"kvm": {"libvirt": {"hypervisors": hypervisors}, "network": NETWORK}},
        "controlPlane": {"machines": group(3, "192.0.2.11-192.0.2.19")},
        "nodePools": {"apps": {"machines": group(2, "192.0.2.40-192.0.2.45")}},
    }
    return edited(site, edits)
