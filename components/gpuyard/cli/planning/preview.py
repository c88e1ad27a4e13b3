"""Runs `pulumi preview` with the policy pack, and reads the engine's events."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuyard.cli.stack import Stack
from gpuyard.doctor.bundle import scrubbed
from gpuyard.waiting import Failure, redacted

_PACK = "policies"
_MARKUP = re.compile(r"<\{%.*?%\}>")
_CHANGES = ("create", "update", "replace", "delete")
# The engine's last words say nothing that the findings do not.
_NO_NEWS = re.compile(r"(preview|update) failed|an unhandled error occurred: .*non-zero exit code: \d+", re.IGNORECASE)


@dataclass(frozen=True)
class Note:
    severity: str
    # A policy rule's name.
    rule: str | None
    message: str


@dataclass(frozen=True)
class ResourceChange:
    operation: str
    type: str
    name: str


@dataclass(frozen=True)
class Preview:
    passed: bool
    notes: list[Note]
    resources: list[ResourceChange]


def with_the_pack(stack: Stack) -> tuple[str, str]:
    if not (stack.project / _PACK / "PulumiPolicy.yaml").is_file():
        raise Failure(f"{stack.project} has no policy pack. `gpuyard init` on that folder adds one.")
    return "--policy-pack", _PACK


def run_preview(stack: Stack) -> tuple[list[dict[str, Any]], bool, str]:
    """`--json` leaves policy violations out, so this reads the event log, as Pulumi's Automation API does."""
    with tempfile.TemporaryDirectory(prefix="gpuyard-") as folder:
        log = Path(folder) / "events"
        arguments = ("preview", *with_the_pack(stack), f"--event-log={log}", "--non-interactive", "--color=never")
        passed, complaints = stack.quietly(*arguments, PULUMI_DEBUG_COMMANDS="true")
        lines = log.read_text(encoding="utf-8").split("\n")[:-1] if log.is_file() else []
    return list(map(json.loads, lines)), passed, complaints


def read_events(events: Iterable[dict[str, Any]], passed: bool, complaints: str, secrets: Mapping[str, str]) -> Preview:
    """Our own findings hide what looks secret themselves. What a provider or the engine says is scrubbed."""

    def plain(message: str) -> str:
        return redacted(_MARKUP.sub("", message).strip(), secrets)

    notes, resources, printed = list[Note](), [], []
    for event in events:
        if violation := event.get("policyEvent"):
            severity = "warning" if violation["enforcementLevel"] == "advisory" else "error"
            # The rule's description comes first, on a line of its own.
            notes.append(Note(severity, violation["policyName"], plain(violation["message"]).rpartition("\n")[2]))
        elif (said := event.get("diagnosticEvent")) and said["severity"] in ("error", "warning"):
            notes += _diagnosed(said["severity"], plain(said["message"]))
        elif said and said["severity"] == "info#err":
            printed.append(plain(said["message"]))
        elif (step := event.get("resourcePreEvent")) and step["metadata"]["op"] in _CHANGES:
            metadata = step["metadata"]
            resources.append(ResourceChange(metadata["op"], metadata["type"], metadata["urn"].split("::", 3)[3]))
    if not passed and not any(note.severity == "error" for note in notes):
        notes.append(
            Note("error", None, scrubbed("\n".join(["`pulumi preview` failed.", *printed, plain(complaints)]).strip()))
        )
    return Preview(passed, list(dict.fromkeys(notes)), sorted(resources, key=str))


def _diagnosed(severity: str, message: str) -> Iterator[Note]:
    heading, _, refusals = message.partition("\n- ")
    if heading.endswith("gpuyard refuses this site:"):
        yield from (Note(severity, None, each) for each in refusals.split("\n- "))
    elif not _NO_NEWS.fullmatch(message):
        yield Note(severity, None, scrubbed(message) if severity == "error" else message)
