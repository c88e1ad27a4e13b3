"""The generated files are current, and the schema agrees with the models."""

import json
import re

import pytest
from jsonschema import Draft7Validator
from pydantic import ValidationError

from gpuyard.cli.reference.__main__ import FILES
from gpuyard.cli.reference.shapes import keys_of, places
from gpuyard.site.extends import Layer
from gpuyard.site.parse import parse_site
from support.sites import ROOT, SHARED, edited, local, needs_shared

SCHEMA = json.loads((ROOT / "docs" / "site.schema.json").read_text())
VALUES = [True, False, 2, "2", "text", "mps", "a=b:NoSchedule", ["text"], {}, [{}], {"secret": "a"}, {"model": "l4"}]
VALUES += ["nvidia.com/gpu:NoSchedule", "nvidia.com/gpu=present:NoSchedule"]


def faults(document):
    return [error.message for error in Draft7Validator(SCHEMA).iter_errors(document)]


@pytest.mark.parametrize("name", FILES)
def test_a_generated_file_is_current(name):
    if (ROOT / name).read_text(encoding="utf-8") != FILES[name]():
        pytest.fail(f"{name} is out of date: run make generated")


def test_the_schema_is_one():
    Draft7Validator.check_schema(SCHEMA)


def test_every_key_is_described():
    assert [(model, key.name) for model in places() for key in keys_of(model) if not key.description] == []


def test_every_link_in_the_reference_leads_to_one_heading():
    page = FILES["docs/reference.md"]()
    anchors = [re.sub(r"\W", "", heading).lower() for heading in re.findall(r"^##+ (.*)", page, re.MULTILINE)]
    assert {anchors.count(target) for target in re.findall(r"\(#(.*?)\)", page)} == {1}


@pytest.mark.parametrize(
    "file",
    [
        *sorted((ROOT / "stacks").glob("Pulumi.*.yaml")),
        *(pytest.param(SHARED / "sites" / name, marks=needs_shared) for name in ("first.yaml", "managed.yaml")),
    ],
    ids=lambda file: file.name,
)
def test_an_example_is_accepted_as_a_stack_file_and_as_a_site(file):
    layer = Layer.of(file)
    assert faults(layer.text.data) + faults(layer.document) == []


@pytest.mark.parametrize(
    "edits",
    [
        {"nodePools.training.taints": ["team=research:NoSchedule", "spot:NoExecute"]},
        {"hosts.gpu-01.gpus": [{"model": "NVIDIA H100 80GB HBM3", "count": "8"}]},
        {"ssh.password": {"secret": "login"}, "rke2.config": {"etcd-s3-secret-key": {"secret": "s3"}}},
        {"nodePools.training.gpu.driver.version": 580, "nodePools.training.labels": {"rack": 7, "fast": True}},
        {"nodePools.training.gpu": None, "nodePools.training.rollout": {"maxUnavailable": 2}},
        {"nodePools.training.gpu": {"taint": False, "mig": "all-1g.10gb"}, "rke2.endpoint.vip": True},
        {"nodePools.training.gpu.mig": [{"devices": [0], "profiles": {"1g.10gb": 7}}]},
        {"waivers": [{"rule": "a", "target": "*", "reason": "b", "expires": "2099-06-30"}]},
    ],
)
def test_ordinary_writing_is_accepted(edits):
    assert parse_site(local(edits)).findings == []
    assert faults(local(edits)) == []


@pytest.mark.parametrize(
    "document",
    [
        {"extends": "company.yaml", "rke2": {"cni": "cilium"}, "hosts": {"a": {"hold": True}}},
        {"extends": ["a.yaml", "b.yaml"], "hosts": {"a": None}, "ssh": None, "environment": None},
        {"encryptionsalt": "v1:x", "config": {"gpuyard:site": "sites/a.yaml", "gpuyard:secrets": {}, "aws:region": 1}},
    ],
)
def test_part_of_a_site_is_accepted(document):
    assert faults(document) == []


@pytest.mark.parametrize("model", [model for model in places() if model.__name__ != "SecretRef"])
def test_no_form_that_a_model_reads_is_refused(model):
    """This finds a short form that the generator has not been told of."""
    validator = Draft7Validator({"$ref": f"#/definitions/{model.__name__}", "definitions": SCHEMA["definitions"]})
    for document in [{key.name: value} for key in keys_of(model) for value in VALUES]:
        try:
            model.model_validate(document, by_name=False)
        except ValidationError as invalid:
            if any(not error["loc"] or error["loc"][0] in document for error in invalid.errors()):
                continue
        assert validator.is_valid(document), document


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("nodepools", {}),
        ("node_pools", {}),
        ("hosts.gpu-01.adress", "192.0.2.1"),
        ("hosts.gpu-01.gpus", {"model": "l4", "cuont": 1}),
        ("hosts.gpu-01.gpus", [{"modle": "l4"}]),
        ("hosts.gpu-01.kind", "baremetal"),
        ("nodePools.training.gpu.taint", {"valeu": "x"}),
        ("nodePools.training.gpu.taint", "team=a:NoSchedule"),
        ("nodePools.training.taints", ["team=research:NoShedule"]),
        ("nodePools.training.gpu.driver.version", 580.1),
        ("ssh.port", 70000),
        ("ssh.password", "in the open"),
        ("monitoring.mode", "instal"),
        ("hardenning", {}),
        ("rke2.ingress", {"controler": "traefik"}),
        ("nodePools.training.machines", {"replica": 1}),
    ],
)
def test_what_check_refuses_is_refused(place, value):
    site = local({place: value})
    assert parse_site(site).findings
    assert faults(site)
    assert faults({"config": {"gpuyard:site": site}})


@pytest.mark.parametrize("place", ["hosts", "config.nodePools", "config.gpuyard:secret"])
def test_a_key_beside_the_site_is_refused(place):
    assert faults(edited({"config": {"gpuyard:site": {}}}, {place: {}}))
