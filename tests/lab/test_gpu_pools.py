"""Drivers, sharing, DRA, passthrough and the doctor, on one cluster. Each story starts where the last one ended."""

import json
import tarfile

import pytest
import yaml

from gpuyard.kube.gpus import gpu_resources
from gpuyard.lab.build import twin_of
from gpuyard.lab.driver_files import write_files
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import boots, starts
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site.source import read_site
from support.pods import node_of, start_pod
from support.sites import ROOT, edited
from support.stacks import apply, changed, gpuyard, must, output, pulumi, put, up

GPU, SMALLEST = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
SITE = read_site(ROOT / "tests/lab/gpu_pools.yaml").document
TRAINING, HOSTS = ["gpu-01", "gpu-02"], list(SITE["hosts"])
OFFERED = {
    "inference": {"gpu-04": {SMALLEST: 7, "nvidia.com/mig-2g.20gb": 2, "nvidia.com/mig-3g.40gb": 1}},
    "notebooks": {"gpu-05": {GPU: 4}},
    "training": {"gpu-01": {GPU: 8}, "gpu-02": {GPU: 8}},
    "vms": {"gpu-06": {"nvidia.com/GA102GL_A10": 2}},
}
NEW_DRIVER = {"nodePools.training.gpu.driver.version": "590", "nodePools.training.prepare.scripts": ["tune.sh"]}
ON_DRA = NEW_DRIVER | {
    "nodePools.inference.gpu.allocation": "dra",
    "nodePools.inference.gpu.mig": [{"devices": [0], "profiles": {"1g.10gb": 7}}],
    "gpuClasses": {
        "small": {"model": "a100-80gb", "profile": "1g.10gb", "namespaces": ["default", "ml"]},
        "large": {"minMemory": "80Gi", "sharing": "timeSlicing", "namespaces": ["default"]},
    },
}


@pytest.fixture(scope="module")
def lab(host_tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("pools") / "lab", ROOT, host_tools) as lab:
        switch = {"vendor": "0x10de\n", "device": "0x22a3\n", "class": "0x068000\n"}
        write_files(lab.folder / "hardware/machines/gpu-01/pci/0000:20:00.0", switch)
        configure(lab, {})
        must(up(lab))
        yield lab


def probed_once(lab, command, *options):
    """Its report. Each host's sshd must have seen one login, and the user one line of progress for each."""

    def logins():
        return [lab.on_host(host, "journalctl", "--unit=ssh").count("Accepted publickey") for host in HOSTS]

    before = logins()
    result = lab.run("gpuyard", command, "pools", "--json", *options)
    assert logins() == [count + 1 for count in before]
    assert [result.stderr.count(f"{host}: probed (") for host in HOSTS] == [1] * len(HOSTS)
    return json.loads(result.stdout)


def configure(lab, edits):
    lab.configure("pools", edited(overlaid(SITE), edits))


def pods(lab):
    return [pod["metadata"]["name"] for pod in lab.get("pods")["items"]]


def driver_of(lab, host):
    return lab.on_host(host, "cat", "/proc/driver/nvidia/version").split("  ")[1]


def test_each_pool_advertises_what_the_stack_says_and_takes_a_pod(lab):
    assert output(lab, "gpuResources") == OFFERED
    placement, nodes = output(lab, "pools"), nodes_by_name(lab)
    for pool, hosts in OFFERED.items():
        assert {host: gpu_resources(nodes[host]) for host in hosts} == hosts
        start_pod(lab, pool, placement[pool], gpu=next(iter(hosts[min(hosts)])))
    assert all(node_of(lab, pool)["metadata"]["name"] in hosts for pool, hosts in OFFERED.items())


def test_each_host_has_its_pools_driver_and_only_those_that_needed_it_have_rebooted(lab):
    assert [driver_of(lab, host) for host in HOSTS[1:5]] == ["580.126.20", "580.126.20", "580.95.05", "580.126.20"]
    assert [boots(lab, host) for host in HOSTS] == [1, 2, 2, 1, 1, 2]
    held = [set(lab.on_host(host, "apt-mark", "showhold").split()) for host in TRAINING]
    assert held[0] - held[1] == {"nvidia-fabricmanager", "libnvidia-nscq"}
    assert {"nvidia-kernel-open-dkms", "libnvidia-ml1", "libnvidia-container1"} < held[1]


def test_a_new_driver_is_rolled_through_its_own_pool_and_a_second_run_does_nothing(lab):
    script = 'echo "$GPUYARD_NODE" >>/var/log/tuned\n'
    (lab.project / "tune.sh").write_text(script)
    configure(lab, NEW_DRIVER)
    report = probed_once(lab, "plan", "--live")
    named = [(each["name"], each["actions"]) for [each] in report["disruption"]["waves"]]
    assert named == [(host, ["drain", "restart", "reboot"]) for host in TRAINING]
    assert (report["disruption"]["sideEffects"], report["drift"]) == ([], [])
    said = must(up(lab))
    assert "rebooted if need be: gpu-01, gpu-02" in said
    assert said.index("gpu-01 updated") < said.index("gpu-02 updating")
    assert changed(said) == {"pools/ledger", "pools/snapshot", *TRAINING, *(f"{host}/gpus" for host in TRAINING)}
    assert [(driver_of(lab, host), boots(lab, host)) for host in TRAINING] == [("590.48.01", 3)] * 2
    assert pods(lab) == ["inference", "notebooks", "vms"]

    def traces():
        logs = [lab.on_host(host, "cat", "/var/log/dpkg.log", "/var/log/tuned") for host in TRAINING]
        return logs, [(boots(lab, host), starts(lab, host)) for host in TRAINING]

    before = traces()
    assert before[0][0].endswith("-1\ngpu-01\n")
    # A new label has each node's step run again. The script is the same, however it is saved.
    (lab.project / "tune.sh").write_text("\ufeff" + script.replace("\n", "\r\n"))
    configure(lab, NEW_DRIVER | {"nodePools.training.labels.again": "yes"})
    assert set(TRAINING) < changed(must(up(lab)))
    assert traces() == before


