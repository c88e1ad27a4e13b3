"""Each fault of a host is put there, and found by the real probe."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from gpuyard.doctor.hosts import host_faults, look_at
from gpuyard.host.claim import CLAIM_FILE
from gpuyard.host.gpu_facts import observe_gpus
from gpuyard.host.reboot import current_boot
from gpuyard.host.shell import Shell
from gpuyard.lab.driver_files import library, saying
from gpuyard.waiting import Failure
from support.sites import SHARED, needs_shared
from support.unbooted_host import CLAIM, MEMBER, POOL, SECURE_BOOT, SWITCH, UnbootedHost

AGENT_IS = "echo Id=rke2-agent.service; echo ActiveState="
DRIVER = f"{POOL}.gpu.driver"
SMI, CERTIFICATE = "usr/bin/nvidia-smi", "var/lib/rancher/rke2/agent/client-kubelet.crt"
JOINED = {
    **MEMBER,
    "usr/local/bin/rke2": saying("rke2 version v1.35.7+rke2r1 (stand-in)"),
    "usr/local/nvidia/toolkit/nvidia-ctk": "#!/bin/sh\n",
    "answers/systemctl": AGENT_IS + "active",
}
NO_MODULE = "rm /lib/modules/*/updates/dkms/nvidia.ko"
VFIO = {f"{POOL}.gpu": {"allocation": "vfio"}}
MIG = {f"{POOL}.gpu.mig": "all-balanced"}


def certificate(days):
    key, name, ends = ed25519.Ed25519PrivateKey.generate(), x509.Name([]), datetime.now(UTC) + timedelta(days=days)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, ends - timedelta(days=365), ends)
    return builder.sign(key, None).public_bytes(serialization.Encoding.PEM).decode()


def rows(pending, failure):
    table = f"remapped_rows.uncorrectable, remapped_rows.pending, remapped_rows.failure\\n1, {pending}, {failure}\\n"
    return {SMI: f"#!/bin/bash\n[[ $1 == *rows* ]] || exec /opt/lab/nvidia-smi $1\nprintf '{table}'\n"}


def running(name, holding="/dev/null"):
    return {"etc/rc.local": f"cp /bin/sleep /tmp/{name}; /tmp/{name} 60 3>{holding} &\nsleep 0.2"}


def holder(name):
    return running(name, "/tmp/dev/nvidia0") | {"tmp/dev/nvidia0": ""}


def toolkit(ctk, cli):
    return {
        "usr/bin/nvidia-ctk": saying(f"CLI version {ctk}"),
        "usr/bin/nvidia-container-cli": saying(f"cli-version: {cli}"),
    }


@pytest.fixture
def host(host_tools, tmp_path):
    host = UnbootedHost(host_tools, tmp_path, {DRIVER: {"source": "preinstalled"}})
    host.put(JOINED)
    return host


def faults_of(host):
    return host_faults(host.node, look_at(host.shell, host.node, {}, with_logs=False, patience=2), {})


def case(expected, files=None, edits=None, then=None, card=None):
    return pytest.param(expected, files or {}, edits or {}, then, card, id=expected or "none")


@pytest.mark.parametrize(
    ("expected", "files", "edits", "then", "card"),
    [
        case("", {CERTIFICATE: certificate(200) + certificate(-1)}),
        case("pci gpus-missing", edits={"hosts.gpu-01.gpus.count": 3}),
        case("pci gpu-variant", {"boot/cmdline": "intel_iommu=on"}, VFIO | {"hosts.gpu-01.gpus.pciId": "2331"}, "true"),
        case("module nouveau-loaded", {"boot/initrd.img": ""}, then="true"),
        case("module driver-not-loaded", then=NO_MODULE),
        case("module secure-boot driver-not-loaded", SECURE_BOOT, then=NO_MODULE),
        case("", SECURE_BOOT),
        case("module driver-version", edits={f"{DRIVER}.version": "590"}),
        case("", edits={f"{DRIVER}.version": "580"}),
        case("nvidia-smi smi-missing", then=f"rm /{SMI}"),
        case("nvidia-smi smi-hung", {SMI: "#!/bin/sh\nsetsid sleep 99 &\nsleep 99\n"}),
        case("nvidia-smi smi-failed", {SMI: "#!/bin/sh\necho Unable to determine the device handle; exit 15\n"}),
        case("nvidia-smi gpu-lost", {SMI: "#!/bin/sh\n/opt/lab/nvidia-smi $1 | head -n 2\n"}),
        case("nvidia-smi gpu-memory", rows("No", "Yes")),
        case("nvidia-smi gpu-memory?", rows("Yes", "No")),
        case("library driver-mismatch", library("580.178.04")),
        case("toolkit toolkit-missing", then="rm -r /usr/local/nvidia"),
        case("toolkit toolkit-version-mismatch", toolkit("1.20.0", "1.17.8")),
        case("toolkit toolkit-version-mismatch", toolkit("1.21.0", "1.21.0"), {f"{DRIVER}.source": "packages"}),
        case("", toolkit("1.21.0", "1.21.0"), then="rm -r /usr/local/nvidia"),
        case("fabric fabric-manager-down", card=SWITCH),
        case("", running("nv-fabricmanager"), card=SWITCH),
        case("iommu iommu-off", edits=VFIO),
        case("", {"boot/cmdline": "intel_iommu=on"}, VFIO, NO_MODULE),
        case("", card={"vendor": "0x10de\n", "device": "0x2330\n", "class": "0x030200\n", "driver": Path("vfio-pci")}),
        case("processes gpu-busy?", holder("python3"), MIG),
        case("", holder("nvidia-persistenced"), MIG),
        case("", holder("python3")),
        case("rke2 service-down", {"answers/systemctl": AGENT_IS + "failed"}),
        case("rke2 version-drift?", edits={"rke2.version": "v1.35.8+rke2r1"}),
        case("rke2 other-node", {CLAIM_FILE[1:]: CLAIM.model_copy(update={"node": "x"}).model_dump_json()}),
        case("certificates certificate-expired", {CERTIFICATE: certificate(-1)}),
        case("certificates certificate-expiring?", {CERTIFICATE: certificate(30)}),
    ],
)
def test_each_fault_has_its_layer_and_code_and_nothing_else_has(host, expected, files, edits, then, card):
    """A question mark stands for a warning."""
    host.put(files)
    host.edit(edits)
    if card:
        host.plug_in(card)
    if then:
        host.run(then)
        host.boot()
    found = faults_of(host)
    codes = [fault.code + "?" * fault.warning for _, fault in found]
    assert [layer for layer, _ in found[:1]] + codes == expected.split()


@pytest.mark.parametrize(
    ("blocked", "words"), [(True, "only a reboot is due"), (False, "a reboot alone would not help")]
)
def test_preflight_names_nouveau_with_whether_a_reboot_is_due(host_tools, tmp_path, blocked, words):
    host = UnbootedHost(host_tools, tmp_path, {})
    host.put({"boot/initrd.img": "", "etc/modprobe.d/owner.conf": "blacklist nouveau\n" * blocked})
    host.boot()
    with pytest.raises(Failure, match=f"nouveau-loaded.*{words}"):
        host.staged()


def test_preflight_names_secure_boot_unless_the_modules_are_signed(host_tools, tmp_path):
    host = UnbootedHost(host_tools, tmp_path, {})
    host.put(SECURE_BOOT)
    with pytest.raises(Failure, match="secure-boot"):
        host.staged()
    host.edit({f"{DRIVER}.signed": True})
    host.staged()


def test_preflight_names_a_missing_fabric_manager_and_the_doctor_a_host_that_has_not_joined(host):
    host.run(f"rm {CLAIM_FILE} /answers/systemctl")
    host.plug_in(SWITCH)
    with pytest.raises(Failure, match="fabric-manager-down"):
        host.staged()
    assert faults_of(host)[-1][1].code == "not-joined"


def test_a_program_that_holds_a_gpu_stops_only_a_host_that_has_yet_to_be_cut(host):
    host.put(holder("python3"))
    host.edit(MIG)
    host.staged().verify(current_boot(host.shell), rebooted=False)
    host.run(f"rm {CLAIM_FILE}")
    with pytest.raises(Failure, match="gpu-busy"):
        host.staged()
    assert [fault.warning for _, fault in faults_of(host) if fault.code == "gpu-busy"] == [False]


def test_the_operators_nvidia_smi_answers_with_root_and_without(host_tools, tmp_path):
    host = UnbootedHost(host_tools, tmp_path, {})
    host.run("/opt/lab/operators_driver 580.95.05")
    # As in the Ubuntu image, which has the 32-bit libraries too.
    host.run("cd /run/nvidia/driver/usr; mkdir lib; mv lib64 lib/x86_64-linux-gnu")
    other = {"i386-linux-gnu/libnvidia-ml.so.1": "", "x86_64-linux-gnu/libtinfo.so.6": "not for the host's loader"}
    host.put({f"run/nvidia/driver/usr/lib/{name}": text for name, text in other.items()})
    as_root = observe_gpus(host.shell)
    host.drop_root()
    for gpus in (as_root, observe_gpus(host.shell)):
        assert (gpus.smi_error, len(gpus.gpus), gpus.library_version) == (None, 2, "580.95.05")


def test_looking_changes_nothing(host):
    def files():
        return {file: file.lstat().st_mtime_ns for file in host.root.rglob("*") if file.name != "calls"}

    (host.root / "calls").write_text("")
    before = files()
    look_at(host.shell, host.node, {}, with_logs=True)
    assert files() == before
    assert {call.split()[1] for call in host.calls("systemctl")} == {"show"}


def test_root_under_another_name_needs_no_sudo(host):
    host.record(sudo="exit 1")
    assert Shell(host, None, "toor").sudo_error is None
    assert host.calls("sudo")


def test_other_vendors_cards_are_listed(host):
    host.plug_in({"vendor": "0x9999\n", "device": "0x4000\n", "class": "0x038000\n"})
    assert [card.vendor for card in observe_gpus(host.shell).cards] == ["NVIDIA", "NVIDIA", "MetaX"]


@needs_shared
def test_the_probe_reads_what_a_real_h100_said(host_tools, tmp_path):
    transcript = (SHARED / "hosts/h100-80gb-driver-580.txt").read_text()
    said = dict(re.findall(r"(?ms)^\$ (.*?)\n(.*?)\[exit \d]", transcript))
    host = UnbootedHost(host_tools, tmp_path, {DRIVER: {"source": "preinstalled"}, "hosts.gpu-01.gpus.count": 1})
    # It answers only the very commands that were run on the real card.
    host.put({f"said/{command}": text for command, text in said.items() if "--query" in command and len(command) < 255})
    host.put({SMI: '#!/bin/sh\ncat "/said/nvidia-smi $*"\n', **library("580.178.04"), **JOINED})
    host.put({"opt/lab/proc-driver/nvidia/version": said["cat /proc/driver/nvidia/version"]})
    gpus = observe_gpus(host.shell)
    assert (gpus.module_version, gpus.open_module, faults_of(host)) == ("580.178.04", True, [])
    [gpu], [remapped] = gpus.gpus, gpus.remapped_rows
    assert (gpu["name"], gpu["memory.total [MiB]"], gpu["mig.mode.current"]) == (
        "NVIDIA H100 80GB HBM3",
        "81559 MiB",
        "Disabled",
    )
    assert remapped["remapped_rows.failure"] == "No"
