import pytest

from gpuyard.change.gpus import judge_gpus
from gpuyard.change.notices import notices
from gpuyard.host.steps import decide, setup_record
from gpuyard.host.user_scripts import with_script_digests
from gpuyard.kube.gpus import shortfall
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.rendering import render_site
from gpuyard.site.source import read_site
from support.hosts import files_of, live
from support.sites import EXISTING_CLUSTER, REMOVE, findings, local, rendered
from support.stack_model import Stack

POOL, DRIVER, BURST = "nodePools.training", "nodePools.training.gpu.driver", "nodePools.burst.gpu.driver"
PACKAGES = {f"{DRIVER}.source": "packages"}
OWN = {f"{DRIVER}.version": "580.95.05"}
VALUES, MODULES = "gpuOperator.values", "gpuOperator.values.driver.kernelModuleType"
NEWER = {"gpuOperator.version": "v26.7.0"}
UBUNTU = {"hosts.gpu-01.os": "ubuntu-24.04", "hosts.gpu-02.os": "ubuntu-24.04"}
TWO_SYSTEMS = UBUNTU | {"hosts.gpu-02.os": "ubuntu-22.04"}


def cards(*models):
    return {f"hosts.{host}.gpus": [{"model": model} for model in models] for host in ("gpu-01", "gpu-02")}


@pytest.mark.parametrize(
    ("edits", "place", "words"),
    [
        (
            cards("v100-32gb") | PACKAGES | {f"{DRIVER}.version": 590},
            f"{DRIVER}.version",
            "last branch for the v100-32gb is 580",
        ),
        (cards("v100-16gb") | {f"{DRIVER}.version": "595.91.07"}, f"{DRIVER}.version", "last branch"),
        (cards("v100-16gb") | {"gpuOperator.version": "v26.7.0"}, f"{DRIVER}.version", "would get 595.91.07"),
        (cards("v100-16gb") | {"gpuOperator.values.driver.version": "590.48.01"}, f"{DRIVER}.version", "last branch"),
        (cards("v100-16gb") | {DRIVER: {"source": "preinstalled", "version": 595}}, f"{DRIVER}.version", "last branch"),
        (cards("v100-16gb") | {f"{DRIVER}.modules": "open"}, f"{DRIVER}.modules", "only with the proprietary"),
        (cards("b200") | PACKAGES | {f"{DRIVER}.modules": "proprietary"}, f"{DRIVER}.modules", "only with the open"),
        (cards("gh200-96gb") | {f"{DRIVER}.modules": "proprietary"}, f"{DRIVER}.modules", "only with the open"),
        (cards("b200", "v100-16gb") | PACKAGES, f"{DRIVER}.modules", "in one machine"),
        (cards("b200") | {f"{DRIVER}.version": "550.90.07"}, f"{DRIVER}.version", "first branch for the b200 is 570"),
        (
            {DRIVER: {"source": "packages", "version": 620, "modules": "proprietary"}},
            f"{DRIVER}.modules",
            "only the open",
        ),
        (PACKAGES | {"hosts.gpu-01.os": "debian-13"}, "hosts.gpu-01.os", "start at the branch 590"),
        (PACKAGES | {"hosts.gpu-01.os": "redos-8", "hosts.gpu-01.arch": "arm64"}, "hosts.gpu-01.os", "on arm64"),
        (PACKAGES | {f"{DRIVER}.version": 535}, f"{DRIVER}.version", "from the branch 560"),
        (PACKAGES | {f"{DRIVER}.version": 580.95}, f"{DRIVER}.version", "Put it in quotes"),
        (PACKAGES | {f"{DRIVER}.version": "580; reboot"}, f"{DRIVER}.version", "not a driver's version"),
        ({f"{DRIVER}.version": 580}, f"{DRIVER}.version", "exact version"),
        ({f"{DRIVER}.source": "package", f"{DRIVER}.version": 580}, f"{DRIVER}.source", "Use packages"),
        ({f"{DRIVER}.toolkitVersion": "1.20.0"}, f"{DRIVER}.toolkitVersion", "only source: packages"),
        ({f"{BURST}.source": "packages"}, f"{BURST}.source", "only to its own hosts"),
        ({"nodePools.burst.prepare.kernelArgs": ["a"]}, "nodePools.burst.prepare", "only to its own hosts"),
        ({f"{POOL}.prepare.kernelArgs": ["a=1 b=$(x)"]}, f"{POOL}.prepare.kernelArgs[0]", "List each alone"),
        (OWN | {"gpuOperator.mode": "existing"}, DRIVER, "mode is existing"),
        (OWN | {"gpuOperator.version": "v27.3.0"}, f"{BURST}.version", "Give this pool a version too"),
        (
            OWN | {"gpuOperator.values.driver.usePrecompiled": True},
            "gpuOperator.values.driver.usePrecompiled",
            "not get it",
        ),
        (cards("v100-16gb") | {"gpuOperator.version": "v26.7.1"}, f"{DRIVER}.version", "would get 595.91.07"),
        (cards("v100-16gb") | {f"{VALUES}.driver.version": "590_custom"}, f"{DRIVER}.version", "would get 590"),
        (cards("v100-16gb") | {MODULES: "open"}, MODULES, "only with the proprietary modules, in the pool training"),
        (cards("b200") | {MODULES: "proprietary"}, MODULES, "only with the open"),
        (OWN | {f"{VALUES}.driver.manager.repository": "r"}, f"{VALUES}.driver.manager.version", "from the chart"),
        (OWN | {f"{VALUES}.gds.enabled": True}, f"{VALUES}.gds.version", "from the chart"),
        (OWN | {f"{VALUES}.gdrcopy": {"enabled": True, "version": 2.6}}, f"{VALUES}.gdrcopy.version", "in quotes"),
        (
            OWN | {f"{VALUES}.driver.env": [{"name": "A", "value": {"secret": "a"}}]},
            f"{VALUES}.driver.env[0].value",
            "secretEnv",
        ),
        (OWN | {f"{VALUES}.daemonsets.tolerations": 5}, f"{VALUES}.daemonsets.tolerations", "a list"),
        (TWO_SYSTEMS | {f"{VALUES}.driver.usePrecompiled": True}, "hosts.gpu-02.os", "gpu-01 runs ubuntu-24.04"),
        ({"mirrors.nvidiaPackages.url": "oci://example.com/a"}, "mirrors.nvidiaPackages.url", "plain downloads"),
    ],
    ids=str,
)
def test_a_driver_that_cannot_work_is_refused_at_its_place(edits, place, words):
    [finding] = findings(local(edits))
    assert (finding.dotted, finding.severity, words in str(finding)) == (place, "error", True), str(finding)


