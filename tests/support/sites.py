"""Valid sites to edit, so that a test shows only what matters."""

import copy
from enum import Enum
from pathlib import Path

import pytest

from gpuyard.render.validation import check_document
from gpuyard.site.source import read_site

ROOT = Path(__file__).parents[2]
EXISTING_CLUSTER = ROOT / "tests/lab/rootless_site.yaml"
SHARED = ROOT.parent / "shared"
NO_SHARED = "../shared, with the example sites and upstream's schemas, is absent"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason=NO_SHARED)

# Not a bare object, whose address would be in the tests' names.
REMOVE = Enum("Edit", "REMOVE").REMOVE
EXTENSION = {
    "name": "annex",
    "existingCluster": {"context": "theirs"},
    "rke2": {"version": "v1.35.7+rke2r1", "endpoint": {"address": "192.0.2.10"}, "agentToken": {"secret": "join"}},
    "hosts": {"gpu-01": {"address": "10.42.0.21", "kind": "metal", "gpus": {"model": "l4"}}},
    "nodePools": {"gpu": {"hosts": {"names": ["gpu-01"]}, "gpu": {}}},
}


def stack(name, edits=None):
    return edited(read_site(ROOT / "stacks" / f"Pulumi.{name}.yaml").document, edits)


def local(edits=None):
    return stack("local", edits)


def edited(document, edits):
    """`edits` maps dotted places to new values, or to REMOVE."""
    document = copy.deepcopy(document)
    for place, value in (edits or {}).items():
        *parents, key = place.split(".")
        target = document
        for parent in parents:
            target = target.setdefault(parent, {})
        if value is REMOVE:
            del target[key]
        else:
            target[key] = copy.deepcopy(value)
    return document


def findings(document, secrets=None):
    return check_document(document, secrets)[1]


def rendered(document):
    rendering, found = check_document(document, None)
    assert [str(finding) for finding in found if finding.severity == "error"] == []
    return rendering
