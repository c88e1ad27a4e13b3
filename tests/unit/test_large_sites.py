"""What would break, or grow faster than the site, with a thousand hosts. These count; `make bench` times."""

import json
import os
import subprocess
import sys
import threading

import pytest
from pulumi.runtime import resource_cycle_breaker

from gpuyard.cli.review import review_site
from gpuyard.host.parallel import on_each
from gpuyard.site import HostSsh
from gpuyard.tasks.cluster import TakeSnapshot
from gpuyard.tasks.history import History
from gpuyard.tasks.progress import Progress
from gpuyard.tasks.protocol import ATTEMPT, TASK, request_variables
from gpuyard.tasks.tokens import RotateTokens
from gpuyard.waiting import Failure
from support.large_sites import production_of
from support.mocked_stack import MockedStack
from support.platforms import Vcenter
from support.sites import edited, findings

LONGEST_VARIABLE = 128 * 1024
LOGINS = {f"gpu-{n}": HostSsh(address=f"gpu-{n}.example.com", host_key=f"ssh-rsa {'A' * 540}") for n in range(1000)}


def test_a_request_too_long_for_one_variable_reaches_its_task_and_the_next_run(tmp_path):
    task = RotateTokens(cluster="big", rotation=1, agents=LOGINS)
    environment = {TASK: task.kind, ATTEMPT: "1", **request_variables(task.encode())}
    state = {"urn::a::b::big": {"type": "command:local:Command", "outputs": {"environment": environment}}}
    assert History(state).last_request(RotateTokens, "big") == task

    # With no ssh on the PATH it dials nothing, and says so of each host.
    environment |= {"PATH": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "gpuyard.tasks"]
    said = subprocess.run(command, env=environment, input="", capture_output=True, text=True).stderr
    assert "(1000 of 1000)" in said
    assert "- gpu-999: there is no ssh" in said


def test_a_short_request_has_one_variable():
    request = TakeSnapshot(name="a", servers={}).encode()
    assert request_variables(request) == {"GPUYARD_REQUEST": request}


def test_all_that_a_task_reports_fits_the_variable_that_brings_it_back(capsys):
    report = Progress({"token": "hunter2"})
    for _ in range(1000):
        report("hunter2 " + "ü" * 100_000)
    said = capsys.readouterr().err
    assert len(said.encode()) < LONGEST_VARIABLE - 100
    assert said.startswith("[secret] ü")
    assert said.endswith("going on, without further reports\n")


@pytest.mark.parametrize(("size", "inline", "refused"), [(500, True, False), (1000, True, True), (1000, False, False)])
def test_a_site_too_large_for_a_stacks_config_must_be_a_file(tmp_path, size, inline, refused):
    site, file = production_of(size), tmp_path / "site.yaml"
    file.write_text(json.dumps(site))
    (stack := tmp_path / "Pulumi.big.yaml").write_text(
        json.dumps({"config": {"gpuyard:site": site if inline else str(file)}})
    )
    assert ["Move it to a file" in line for line in review_site(str(stack)).lines()] == [True] * refused


def test_the_pod_range_that_is_suggested_is_large_enough():
    [finding] = findings(edited(production_of(257), {"rke2.podCidr": "10.64.0.0/16"}))
    assert finding.remedy.endswith("/15")


def test_the_sdks_search_for_cycles_grows_no_faster_than_the_site(tmp_path, monkeypatch):
    """It recurses, too, so a roll of a thousand nodes in one chain would overflow Python's stack."""
    monkeypatch.chdir(tmp_path)
    visits, original = [], resource_cycle_breaker._deps
    monkeypatch.setattr(resource_cycle_breaker, "_deps", lambda each: visits.append(each) or original(each))

    def visits_in_a_roll(size):
        stack = MockedStack(Vcenter(), {}).up(production_of(size))
        visits.clear()
        stack.up(edited(production_of(size), {"rke2.version": "v1.35.8+rke2r1"}))
        assert [urn.rpartition("::")[2] for urn in stack.all("Command")["gpu-0003"].request.dependencies].count(
            "gpu-0002"
        ) == 1
        return len(visits)

    # The count moves by a tenth with the order in which the registrations are answered.
    few, many = (visits_in_a_roll(size) / size for size in (12, 60))
    assert many <= 1.3 * few


def test_a_nodes_registration_carries_its_source_position_and_not_the_whole_stack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = MockedStack(Vcenter(), {}).up(production_of(6)).all("Command")["gpu-0002"].request
    assert request.sourcePosition.uri.endswith("/resources/run.py")
    assert len(request.stackTrace.frames) == 2
    assert not hasattr(sys, "tracebacklimit")


def test_work_on_many_hosts_is_bounded_and_reported_as_each_ends():
    running, most, reports = set(), [], []
    together, other_reported = threading.Barrier(3, timeout=60), threading.Event()

    def work(name):
        running.add(name)
        most.append(len(running))
        if name in "abc":
            together.wait()
        if name == "a":
            assert other_reported.wait(60)
        running.remove(name)
        if name == "e":
            raise Failure("no route")

    def report(line):
        reports.append(line)
        other_reported.set()

    results, failures = on_each("abcdefghi", work, 3, report=report, done="seen")
    assert (list(results), failures, max(most)) == (list("abcdfghi"), ["- e: no route"], 3)
    assert not reports[0].startswith("a")
    assert sorted(line.partition(" (")[0] for line in reports) == [
        f"{n}: {'failed' if n == 'e' else 'seen'}" for n in "abcdefghi"
    ]
    assert reports[-1].endswith("(9 of 9)")
