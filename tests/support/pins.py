"""What a release has promised: facts as `OWNER: MEMBER` and a value, in the files of tests/pinned."""

import json
import os

import pytest

from support.sites import ROOT

PINNED = ROOT / "tests/pinned"
REQUIRED = "required"

PROGRAMS = "a program, a site file or a script that works with a release keeps working in every later one"
STATE = (
    "a release's site files and stack state open whole in every later one: no node is replaced or restarted, "
    "and a resource that moves gets an alias"
)


def breaches(pinned, found):
    """What is required may become optional. Only what is new itself may require something new."""
    owners = {name.partition(": ")[0] for name in pinned}
    for name in sorted(pinned.keys() | found.keys()):
        if name not in found:
            yield f"{name} is gone"
        elif name not in pinned:
            if found[name] == REQUIRED and name.partition(": ")[0] in owners:
                yield f"{name} is new, and has no default"
        elif pinned[name] not in (found[name], REQUIRED):
            yield f"{name} was {pinned[name]}, and is {found[name]}"


def hold(file, found, promise):
    pinned = json.loads(file.read_text()) if file.exists() else {}
    if broken := list(breaches(pinned, found)):
        advice = f"Put it back, beside the new if need be. CONTRIBUTING.md says when a line may leave {file.name}."
        pytest.fail("\n".join([f"This breaks the promise that {promise}:", *broken, advice]), pytrace=False)
    if new := sorted(name for name, _ in found.items() - pinned.items()):
        if not os.environ.get("GPUYARD_PIN"):
            advice = f"If they are meant to stay for good, run this test with GPUYARD_PIN=1, and commit {file.name}."
            pytest.fail("\n".join(["These are new, which breaks nothing:", *new, advice]), pytrace=False)
        file.write_text(json.dumps(found, indent=2, sort_keys=True) + "\n")
