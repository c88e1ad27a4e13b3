"""A group's `options`, read by the types of its platform's SDK."""

import pytest

from gpuyard.site.checks.platforms import DECIDED
from gpuyard.site.findings import bare
from support.platform_runs import CP, INFRA, on_each, refusal
from support.platforms import site_on, stack_on

pytestmark = [pytest.mark.usefixtures("in_a_project"), pytest.mark.filterwarnings("ignore:openstack.index/")]


def test_faulty_options_are_refused_together():
    options = {
        "nestedHvEnable": True,
        "bootDelay": True,
        "tags": "a",
        "extraConfig": {"pciPassthru.use64bitMMIO": True},
        "disks": [{"size": 10, "unitNumer": 1}, "big"],
        "cpuLimit": 1,
        "cpu_limit": 2,
    }
    edits = {f"{INFRA}.options": options, f"{CP}.options": {"hardwareVersion": {"secret": "licence"}}}
    said = refusal(stack_on("vsphere"), site_on("vsphere", edits)).splitlines()[1:]
    assert [line.partition(".options.")[2] for line in said] == [
        "hardwareVersion: expected a whole number. Write one, such as 2.",
        "nestedHvEnable: the platform has no such argument. Use nestedHvEnabled, if that is what you meant.",
        "bootDelay = true: expected a whole number. Write one, such as 2.",
        'tags = "a": expected a list. Write it as [first, second].',
        "extraConfig.pciPassthru.use64bitMMIO = true: expected text. Put it in quotes.",
        "disks[0].unitNumer: the platform has no such argument. Use unitNumber, if that is what you meant.",
        "disks[0].label: it is required. Add it.",
        'disks[1] = "big": expected keys and values. Write it as {key: value}.',
        "cpu_limit: it is given twice. Keep only cpuLimit.",
    ]


@on_each
def test_every_argument_of_the_sdk_can_be_read_and_those_that_we_decide_exist(platform):
    from gpuyard.resources.machines.loading import platform_of
    from gpuyard.resources.machines.options import read_options
    from gpuyard.site.parse import parse_site

    provider = parse_site(site_on(platform)).site.machine_providers["vcenter"]
    arguments = platform_of("vcenter", provider).vm_arguments
    names, faults = list(arguments.__init__.__annotations__), []
    read_options(dict.fromkeys(names, 1.5), arguments, (), faults)
    assert [fault.place[0] for fault in faults] == names
    assert {bare(path.partition(".")[0]) for path in DECIDED[platform]} <= set(map(bare, names))
