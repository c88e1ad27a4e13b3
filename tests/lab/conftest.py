import os
import sys

import pytest

from gpuyard.lab.tools import install_tools
from support.sites import NO_SHARED


@pytest.fixture(scope="session")
def tools():
    if sys.platform != "linux":
        pytest.skip("the lab needs Linux")
    return install_tools()


@pytest.fixture(scope="session")
def host_tools(tools):
    if tools.host_image is None:
        pytest.skip("the lab's hosts need root")
    return tools


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("GPUYARD_REQUIRE_LAB") and NO_SHARED not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"GPUYARD_REQUIRE_LAB allows no skip: {report.longrepr}"
    return report
