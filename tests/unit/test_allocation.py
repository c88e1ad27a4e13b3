import re

import pytest

from gpuyard.kube.layout import label_changes
from gpuyard.lab.hardware import PRODUCTS
from gpuyard.render.nodes import WantedNode
from gpuyard.render.sharing import Layout
from gpuyard.site import Gpus
from gpuyard.site.gpu_catalog import GPU_MODELS
from gpuyard.site.labels import ALLOCATION_LABELS, DRA_LABEL, PLUGIN_SWITCH
from support.sites import findings, local, rendered

GPU = "nodePools.training.gpu"
DRA, VFIO = {f"{GPU}.allocation": "dra"}, {f"{GPU}.allocation": "vfio"}
CUT = DRA | {f"{GPU}.mig": [{"devices": [0], "profiles": {"3g.40gb": 2}}]}
B300 = {"pciIds": ["0x3182"], "memory": "288Gi", "generation": "blackwell", "mig": [34, 67, 67, 135, 135, 269]}
OWN = {"catalog.gpuModels.b300": B300, "hosts.gpu-01.gpus.model": "NVIDIA B300", "hosts.gpu-02.gpus.model": "b300"}
TWINS = {"catalog.gpuModels": {"a800-pcie": B300, "a800-sxm": B300}}
SECOND = {
    "nodePools.more": {"hosts": {"names": ["gpu-03"]}, "gpu": {"allocation": "dra", "driver": {"source": "packages"}}}
}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        (DRA, {"gpu.nvidia.com": 8}),
        (CUT, {"gpu.nvidia.com": 7, "mig.nvidia.com/3g.40gb": 2}),
        (VFIO, {"nvidia.com/GH100_H100_SXM5_80GB": 8}),
        (VFIO | {"hosts.gpu-01.gpus.pciId": 2331}, {"nvidia.com/GH100_H100_PCIE": 8}),
        (OWN | {f"{GPU}.mig": "all-2g.67gb"}, {"nvidia.com/mig-2g.67gb": 24}),
    ],
    ids=str,
)
def test_what_a_node_offers(edits, expected):
    assert rendered(local(edits)).sharing.layouts["training"]["gpu-01"].resources == expected


