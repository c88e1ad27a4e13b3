"""GpuMonitoring on the real engine, with no cluster."""

import json

import pytest

from gpuyard.lab.build import empty_lab
from support.sites import ROOT, local, rendered
from support.stacks import use_program

RELEASE, OURS = "kubernetes:helm.sh/v3:Release", "kubernetes:monitoring.coreos.com/v1:"


@pytest.fixture
def lab(tools, tmp_path):
    with empty_lab(tmp_path / "lab", ROOT, tools) as lab:
        yield lab


def previewed(lab):
    steps = [step["newState"] for step in json.loads(lab.run("pulumi", "preview", "--json").stdout)["steps"]]
    return {(step["type"], step["urn"].rpartition("::")[2]): step for step in steps}


def test_a_site_gets_what_is_rendered_after_the_crds_and_hides_its_secret(lab):
    site = local({"monitoring.values.grafana.adminPassword": {"secret": "grafana"}})
    lab.configure("watched", site)
    lab.set_secret("grafana", "hunter2")
    steps = previewed(lab)

    for kind in ("ServiceMonitor", "PrometheusRule"):
        [manifest] = [each for each in rendered(site).manifests if each["kind"] == kind]
        step = steps[OURS + kind, f"monitoring/{manifest['metadata']['name']}"]
        assert step["inputs"]["spec"] == manifest["spec"]
        assert steps[RELEASE, "monitoring"]["urn"] in step["dependencies"]
        assert step["retainOnDelete"]
    counters = steps[RELEASE, "gpu-operator"]["inputs"]["values"]["dcgmExporter"]["config"]["name"]
    assert ("kubernetes:core/v1:ConfigMap", counters) in steps
    assert "hunter2" not in json.dumps(list(steps.values()))


def test_it_works_alone_and_asks_for_the_crds_first(lab):
    lab.configure("alone", local())
    use_program(lab, "monitoring_alone.py")
    steps = previewed(lab)
    monitor = steps[f"{OURS}ServiceMonitor", "monitoring/gpuyard-dcgm-exporter"]
    assert steps["command:local:Command", "watch/require"]["urn"] in monitor["dependencies"]
    assert RELEASE not in {kind for kind, _ in steps}