def test_the_modules_follow_each_hosts_own_cards_and_the_operators_driver_stays_away():
    nodes = rendered(local(PACKAGES | {"hosts.gpu-02.gpus.model": "v100-16gb"})).nodes
    assert [nodes[name].setup.packages.modules for name in ("gpu-01", "gpu-02")] == ["open", "proprietary"]
    assert nodes["gpu-01"].labels["nvidia.com/gpu.deploy.driver"] == "false"


def test_one_pools_version_gives_every_pool_a_driver_of_its_own_and_none_overlaps():
    rendering = rendered(local(OWN | {"gpuOperator.values.driver.repository": "registry.example.com"}))
    assert rendering.releases[0].values["driver"]["nvidiaDriverCRD"] == {"enabled": True, "deployDefaultCR": False}
    specs = {name: manifest["spec"] for name, manifest in rendering.gpus.drivers.items()}
    assert {name: (its["version"], its["nodeSelector"], its["repository"]) for name, its in specs.items()} == {
        "burst": ("580.126.20", {"gpuyard.io/pool": "burst"}, "registry.example.com"),
        "training": ("580.95.05", {"gpuyard.io/pool": "training"}, "registry.example.com"),
    }
    assert [each["key"] for each in specs["training"]["tolerations"]] == ["nvidia.com/gpu", "team"]


def test_a_pools_driver_gets_the_charts_defaults_for_what_a_block_leaves_out():
    driver = {"manager": {"repository": "r", "version": "v1"}, "startupProbe": {"failureThreshold": 300}}
    edits = OWN | {VALUES: {"driver": driver, "gds": {"enabled": True, "version": "2.27.3"}}}
    spec = rendered(local(edits)).gpus.drivers["training"]["spec"]
    images = ["{repository}/{image}:{version}".format(**spec[key]) for key in ("manager", "gds")]
    assert images == ["r/k8s-driver-manager:v1", "nvcr.io/nvidia/cloud-native/nvidia-fs:2.27.3"]
    assert (spec["startupProbe"]["failureThreshold"], spec["startupProbe"]["timeoutSeconds"]) == (300, 60)