def test_a_pool_moves_to_dra_alone_and_the_scheduler_allocates_our_classes(lab):
    container = {"name": "main", "image": "main", "resources": {"limits": {SMALLEST: "1"}}}
    pod = {
        "metadata": {"labels": {"app": "a"}},
        "spec": {"containers": [container], **output(lab, "pools")["inference"]},
    }
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": pod}
    apply(lab, {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "embeddings"}, "spec": spec})
    configure(lab, ON_DRA)
    said = must(pulumi(lab, "up", "--yes"))
    assert (
        "would stop scheduling there: Deployment default/embeddings, Pod default/inference" in said.split("Updating")[0]
    )
    assert "restarts its pods" not in said
    assert (pods(lab), gpu_resources(nodes_by_name(lab)["gpu-04"])) == (["notebooks", "vms"], {})
    assert output(lab, "gpuResources")["inference"] == {"gpu-04": {"gpu.nvidia.com": 1, "mig.nvidia.com/1g.10gb": 7}}
    assert "both plugins" not in (lab.folder / "controllers.log").read_text()

    claims, placement = output(lab, "gpuClaims"), output(lab, "pools")["inference"]
    for name in ("small-1", "small-2", "large-1", "large-2"):
        start_pod(lab, name, placement, claim=claims[name[:-2]])
        node_of(lab, name)
    found = [claim["status"] for claim in lab.get("resourceclaims")["items"]]
    devices = [(each["allocation"]["devices"]["results"][0]["device"], len(each["reservedFor"])) for each in found]
    assert sorted(devices) == [("gpu-0-mig-0", 1), ("gpu-0-mig-1", 1), ("gpu-1", 2)]
    assert lab.get("resourceclaimtemplate", "small", "--namespace=ml")
    lab.run("kubectl", "delete", "pods", "--all")
    must(pulumi(lab, "preview", "--expect-no-changes"))


def test_the_doctor_passes_it_and_runs_a_job_on_each_pool(lab):
    report = probed_once(lab, "doctor", "--smoke", "--smoke-timeout=90s")
    assert [fault for node in report["nodes"] for fault in node["faults"]] == []
    jobs = {node["pool"]: node["summary"] for node in report["nodes"] if node["name"] == "(smoke amd64)"}
    assert (jobs.keys(), jobs["inference"]) == (OFFERED.keys() - {"vms"}, "CUDA ran on gpu-04")
    assert [n for n in lab.get("namespaces")["items"] if "smoke" in str(n) and n["status"]["phase"] == "Active"] == []


def test_the_doctor_names_each_nodes_first_broken_layer_and_its_bundle_has_no_secret(lab):
    lab.on_host("gpu-01", "systemctl", "stop", "nvidia-fabricmanager", "rke2-agent")
    lab.on_host("gpu-02", "systemctl", "stop", "ssh")
    lab.run("kubectl", "label", "node", "gpu-04", "nvidia.com/mig.config.state=failed", "--overwrite")
    # Like a process that is stuck in the driver, part of it outlives the kill, and keeps its output open.
    put(lab, "gpu-05", "/usr/bin/nvidia-smi", "#!/bin/sh\nsetsid sleep 999 &\nsleep 999\n", "755")
    amd = {"vendor": "0x1002\n", "device": "0x74a1\n", "class": "0x120000\n"}
    write_files(lab.folder / "hardware/machines/gpu-06/pci/0000:20:00.0", amd)
    config = yaml.safe_load(lab.on_host("cp-1", "cat", "/etc/rancher/rke2/config.yaml"))
    secrets = [config["token"], config["agent-token"], "hunter2"]
    log = f"joining with {secrets[0]} or {secrets[1]} through https://me:hunter2@proxy.example.com\n"
    lab.on_host("gpu-01", "tee", "-a", "/var/lib/rancher/rke2/agent/logs/kubelet.log", stdin=log)

    passed, said = gpuyard(lab, "doctor", "pools", "--bundle", lab.folder / "bundle.tgz")
    results = {line.split()[0]: line.split("  ")[-1].strip() for line in said.split("\n\n")[0].splitlines()[1:]}
    assert not passed
    assert results == {
        "cp-1": "ok",
        "gpu-01": "fabric: fabric-manager-down",
        "gpu-02": "ssh: ssh-failed",
        "gpu-04": "mig: mig-failed",
        "gpu-05": "nvidia-smi: smi-hung",
        "gpu-06": "ok, 2 nvidia.com/GA102GL_A10",
    }
    assert "2 x a10 on vfio-pci, 1 x AMD 1002:74a1 (not allocated)" in said
    assert "gpu-01: above that: service-down" in said
    with tarfile.open(lab.folder / "bundle.tgz") as bundle:
        text = "".join(bundle.extractfile(member).read().decode() for member in bundle)
    assert "joining with [secret] or [secret] through https://[secret]@proxy" in text
    assert [secret for secret in secrets if secret in text + said] == []
