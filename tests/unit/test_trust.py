"""The site's CAs reach the `pulumi` that gpuyard's commands run."""

import os
import shutil

import pytest

from gpuyard.cli.stack import Stack
from support.certificates import certificate
from support.checking import written
from support.sites import ROOT, stack


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copy(ROOT / "Pulumi.yaml", tmp_path)
    written(tmp_path / "bin/pulumi", '#!/bin/sh\ncat "$SSL_CERT_FILE" >trusted\n').chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("SSL_CERT_FILE", str(written(tmp_path / "public.pem", certificate("Public")[0])))
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "company.pem", certificate("Company")[0])
    return tmp_path


@pytest.mark.parametrize("run", [Stack.call, Stack.quietly])
@pytest.mark.parametrize("ca_files", [[], ["company.pem"]])
def test_they_are_trusted_beside_the_machines_own(project, run, ca_files):
    written(project / "stacks/Pulumi.ams1.yaml", {"config": {"gpuyard:site": stack("vsphere", {"caFiles": ca_files})}})
    run(Stack("ams1"), "preview")
    expected = "".join((project / name).read_text() for name in (*ca_files, "public.pem"))
    assert (project / "trusted").read_text() == expected
