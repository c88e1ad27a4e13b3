"""Our tables and values against upstream's own files, and the example sites."""

import json

import pytest
import yaml

from gpuyard.cli.review import review_site
from gpuyard.site import rke2_keys
from gpuyard.site.checks.chart_values import dra_values, operator_values
from support.sites import SHARED, findings, local, needs_shared, rendered

pytestmark = needs_shared


def upstream(name):
    return yaml.safe_load((SHARED / "upstream" / name).read_text())


def test_rke2s_keys_and_types():
    real = json.loads((SHARED / "upstream/rke2-config-keys.json").read_text())
    assert (real["server"], real["agent"]) == (rke2_keys.SERVER_KEYS, rke2_keys.AGENT_KEYS)
    assert set(real["must_match_on_servers"]) == rke2_keys.SAME_ON_ALL_SERVERS


@pytest.mark.parametrize("release", ["v26.3.2", "v26.7.0"])
def test_the_chart_has_every_value_that_we_derive(release):
    def unknown(ours, theirs, place=()):
        for key, value in ours.items():
            if key not in theirs:
                yield (*place, key)
            elif isinstance(value, dict):
                yield from unknown(value, theirs[key], (*place, key))

    assert list(unknown(rendered(local()).releases[0].values, upstream(f"gpu-operator-{release}/values.yaml"))) == []


def test_the_charts_own_defaults_pass_as_a_passthrough():
    assert findings(local({"gpuOperator.values": upstream("gpu-operator-v26.3.2/values.yaml")})) == []


def test_every_value_of_the_newest_chart_and_of_the_dra_driver_is_known():
    assert list(operator_values(upstream("gpu-operator-v26.7.0/values.yaml"), newer=False)) == []
    assert list(dra_values(upstream("dra-driver-nvidia-gpu-v0.4.1/values.yaml"))) == []


def test_the_first_example_site_passes():
    assert review_site(str(SHARED / "sites/first.yaml")).lines() == []


def test_the_managed_example_passes_with_a_warning_about_its_operator():
    [finding] = review_site(str(SHARED / "sites/managed.yaml")).findings
    assert finding.severity == "warning"
    assert "the operator v26.3.2" in finding.reason