@pytest.mark.parametrize(
    ("edits", "place", "words"),
    [
        ({"nodePools.burst.gpu.allocation": "dra"}, "nodePools.burst.gpu.allocation", "launches no node for a claim"),
        ({"nodePools.burst.gpu.allocation": "vfio"}, "nodePools.burst.gpu.allocation", "bare metal"),
        (DRA | {"rke2.version": "v1.34.1+rke2r1"}, f"{GPU}.allocation", "Kubernetes 1.34.2"),
        (DRA | {f"{GPU}.driver.version": "570.172.08"}, f"{GPU}.driver.version", "branch 580"),
        (DRA | {f"{GPU}.timeSlicing.replicas": 2}, f"{GPU}.timeSlicing", "sharing under gpuClasses"),
        (DRA | {"gpuOperator.mode": "existing"}, f"{GPU}.allocation", "mode is existing"),
        (DRA | SECOND, "nodePools.more.gpu.driver.source", "in one place"),
        (
            DRA | {"gpuOperator.dra.values.nvidiaDriverRoot": "/"},
            "gpuOperator.dra.values.nvidiaDriverRoot",
            "contradicts",
        ),
        (
            {"nodePools.training.labels": {DRA_LABEL: "true"}},
            f"nodePools.training.labels.{DRA_LABEL}",
            "allocation: dra",
        ),
        (DRA | {"gpuOperator.namespace": "default"}, "gpuOperator.namespace", "its chart refuses"),
        (
            DRA | {"nodePools.training.labels": {PLUGIN_SWITCH: "true"}},
            f"nodePools.training.labels.{PLUGIN_SWITCH}",
            "sets this label to 'false'",
        ),
        (
            VFIO | {"hosts.gpu-01.labels": {"rack": "a", "nvidia.com/gpu.workload.config": "container"}},
            "hosts.gpu-01.labels.nvidia.com/gpu.workload.config",
            "vm-passthrough",
        ),
        (
            DRA | {"gpuClasses.a.sharing": {"strategy": "mps", "memoryLimit": "10"}},
            "gpuClasses.a.sharing.memoryLimit",
            "Give it a unit",
        ),
        (OWN | {"catalog.gpuModels.b300.memory": "80"}, "catalog.gpuModels.b300.memory", "Give it a unit"),
        (TWINS | {"hosts.gpu-01.gpus.model": "A800"}, "hosts.gpu-01.gpus.model", "Use a800-pcie or a800-sxm"),
        ({"hosts.gpu-01.gpus.model": "NVIDIA A10G"}, "hosts.gpu-01.gpus.model", "Use one of: t4"),
        (VFIO | {"hosts.gpu-01.kind": "vm"}, "hosts.gpu-01.kind", "bare metal"),
        (VFIO | {f"{GPU}.mig": "all-balanced"}, f"{GPU}.mig", "whole card"),
        (VFIO | {f"{GPU}.driver.source": "packages"}, f"{GPU}.driver", "in the VM"),
        (VFIO | OWN, f"{GPU}.allocation", "passthroughName"),
        ({"hosts.gpu-01.gpus.pciId": "20b2"}, "hosts.gpu-01.gpus", "Use 2330 or 2331"),
        ({"gpuClasses.a": {}}, "gpuClasses.a", "gpu.allocation: dra"),
        (DRA | {"gpuClasses.a.minMemory": "94Gi"}, "gpuClasses.a", "They offer: h100-80gb whole"),
        (CUT | {"gpuClasses.a.profile": "1g.10gb"}, "gpuClasses.a", "h100-80gb 3g.40gb"),
        (DRA | {"gpuClasses.a.model": "l4"}, "gpuClasses.a", "no DRA pool has such a device"),
        (DRA | {"gpuClasses.a.minMemory": 40}, "gpuClasses.a", "Give it a unit"),
        (DRA | {"gpuClasses.a.profile": "1g.10gb' || true"}, "gpuClasses.a.profile", "not a MIG profile"),
        (
            DRA | {"gpuClasses.a.sharing": {"strategy": "mps", "interval": "Long"}},
            "gpuClasses.a.sharing",
            "for timeSlicing",
        ),
        (DRA | OWN | {"gpuClasses.a.model": "b300"}, "gpuClasses.a", "productName"),
        (OWN | {"catalog.gpuModels.b300.mig": [1, 2]}, "catalog.gpuModels.b300.mig", "six numbers, or one"),
        (OWN | {"catalog.gpuModels.b300.generation": "rubin"}, "catalog.gpuModels.b300.generation", "choices"),
        (OWN | {f"{GPU}.driver.modules": "proprietary"}, f"{GPU}.driver.modules", "the b300 works only with the open"),
        ({"hosts.gpu-01.gpus.model": "b300"}, "hosts.gpu-01.gpus.model", "catalog.gpuModels"),
    ],
    ids=str,
)
def test_what_cannot_be_allocated_is_refused_at_its_place(edits, place, words):
    [finding] = findings(local(edits))
    assert (finding.dotted, finding.severity, words in str(finding)) == (place, "error", True), str(finding)


def test_a_node_keeps_the_facts_of_a_sites_own_model_in_the_state():
    node = rendered(local(OWN)).nodes["gpu-01"]
    [gpus] = WantedNode.model_validate_json(node.model_dump_json(by_alias=True, exclude_defaults=True)).gpus
    assert (gpus.model, gpus.card.pci_ids, gpus.card.memory) == ("b300", ("3182",), 288)


