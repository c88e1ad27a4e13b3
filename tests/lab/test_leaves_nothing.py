"""These look at the whole machine, so no other lab may run beside them."""

import os
import signal
import subprocess
import sys

import pytest

from gpuyard.lab.build import twin_of
from gpuyard.waiting import wait_for
from support.sites import ROOT, stack
from support.stacks import footprint


@pytest.mark.parametrize(
    ("stop", "moment"), [(signal.SIGINT, "cp-2 creating"), (signal.SIGKILL, "Previewing")], ids=["ctrl-c", "kill"]
)
def test_an_interrupted_demo_leaves_no_process_mount_or_namespace(host_tools, tmp_path, stop, moment):
    before = footprint()
    command = [f"{sys.prefix}/bin/gpuyard", "rehearse", "local", "--folder", tmp_path / "lab", "--keep"]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, process_group=0
    ) as demo:
        assert any(moment in line for line in demo.stdout)
        assert footprint() - before
        os.killpg(demo.pid, stop)  # the whole group, as a terminal does
        said = demo.stdout.read()
    assert "Traceback" not in said
    wait_for("the lab to go", lambda: ", ".join(footprint() - before) or None, 30, print, str)


def test_a_lab_that_was_kept_goes_with_down(host_tools, tmp_path):
    before = footprint()
    with twin_of(stack("edge"), tmp_path / "lab", ROOT, host_tools, keep=True):
        pass
    command = [f"{sys.prefix}/bin/gpuyard-lab", "--folder", tmp_path / "lab"]
    assert subprocess.check_output([*command, "run", "--host", "edge-2", "hostname"], text=True) == "edge-2\n"
    subprocess.run([*command, "down"], check=True)
    assert footprint() - before == set()
    assert not (tmp_path / "lab").exists()
