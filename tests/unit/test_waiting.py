import pytest

from gpuyard.waiting import Failure, Unreachable, wait_for


def test_a_wait_outlasts_an_outage_and_reports_each_state_once(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    answers, reports = iter([Unreachable("no route"), "starting", "starting", None]), []

    def obstacle():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    wait_for("it", obstacle, 3600, reports.append, str)
    assert reports == ["waiting for it: no route", "waiting for it: starting"]


def test_a_wait_ends_with_the_last_obstacle_and_the_logs():
    with pytest.raises(Failure, match="gave up on it after 0s: starting\nthe log"):
        wait_for("it", lambda: "starting", 0, print, lambda: "the log")
