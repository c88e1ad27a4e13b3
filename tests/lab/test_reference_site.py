"""The example of a production site, with its three servers and its virtual IP."""

import json

from gpuyard.kube.gpus import gpu_resources
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import eventually, nodes_by_name
from gpuyard.site.source import read_site
from support.pods import node_of, start_pod
from support.sites import REMOVE, ROOT, SHARED, edited, needs_shared
from support.stacks import gpuyard, must, output, up

GPU, SMALLEST = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"


@needs_shared
def test_its_pools_come_up_and_take_pods_and_a_claim(host_tools, tmp_path):
    site = read_site(SHARED / "sites/reference.yaml").document
    with twin_of(site, tmp_path / "lab", ROOT, host_tools) as lab:
        lab.configure("reference", overlaid(site))
        must(up(lab, "--policy-pack", "policies"))
        (lab.folder / "hardware/load.json").write_text(json.dumps({"embeddings": {"gpu": 180}}))
        serving = ("deployment", "embeddings", "--namespace=inference")
        eventually(lab, "a third pod", lambda: lab.get(*serving)["status"].get("readyReplicas") == 3)
        _pass_the_upstream_schemas(lab)
        assert {name: its for name, node in nodes_by_name(lab).items() if (its := gpu_resources(node))} == {
            "gpu-01": {GPU: 8},
            "gpu-02": {GPU: 8},
            "gpu-04": {SMALLEST: 7, "nvidia.com/mig-2g.20gb": 2, "nvidia.com/mig-3g.40gb": 1},
            "gpu-05": {GPU: 4},
        }
        placement = output(lab, "pools")
        for pool, resource in {"training": GPU, "inference": SMALLEST, "notebooks": GPU}.items():
            start_pod(lab, pool, placement[pool], gpu=resource)
            assert node_of(lab, pool)["metadata"]["labels"]["gpuyard.io/pool"] == pool
        must(up(lab, "--expect-no-changes"))

        small = {"model": "a100-80gb", "profile": "2g.20gb", "namespaces": ["default", "inference"]}
        edits = {"nodePools.inference.gpu.allocation": "dra", "gpuClasses.small": small}
        edits |= {
            "inferenceServices.embeddings.gpu": {"class": "small"},
            "inferenceServices.embeddings.autoscaling": REMOVE,
        }
        lab.configure("reference", edited(overlaid(site), edits))
        must(up(lab))
        start_pod(lab, "claims", placement["inference"], claim=output(lab, "gpuClaims")["small"])
        assert node_of(lab, "claims")["metadata"]["name"] == "gpu-04"

        lab.on_host("cp-2", "ip", "rule", "add", "to", "192.0.2.11", "ipproto", "tcp", "dport", "2379", "prohibit")
        passed, said = gpuyard(lab, "doctor", "reference")
        assert (passed, said.count(": error: ")) == (False, 1), said
        assert "cp-2 cannot reach cp-1 (192.0.2.11) on TCP 2379" in said


def _pass_the_upstream_schemas(lab):
    files = SHARED.glob("upstream/prometheus-operator-*/*.yaml")
    lab.run("kubectl", "apply", "--server-side", "--force-conflicts", *(f"--filename={file}" for file in files))
    manifests = json.loads(lab.run("gpuyard", "render", "reference", "--json").stdout)["manifests"]
    assert {"ServiceMonitor", "PrometheusRule", "HorizontalPodAutoscaler"} < {each["kind"] for each in manifests}
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    options = ("--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--filename=-")
    lab.run("kubectl", "apply", *options, stdin=listing)
