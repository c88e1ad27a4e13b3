import os
import signal
import subprocess
import sys

import pytest

from gpuyard.waiting import wait_for
from support.sites import ROOT
from support.stacks import footprint


@pytest.mark.parametrize(
    ("stop", "moment"), [(signal.SIGINT, "cp-2 creating"), (signal.SIGKILL, "Previewing")], ids=["ctrl-c", "kill"]
)
def test_an_interrupted_demo_leaves_no_process_mount_or_namespace(host_tools, tmp_path, stop, moment):
    before = footprint()
    command = [f"{sys.prefix}/bin/gpuyard-lab", "--folder", tmp_path / "lab", "demo", "--keep"]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as demo:
        assert any(moment in line for line in demo.stdout)
        assert footprint() - before
        os.killpg(demo.pid, stop)  # the whole group, as a terminal does
        said = demo.stdout.read()
    assert "Traceback" not in said
    wait_for("the lab to go", lambda: ", ".join(footprint() - before) or None, 30, print, str)
