"""What is Cloud Director's own, on its mock."""

import pytest

from support.platform_runs import INFRA, up, vms

pytestmark = pytest.mark.usefixtures("in_a_project")


def test_a_size_is_set_and_a_flavour_is_a_sizing_policy():
    made = vms("vcd", {f"{INFRA}.size": "gold", "~.catalog": "public", "~.catalogOrg": "provider"})
    server, worker = made["cp-1"], made["infra-1"]
    assert (server["cpus"], server["memory"], server["overrideTemplateDisks"][0]["sizeInMb"]) == (4, 16384, 81920)
    assert (worker["sizingPolicyId"], worker.keys() & {"cpus", "memory"}) == ("policy:gold", set())


def test_cloud_init_alone_sets_the_guest_up():
    vm = up("vcd").all("Vm")["infra-1"]
    assert (vm.inputs["customization"], vm.inputs["networks"][0]["ip"]) == ({"enabled": False}, "192.0.2.40")
    assert "extraConfigs" in vm.request.additionalSecretOutputs