@pytest.mark.parametrize(
    ("version", "expected"), [("v26.3.3", None), ("v26.7.0", {"autoUpgrade": False, "podDeletion": {"force": True}})]
)
def test_a_pools_driver_has_the_upgrade_policy_once_its_crd_does(version, expected):
    policy = {"autoUpgrade": False, "gpuPodDeletion": {"force": True}}
    edits = OWN | {"gpuOperator.version": version, f"{VALUES}.driver.upgradePolicy": policy}
    assert rendered(local(edits)).gpus.drivers["training"]["spec"].get("upgradePolicy") == expected


@pytest.mark.parametrize(
    ("version", "waits"), [("sha256:abc", False), ("580.126.20-ubuntu24.04", False), ("580.95.05", True)]
)
def test_a_node_is_held_only_to_the_numbers_of_its_drivers_version(version, waits):
    labels = {"nvidia.com/cuda.driver-version.full": "580.126.20"}
    node = {
        "metadata": {"name": "a", "labels": labels},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    assert bool(shortfall(node, {"nvidia.com/gpu": 1}, 1, version)) == waits


NO_BURST = {"nodePools.burst": REMOVE}
MORE = {"nodePools.more": {"hosts": {"names": ["gpu-03"]}, "gpu": {"driver": {"source": "packages"}}}}


@pytest.mark.parametrize(
    ("edits", "pools"),
    [
        (TWO_SYSTEMS, ["burst", "training"]),
        (MORE, ["burst", "training"]),
        (UBUNTU, []),
        (MORE | UBUNTU | NO_BURST | {"hosts.gpu-03.os": "ubuntu-24.04"}, []),
        (MORE | {f"{VALUES}.driver.usePrecompiled": True}, []),
        (MORE | {f"{VALUES}.driver.nvidiaDriverCRD.enabled": False}, []),
    ],
    ids=str,
)
def test_a_new_cluster_that_may_mix_systems_starts_with_a_driver_for_each_pool(edits, pools):
    assert list(rendered(local(edits)).gpus.drivers) == pools


def test_existing_nodes_keep_the_one_driver_beside_another_source():
    assert rendered(read_site(EXISTING_CLUSTER).document).gpus.modes.drivers is None


def test_a_live_shared_driver_stays_and_takes_no_host_of_another_system():
    after = judged(UBUNTU, UBUNTU | MORE | {"hosts.gpu-03.os": "debian-12"})[0]
    assert ([(f.severity, f.dotted) for f in after.findings], after.gpus.drivers) == (
        [("error", "hosts.gpu-03.os")],
        {},
    )
    assert [(f.severity, f.dotted) for f in judged({}, TWO_SYSTEMS)[0].findings] == [("warning", "hosts.gpu-02.os")]


def test_passthrough_turns_no_driver_on_and_takes_none_from_a_pool_that_has_yet_to_be_drained():
    theirs = {f"{BURST}.source": "preinstalled"}
    assert rendered(local(theirs | VFIO)).releases[0].values["driver"]["enabled"] is False
    assert judged(NO_BURST, NO_BURST | VFIO)[0].releases[0].values["driver"]["enabled"] is True
    [finding] = Stack(local({f"{DRIVER}.source": "preinstalled"})).plan(local(VFIO)).findings
    assert (finding.dotted, "no NVIDIA driver installed" in finding.reason) == (f"{POOL}.gpu.allocation", True)


def judged(old, new):
    before = rendered(local(old))
    gpus = before.gpus
    state = LiveGpus(gpus.sharing.configs, gpus.modes, gpus.sharing.layouts, before.site.operator.version)
    after = render_site(rendered(local(new)).site, live=state)
    found = judge_gpus(state, after.gpus, after.site.node_pools, after.site.operator)
    return after, [f"{each.severity} {each.dotted}: {each.reason}" for each in found]


DRA, VFIO = {f"{POOL}.gpu.allocation": "dra"}, {f"{POOL}.gpu.allocation": "vfio"}
ALL = "burst, training"
NEXT, SHARED_NEXT = {f"{DRIVER}.version": "580.126.20"}, {f"{VALUES}.driver.version": "580.105.08"}
POLICY, STUCK = f"{VALUES}.driver.upgradePolicy", f"error {DRIVER}: its driver's pods would be replaced"
SPLIT = {f"{POOL}.hosts.replicas": 1, "nodePools.more": {"hosts": {"names": ["gpu-02"]}, "gpu": {}}}
SPLIT |= {"hosts.gpu-02.labels.rack": "b"}
RENAMED = {POOL: REMOVE, "nodePools.other": {"hosts": {"names": ["gpu-01", "gpu-02"]}, "gpu": {}}}
CLASS = DRA | {"gpuClasses.a": {"sharing": "mps", "namespaces": ["ml"]}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (OWN, OWN, []),
        (
            {},
            OWN,
            ["error nodePools: with the first driver for one pool, the operator takes the driver off all"],
        ),
        ({}, OWN | NEWER, ["error nodePools: with the first"]),
        ({}, OWN | {"gpuOperator.values.driver.nvidiaDriverCRD.enabled": True}, ["warning nodePools: with the first"]),
        (NEWER, OWN | NEWER, [f"warning nodePools: the operator replaces the driver of {ALL}"]),
        (OWN, {}, [f"warning {DRIVER}: the operator replaces the driver of this pool"]),
        (
            OWN,
            OWN | DRA,
            [f"warning {POOL}.gpu: drained", f"warning {POOL}.gpu.allocation: pods that ask for nvidia.com/gpu"],
        ),
        ({}, DRA, ["drained", f"the operator replaces the driver of {ALL}", "will no longer be scheduled"]),
        (DRA, {}, ["drained", "pods that ask for a claim"]),
        ({}, VFIO, ["drained", "driver upgrades off, for burst too", "will no longer be scheduled"]),
        ({}, SPLIT, []),
        (OWN, OWN | SPLIT, ["error nodePools.more.hosts: gpu-02 would leave the pool training"]),
        (OWN, RENAMED, ["error nodePools.other.hosts: gpu-01, gpu-02 would leave the pool training"]),
        (
            NO_BURST,
            NO_BURST | RENAMED | {"nodePools.other.gpu.driver.version": "580.95.05"},
            ["takes the driver off all nodes of other"],
        ),
        (
            {},
            SPLIT | {"nodePools.more.gpu.allocation": "dra"},
            ["drained", "replaces the driver", "warning nodePools.more.gpu.allocation: pods that ask for nvidia.com"],
        ),
        (OWN | DRA, NEXT | DRA, [STUCK]),
        (DRA, DRA | SHARED_NEXT, [STUCK]),
        (DRA, DRA | {"nodePools.burst.taints": ["new:NoSchedule"]}, [STUCK]),
        (DRA, DRA | SHARED_NEXT | {f"{POLICY}.drain.enable": True}, [STUCK]),
        (OWN | DRA, NEXT | DRA | {f"{POLICY}.autoUpgrade": False}, [f"warning {DRIVER}: without autoUpgrade"]),
        (OWN | DRA | NEWER, NEXT | DRA | NEWER, [f"warning {DRIVER}: the operator replaces"]),
        (OWN | NEWER, OWN | NEWER | {f"{POLICY}.maxParallelUpgrades": 2}, []),
        (
            OWN | DRA,
            OWN | DRA | {f"{VALUES}.hostPaths.driverInstallDir": "/opt/driver"},
            ["error nodePools: the DRA plugin would look"],
        ),
        (CLASS, CLASS, []),
        (CLASS, DRA, ["warning gpuClasses.a: the class is deleted"]),
        (CLASS, CLASS | {"gpuClasses.a.sharing": REMOVE}, ["warning gpuClasses.a.sharing: its claim gives way"]),
        (CLASS, CLASS | {"gpuClasses.a.sharing": "timeSlicing"}, ["keeps the old sharing"]),
        (CLASS, CLASS | {"gpuClasses.a.namespaces": ["web"]}, ["its claim or template is deleted in ml"]),
        (
            DRA,
            DRA | PACKAGES,
            ["the operator replaces the driver of burst", "error nodePools: the DRA plugin would look"],
        ),
    ],
    ids=str,
)
def test_a_change_names_the_pools_that_it_reaches(old, new, expected):
    said = judged(old, new)[1]
    assert len(said) == len(expected), said
    assert all(words in line for words, line in zip(expected, said, strict=True)), said


