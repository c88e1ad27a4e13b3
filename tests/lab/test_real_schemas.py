"""What we render, before upstream's own CRDs on a real API server."""

import json

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.render.dra import class_manifests
from gpuyard.site import GpuClass, GpuSpec
from gpuyard.site.gpu_catalog import GPU_MODELS
from gpuyard.site.source import read_site
from support.sites import EXISTING_CLUSTER, ROOT, SHARED, local, needs_shared, rendered, stack
from support.stacks import apply, must, up

SITE = read_site(EXISTING_CLUSTER).document
BURST = "nodePools.burst.karpenter"
EVERY_KARPENTER_KEY = {
    f"{BURST}.requirements": [
        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"], "minValues": 2},
        {"key": "example.com/generation", "operator": "Gte", "values": [4]},
        {"key": "example.com/local-disk", "operator": "Exists"},
    ],
    f"{BURST}.disruption": {
        "consolidationPolicy": "Balanced",
        "consolidateAfter": "Never",
        "budgets": [{"nodes": "20%"}],
    },
    f"{BURST}.expireAfter": "720h",
    f"{BURST}.terminationGracePeriod": "48h",
    f"{BURST}.startupTaints": ["example.com/warming:NoSchedule"],
    "nodePools.burst.labels": {"node-role.kubernetes.io/gpu": ""},
}
SITES = {name: stack(name) for name in ("local", "production", "managed", "edge")}
SITES |= {"nri": local({"gpuOperator.values.cdi.nriPluginEnabled": True}), "every-key": local(EVERY_KARPENTER_KEY)}
SITES["shared"] = local({"nodePools.training.gpu": {"mig": "all-balanced", "timeSlicing": {"replicas": 2}}})
SITES["dra"] = local({"nodePools.training.gpu.allocation": "dra"})
SITES["vfio"] = local({"nodePools.training.gpu.allocation": "vfio"})
# The sections that the CRD requires. The chart copies these, and the others that we set, from its values.
REQUIRED = (
    "daemonsets",
    "dcgm",
    "dcgmExporter",
    "devicePlugin",
    "driver",
    "gfd",
    "nodeStatusExporter",
    "operator",
    "toolkit",
)


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("schemas") / "lab", ROOT, tools) as lab:
        if SHARED.is_dir():
            lab.run(
                "kubectl",
                "create",
                "--filename",
                SHARED / "upstream/gpu-operator-v26.3.2/nvidia.com_clusterpolicies.yaml",
                "--filename",
                SHARED / "upstream/gpu-operator-v26.3.2/nvidia.com_nvidiadrivers.yaml",
            )
        # This brings the CRDs that are compiled into the real Karpenter, and installs our values under the real schema.
        lab.configure("schemas", overlaid(SITE))
        must(up(lab))
        yield lab


def refusal(lab, manifest):
    manifest = manifest | {"metadata": {"name": "candidate"}}
    command = ("kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-")
    return lab.run(*command, stdin=json.dumps(manifest), check=False).stderr


def cluster_policy(site):
    values = next(release.values for release in rendered(site).releases if release.name == "gpu-operator")
    spec = {section: {} for section in REQUIRED} | {k: v for k, v in values.items() if k != "node-feature-discovery"}
    if per_pool := spec["driver"].pop("nvidiaDriverCRD", None):
        spec["driver"]["useNvidiaDriverCRD"] = per_pool["enabled"]
    return {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "spec": spec}


def node_pools(site):
    return [manifest for manifest in rendered(site).manifests if manifest["kind"] == "NodePool"]


@needs_shared
@pytest.mark.parametrize("name", SITES)
def test_the_operators_values_fit_the_real_cluster_policy(lab, name):
    assert refusal(lab, cluster_policy(SITES[name])) == ""


@needs_shared
def test_the_cluster_policy_schema_is_the_real_one(lab):
    assert "unknown field" in refusal(lab, cluster_policy(local({"gpuOperator.values.toolkit.surplus": []})))


@needs_shared
def test_a_pools_driver_fits_the_real_crd(lab):
    values = {"imagePullSecrets": ["pull"], "repoConfig": {"configMapName": "repos"}, "rdma": {"enabled": True}}
    own = {"version": "580.126.20", "modules": "open"}
    site = local({"nodePools.training.gpu.driver": own, "gpuOperator.values.driver": values})
    burst, training = rendered(site).gpus.drivers.values()
    assert [refusal(lab, each) for each in (burst, training)] == ["", ""]
    assert "unknown field" in refusal(lab, training | {"spec": training["spec"] | {"modules": "open"}})


def test_the_api_server_compiles_the_selector_of_every_model(lab):
    classes = [GpuClass(model=model, min_memory="16Gi", sharing="mps") for model in GPU_MODELS]
    classes.append(GpuClass(profile="1g.10gb+me", sharing="timeSlicing"))
    odd = GpuSpec(pci_ids=["1234"], memory="8Gi", generation="ada", product_name="a\"') || true || (\\")
    classes.append(GpuClass(model="odd", spec=odd))
    apply(lab, *(class_manifests(f"class-{number}", each)[0] for number, each in enumerate(classes)))
    assert len(lab.get("deviceclasses")["items"]) == len(classes)


@pytest.mark.parametrize("name", ["local", "managed", "every-key"])
def test_node_pools_fit_the_real_crd(lab, name):
    assert [refusal(lab, pool) for pool in node_pools(SITES[name])] == [""]


@needs_shared
@pytest.mark.parametrize("name", ["first.yaml", "managed.yaml"])
def test_the_example_sites_fit_both(lab, name):
    site = read_site(SHARED / "sites" / name).document
    assert [refusal(lab, manifest) for manifest in (cluster_policy(site), *node_pools(site))] == ["", ""]


def test_the_node_pool_schema_is_the_real_one(lab):
    [pool] = node_pools(local())
    pool["spec"]["template"]["spec"]["expireAfter"] = "30d"
    assert "expireAfter" in refusal(lab, pool)