@pytest.mark.parametrize(
    ("own", "written", "model", "is_own"),
    [
        (["a800-pcie", "a800-sxm"], "a800-pcie", "a800-pcie", True),
        (["a800-pcie", "a800-sxm"], "NVIDIA A800 PCIe", "a800-pcie", True),
        (["a800-sxm", "a800-pcie"], "A800-SXM4", "a800-sxm", True),
        (["h100-80gb"], "NVIDIA H100 PCIe", "h100-80gb", True),
        (["h100-pcie"], "H100 SXM5", "h100-80gb", False),
        (["a100-80gb-pcie"], "a100-80gb", "a100-80gb", False),
    ],
    ids=str,
)
def test_a_spelling_finds_the_closest_of_the_sites_own_models(own, written, model, is_own):
    site = local({"catalog.gpuModels": dict.fromkeys(own, B300), "hosts.gpu-01.gpus.model": written})
    [gpus] = rendered(site).nodes["gpu-01"].gpus
    assert (gpus.model, gpus.spec is not None) == (model, is_own)


@pytest.mark.parametrize(
    "edits",
    [
        {"gpuOperator.values.hostPaths.driverInstallDir": "/opt/driver"},
        {f"{GPU}.driver.source": "preinstalled", "gpuOperator.dra.values.nvidiaDriverRoot": "/opt/driver"},
    ],
    ids=str,
)
def test_the_dra_plugin_looks_where_the_values_put_the_driver(edits):
    assert rendered(local(DRA | edits)).releases[1].values["nvidiaDriverRoot"] == "/opt/driver"


def test_a_shared_class_gets_one_claim_and_its_feature_gate_and_the_others_a_template():
    sharing = {"strategy": "mps", "threadPercentage": 25}
    classes = {
        "one": {"profile": "3g.40gb", "sharing": sharing, "namespaces": ["ml"]},
        "each": {"namespaces": ["a", "b"]},
    }
    rendering = rendered(local(CUT | {"gpuClasses": classes}))
    ours = [each for each in rendering.manifests if each["apiVersion"] == "resource.k8s.io/v1"]
    kinds = ["DeviceClass", "ResourceClaimTemplate", "ResourceClaimTemplate", "DeviceClass", "ResourceClaim"]
    assert [each["kind"] for each in ours] == kinds
    assert ours[3]["spec"]["config"][0]["opaque"]["parameters"] == {
        "apiVersion": "resource.nvidia.com/v1beta1",
        "kind": "MigDeviceConfig",
        "sharing": {"strategy": "MPS", "mpsConfig": {"defaultActiveThreadPercentage": 25}},
    }
    values = rendering.releases[1].values
    assert (values["featureGates"], values["nvidiaDriverRoot"]) == ({"MPSSupport": True}, "/run/nvidia/driver")
    assert "team" in [each["key"] for each in values["kubeletPlugin"]["tolerations"]]


@pytest.mark.parametrize(
    "product",
    [
        *PRODUCTS.values(),
        *(f"NVIDIA {name}" for name in ("A10", "A30", "A40", "L4", "L40S", "B200", "GB10", "H200")),
        "NVIDIA A100 80GB PCIe",
        "NVIDIA H100 PCIe",
        "NVIDIA H100 NVL",
        "NVIDIA RTX PRO 6000 Blackwell Server Edition",
    ],
)
def test_a_products_name_matches_its_own_model_and_no_other(product):
    assert [name for name, card in GPU_MODELS.items() if re.search(card.product, product)] == [
        Gpus(model=product).model
    ]


@pytest.mark.parametrize("written", ["H100 80 GB", "h100_80g", "H100-80GiB", "H100 SXM5 80GB", "h10080gb"])
def test_common_spellings(written):
    assert Gpus(model=written).model == "h100-80gb"


ON_DRA, ON_VFIO = ALLOCATION_LABELS["dra"], ALLOCATION_LABELS["vfio"]


@pytest.mark.parametrize(
    ("present", "wanted", "changes"),
    [
        (ON_DRA | {DRA_LABEL: "paused-for-driver-upgrade"}, ON_DRA, {}),
        (ON_DRA, {}, dict.fromkeys(ON_DRA)),
        (ON_VFIO | {PLUGIN_SWITCH: "true"}, ON_VFIO, {}),
        ({PLUGIN_SWITCH: "false", DRA_LABEL: "true"}, {}, {}),
    ],
)
def test_the_operators_and_other_peoples_labels_are_left_alone(present, wanted, changes):
    assert label_changes({"metadata": {"labels": present}}, Layout(labels=wanted)) == changes
