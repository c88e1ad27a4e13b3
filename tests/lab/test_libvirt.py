"""Real libvirt, QEMU and cloud-init, under software emulation. Each test goes on from the one before."""

import json

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.lab.hypervisor import GUEST_IMAGE, boot_hypervisor
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site import MachineNetwork
from support.machines import APPS, NETWORK, vm_site
from support.sites import ROOT, edited
from support.stacks import gpuyard, must, must_fail, pulumi, state, up

HYPERVISOR = {"address": "198.51.100.11", "user": "root"}
LIBVIRT = {"hypervisors": {"kvm-1": HYPERVISOR}, "bridge": True, "emulation": True}
SITE = vm_site(
    {
        "rke2.endpoint": None,
        "hosts": {"cp-1": {"address": "192.0.2.11", "kind": "vm"}},
        "controlPlane": {"hosts": {"names": ["cp-1"]}},
        f"{APPS}.replicas": 1,
        f"{APPS}.size": {"cpu": 2, "memory": "2Gi", "disk": "20Gi"},
    }
)


@pytest.fixture(scope="module")
def lab(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("libvirt") / "lab", ROOT, host_tools) as lab:
        boot_hypervisor(lab, host_tools, "kvm-1", HYPERVISOR["address"], MachineNetwork(**NETWORK))
        yield lab


def run_with(lab, edits):
    provider = {"machineProviders.kvm": {"libvirt": LIBVIRT, "network": NETWORK}}
    lab.configure("vms", edited(overlaid(SITE), provider | edits))
    return up(lab)


def virsh(lab, *arguments):
    return lab.on_host("kvm-1", "virsh", "--quiet", *arguments)


def domains(lab):
    return sorted(virsh(lab, "list", "--all", "--name").split())


def volumes(lab):
    return [line.split()[0] for line in virsh(lab, "vol-list", "default").splitlines()]


def mode_of(lab, volume):
    path = virsh(lab, "vol-path", "--pool", "default", volume).strip()
    return lab.on_host("kvm-1", "stat", "--format=%a", path).strip()


@pytest.mark.parametrize(
    ("edits", "code"),
    [({f"{APPS}.image": "no such $(image)"}, "[no-image]"), ({f"{APPS}.size.disk": "1Gi"}, "[disk-too-small]")],
)
def test_what_the_hypervisor_lacks_is_named(lab, edits, code):
    assert code in must_fail(run_with(lab, edits))
    assert (domains(lab), volumes(lab)) == ([], [GUEST_IMAGE])


def test_a_guest_boots_and_joins_through_its_cloud_init(lab):
    said = must(run_with(lab, {}))
    assert domains(lab) == ["vms-apps-1"]
    addresses = nodes_by_name(lab)["apps-1"]["status"]["addresses"]
    assert {"type": "InternalIP", "address": "192.0.2.40"} in addresses
    modes = {name: mode_of(lab, name) for name in volumes(lab)}
    assert [name for name, mode in modes.items() if not mode.endswith("0")] == [GUEST_IMAGE]
    assert "PRIVATE KEY" not in said + json.dumps(state(lab))
    must(up(lab, "--expect-no-changes"))
    assert "protect" in must_fail(pulumi(lab, "destroy", "--yes", "--skip-preview"))
    assert "is not made again" in must_fail(up(lab, "--replace", "**::apps-1/vm"))


def test_the_pool_grows_and_shrinks(lab):
    first = virsh(lab, "domid", "vms-apps-1")
    must(run_with(lab, {f"{APPS}.replicas": 2}))
    assert domains(lab) == ["vms-apps-1", "vms-apps-2"]
    assert sorted(nodes_by_name(lab)) == ["apps-1", "apps-2", "cp-1"]
    must(run_with(lab, {}))
    assert (domains(lab), len(volumes(lab))) == (["vms-apps-1"], 3)
    assert sorted(nodes_by_name(lab)) == ["apps-1", "cp-1"]
    assert virsh(lab, "domid", "vms-apps-1") == first


def test_someone_elses_domain_is_left_alone_and_a_teardown_deletes_ours(lab):
    theirs = "<domain type='qemu'><name>vms-apps-2</name><memory>1024</memory><os><type>hvm</type></os></domain>"
    lab.on_host("kvm-1", "virsh", "define", "/dev/stdin", stdin=theirs)
    assert "[vm-exists]" in must_fail(run_with(lab, {f"{APPS}.replicas": 2}))
    must(gpuyard(lab, "teardown", "vms", "--confirm", "vms"))
    assert (domains(lab), volumes(lab)) == (["vms-apps-2"], [GUEST_IMAGE])
