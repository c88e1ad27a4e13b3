"""Previews on the real engine, in a lab with no host and no cluster."""

import json
import os

import pytest
import yaml

from gpuyard.lab.build import empty_lab
from gpuyard.lab.tools import NEWER_ENGINE
from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.node_files import node_files
from gpuyard.site.fields import secrets_in
from gpuyard.site.source import read_site
from support.pins import PINNED, STATE, hold
from support.sites import ROOT, local, rendered, stack
from support.stacks import gpuyard, must, must_fail, pulumi


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with empty_lab(tmp_path_factory.mktemp("preview") / "lab", ROOT, tools) as lab:
        yield lab


def test_the_engine_is_the_one_that_was_asked_for(lab):
    newer = lab.run("pulumi", "version").stdout.strip() == f"v{NEWER_ENGINE}"
    assert newer == bool(os.environ.get("GPUYARD_NEWER_ENGINE"))


@pytest.mark.parametrize(("name", "nodes"), [("local", 6), ("production", 10), ("edge", 2)])
def test_a_shipped_stack_previews_before_any_cluster_exists_and_dials_no_host(lab, name, nodes):
    dialled, ssh = lab.folder / "dialled", lab.folder / "bin" / "ssh"
    ssh.write_text(f"#!/bin/sh\ntouch {dialled}\n")
    ssh.chmod(0o755)
    (lab.project / f"stacks/Pulumi.{name}.yaml").write_bytes((ROOT / f"stacks/Pulumi.{name}.yaml").read_bytes())
    lab.run("pulumi", "stack", "init", name)

    steps = [step["newState"] for step in json.loads(lab.run("pulumi", "preview", "--json").stdout)["steps"]]

    by_name = {(step["type"], step["urn"].rpartition("::")[2]): step.get("inputs", {}) for step in steps}
    assert by_name["kubernetes:helm.sh/v3:Release", "gpu-operator"]["version"] == "v26.3.3"
    assert (("kubernetes:karpenter.sh/v1:NodePool", "burst") in by_name) == (name == "local")
    assert sum(host in stack(name)["hosts"] for _, host in by_name) == nodes
    assert not dialled.exists()
    assert "gpuyard@" in must(pulumi(lab, "preview", "--policy-pack", "policies"))


def test_a_faulty_site_is_refused_whole(lab):
    lab.configure(
        "faulty", local({"enviroment": "x", "hosts.app-1.address": "192.0.2.11", "ssh.password": {"secret": "s"}})
    )
    said = must_fail(pulumi(lab, "preview"))
    assert all(words in said for words in ("Use environment", "has the same address", "no secret named 's'"))


@pytest.mark.parametrize("project", ["renamed", "gpuyard"])
def test_a_section_that_has_slipped_out_of_the_site_is_refused(lab, project, request):
    settings = (ROOT / "Pulumi.yaml").read_text()
    request.addfinalizer(lambda: (lab.project / "Pulumi.yaml").write_text(settings))
    (lab.project / "Pulumi.yaml").write_text(settings.replace("name: gpuyard", f"name: {project}"))
    lab.configure(f"slipped-in-{project}", local())
    lab.run("pulumi", "config", "set", "--path", "gpuOperator.mode", "existing")
    assert "gpuOperator: it is outside the site" in must_fail(pulumi(lab, "preview"))


def test_a_stack_without_a_site_is_not_an_empty_site(lab):
    lab.run("pulumi", "stack", "init", "blank")
    assert "has no site" in must_fail(pulumi(lab, "preview"))


def test_the_site_may_be_a_file(lab):
    (lab.project / "site.yaml").write_text(yaml.safe_dump(stack("edge")))
    lab.configure("in-a-file", "site.yaml")
    assert "edge-2" in must(pulumi(lab, "preview"))


def test_the_engine_reads_a_stack_file_as_the_cli_does(lab):
    def save(labels):
        site = f"  gpuyard:site:\n    extends: base.yaml\n    nodePools: {{default: {{labels: {labels}}}}}\n"
        file.write_text(f"{salt}config:\n{site}", "utf-16", newline="\r\n")
        return pulumi(lab, "preview", "--json"), gpuyard(lab, "render", "saved", "--json")

    (lab.project / "stacks/base.yaml").write_text(yaml.safe_dump(stack("edge")))
    lab.run("pulumi", "stack", "init", "saved")
    salt = (file := lab.project / "stacks/Pulumi.saved.yaml").read_text()
    assert all("YAML would change this number" in must_fail(outcome) for outcome in save("{v: 580.10}"))
    assert all("day=2026-01-02" in said or '"2026-01-02\\"' in said for said in map(must, save("{day: 2026-01-02}")))


def test_a_secret_encrypted_inside_the_site_is_refused(lab):
    lab.configure("inline", local())
    lab.run("pulumi", "config", "set", "--secret", "--path", "gpuyard:site.karpenter.values.key", stdin="hunter2")
    assert "would reach the state in plain text" in must_fail(pulumi(lab, "preview"))


@pytest.mark.parametrize("file", sorted(PINNED.glob("*.yaml")), ids=lambda file: file.stem)
def test_this_version_asks_of_a_site_just_what_earlier_ones_did(lab, file):
    """Otherwise upgrading gpuyard would show as a change."""
    site = read_site(file).document
    lab.configure(site["name"], site)
    for name in {name for _, name in secrets_in(rendered(site).site.as_written)}:
        lab.set_secret(name, "a secret")
    steps = [step["newState"] for step in json.loads(lab.run("pulumi", "preview", "--json").stdout)["steps"]]
    for step in (step for step in steps if step["urn"].endswith("/lock")):
        # It has its VM's ID, which a preview makes up.
        environment = step["inputs"]["environment"]
        environment["GPUYARD_UPSTREAM"] = json.loads(environment["GPUYARD_UPSTREAM"])[0]
    found = {
        step["urn"].split("::", 2)[2]: fingerprint(step.get("inputs", {}))
        for step in steps
        if "::default_" not in step["urn"] and not step["type"].startswith("pulumi:providers")
    }
    found |= {f"files of {name}": fingerprint(node_files(node, str)) for name, node in rendered(site).nodes.items()}
    hold(file.with_suffix(".json"), found, STATE)