def test_a_mode_stays_on_for_the_nodes_that_have_yet_to_leave_it():
    assert judged(VFIO, {})[0].releases[0].values["sandboxWorkloads"]["enabled"]
    assert "dra-driver-nvidia-gpu" in [release.name for release in judged(DRA, {})[0].releases]
    assert "contradicts" in str(judged(VFIO, {"gpuOperator.values.sandboxWorkloads.enabled": False})[0].findings)


def test_a_feature_gate_outlives_its_class_until_the_values_turn_it_off():
    assert judged(CLASS, DRA)[0].releases[1].values["featureGates"] == {"MPSSupport": True}
    after = judged(CLASS, DRA | {"gpuOperator.dra.values.featureGates.MPSSupport": False})[0]
    assert (after.findings, after.releases[1].values["featureGates"]) == ([], {"MPSSupport": False})


@pytest.mark.parametrize(
    ("edits", "rolled", "prepared"),
    [
        ({f"{DRIVER}.version": "590"}, True, True),
        ({f"{POOL}.prepare.kernelArgs": ["iommu=pt"]}, True, True),
        ({f"{DRIVER}.source": "preinstalled"}, True, True),
        ({f"{POOL}.revision": 1}, True, True),
        ({f"{POOL}.rke2.config.debug": True}, True, False),
        ({f"{DRIVER}.version": "580", f"{DRIVER}.toolkitVersion": "1.20.0"}, False, False),
        ({"mirrors.nvidiaPackages.url": "https://example.com", f"{POOL}.prepare.timeout": "1h"}, False, False),
    ],
    ids=str,
)
def test_only_what_changes_a_host_is_rolled_and_the_preview_says_who_may_reboot(edits, rolled, prepared):
    plan = Stack(local(PACKAGES)).plan(local(PACKAGES | edits))
    assert (plan.findings, plan.roll) == ([], [["gpu-01"], ["gpu-02"]] if rolled else [])
    assert ("rebooted if need be: gpu-01, gpu-02" in str(list(notices(plan)))) == prepared


