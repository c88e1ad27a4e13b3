"""A lab removes its own folder, and no other."""

import os

import pytest

from gpuyard.lab.build import empty_lab
from gpuyard.lab.sandbox import Sandbox
from gpuyard.waiting import Failure
from support.sites import ROOT


@pytest.fixture(autouse=True)
def no_namespaces(monkeypatch):
    def refuse(*_):
        raise Failure("cannot make the lab's namespaces")

    monkeypatch.setattr(Sandbox, "start", refuse)


def refusal(folder):
    with pytest.raises(Failure) as caught, empty_lab(folder, ROOT, None):
        pass
    return str(caught.value)


@pytest.mark.parametrize("content", [b"", b"#!/bin/sh\nexec true\n", b"\x7fELF\xff"])
def test_a_users_folder_stays_although_it_has_a_file_named_sandbox(tmp_path, content):
    (tmp_path / "sandbox").write_bytes(content)
    assert "is no lab" in refusal(tmp_path)
    assert (tmp_path / "sandbox").read_bytes() == content


def test_neither_a_killed_lab_nor_one_that_could_not_start_is_in_the_way(tmp_path):
    (folder := tmp_path / "lab").mkdir()
    (folder / "sandbox").write_text(f"{2**30} 1")
    assert [refusal(folder), refusal(folder)] == ["cannot make the lab's namespaces"] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="it is about sudo")
def test_root_leaves_no_folder_of_its_own_in_a_users_project(tmp_path):
    os.chown(tmp_path, 1000, 1000)
    refusal(tmp_path / ".gpuyard/lab")
    assert (tmp_path / ".gpuyard").stat().st_uid == 1000