def test_the_revert_of_a_failed_change_may_reboot_too():
    stack = Stack(local())
    stack.up(local({f"{POOL}.prepare.kernelArgs": ["iommu=pt"]}), fails_at="gpu-01")
    assert "gpu-01" in stack.plan(local()).prepared


def test_a_live_node_does_not_go_from_the_operators_driver_to_packages():
    assert "would take the GPUs" in str(Stack(local({"nodePools.burst": REMOVE})).plan(local(PACKAGES)).findings)


def test_a_host_is_prepared_only_in_its_wave():
    node = rendered(local(PACKAGES)).nodes["gpu-01"]
    files, next_one = files_of(node), node.model_copy(update={"revision": 1})
    assert [fault.code for fault in decide(node, live(node), files, True).drift] == ["setup-drift"]
    steps = decide(next_one, live(node), files, True)
    assert (steps.drain, steps.prepare) == (True, {"packages"})
    assert not decide(next_one, live(node, prepared=setup_record(node)), files, True).drain


def test_a_script_is_known_by_its_text_and_one_that_cannot_be_read_is_refused_once(tmp_path):
    def record(name):
        nodes = rendered(local({f"{POOL}.prepare.scripts": [str(tmp_path / name)]})).nodes
        return with_script_digests(nodes, faults)["gpu-01"].setup.record

    faults = []
    for name, content in {"a": b"true\n", "b": b"\xef\xbb\xbftrue\r\n\r\n", "c": b"false\n", "d": b"\xe9"}.items():
        (tmp_path / name).write_bytes(content)
    assert record("a") == record("b") != record("c")
    record("d"), record("missing")
    assert [each.reason for each in faults] == [
        "the script is not UTF-8 text",
        "the script cannot be read: No such file or directory",
    ]
