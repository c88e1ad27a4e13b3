"""The two commands."""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from typing import Literal

from gpuyard.change.disruption import Disruption, foresee
from gpuyard.change.notices import notices
from gpuyard.change.plan import Plan
from gpuyard.change.warnings import evictions, karpenter_replaces, operator_restarts
from gpuyard.cli.planning.formats import as_markdown, as_text
from gpuyard.cli.planning.preview import Note, read_events, run_preview, with_the_pack
from gpuyard.cli.planning.report import Drift, Report
from gpuyard.cli.planning.state import read_live
from gpuyard.cli.review import review_site
from gpuyard.cli.stack import Stack
from gpuyard.doctor.bundle import scrubbed
from gpuyard.doctor.drift import find_drift
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.rendering import Rendering, render_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import Finding, SiteError
from gpuyard.site.fields import secrets_in
from gpuyard.site.findings import errors_in, some_of
from gpuyard.site.source import SECRETS_KEY
from gpuyard.waiting import Failure, redacted
from gpuyard_policies.offline import judge

Format = Literal["text", "markdown", "json"]


def plan(site: str, live: bool, form: Format) -> int:
    """Whatever goes wrong is in the report, so that a pull request never keeps an outdated one."""
    report = Report(site)
    try:
        _fill(report, site, live)
    except (Failure, SiteError) as error:
        report.findings.append(Note("error", None, str(error)))
    if form == "json":
        print(json.dumps(report.as_json(), indent=2))
    else:
        print(as_markdown(report) if form == "markdown" else as_text(report))
    return 0 if report.ok else 1


def up(site: str, yes: bool) -> int:
    """Asked, it shows the plan first. Pulumi then previews once more, so that its own question is the last word."""
    stack = Stack(site)
    arguments = with_the_pack(stack)
    if not yes and plan(site, live=False, form="text"):
        return 1
    return 0 if stack.call("up", *arguments, *(["--yes"] if yes else [])) else 1


def _fill(report: Report, site: str, live: bool) -> None:
    # Here a fault has its file and line. The rules are the engine's to apply.
    review = review_site(site, with_rules=False)
    if review.rendering is None:
        report.findings += [
            Note(each.severity, None, ": ".join(filter(None, (review.location(each), str(each)))))
            for each in review.findings
        ]
        return
    stack = Stack(site)
    report.stack, wanted = stack.name, stack.site
    with chdir(stack.project), ThreadPoolExecutor(1) as engine:
        _tell(f"Previewing {stack.name}.")
        previewing = engine.submit(run_preview, stack)
        history = stack.history
        rendering = render_site(wanted, history.members, live=history.live_gpus(RELEASE_NAME))
        change = history.plan(wanted.name, wanted, rendering.nodes, None)
        report.drift = _drift(stack, rendering) if live and history.members else None
        preview = read_events(*previewing.result(), stack.secrets)
    said = set[str]()
    # A rule's verdict leaves the change itself as it would be; after any other error, nobody knows.
    refused = any(note.severity == "error" and not note.rule for note in preview.notes)
    if not (refused or errors_in([*rendering.findings, *change.findings])):
        steps = {each.name for each in preview.resources}
        state = read_live(stack, rendering, lambda name: name in steps or not preview.passed)
        report.disruption = foresee(state, rendering, change)
        report.findings += _unapplied_secrets(stack, change)
        said = set(_in_the_tables(report.disruption, change, stack))
    # The engine stops at the first rule that blocks, and sees neither the other resources nor their faults.
    report.resources = preview.resources if preview.passed else []
    notes = dict.fromkeys([*preview.notes, *(() if preview.passed or refused else _by_the_rules(rendering))])
    report.findings += [note for note in notes if note.message not in said]
    if live and not history.members:
        report.findings.append(Note("warning", None, "no host has joined, so none was probed for drift."))


def _tell(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _unapplied_secrets(stack: Stack, change: Plan) -> Iterator[Note]:
    """A node's revision follows only the names of its secrets, so its step would find the new value and stop."""
    resting = change.nodes.keys() & stack.history.members.keys() - change.held
    stale: dict[str, list[str]] = {}
    for name in sorted(resting.difference(*change.roll)):
        had = stack.history.secrets_of(name)
        for _, secret in secrets_in([change.nodes[name].config, change.nodes[name].network]):
            if secret not in (SERVER_TOKEN, AGENT_TOKEN) and had.get(secret) != stack.secrets.get(secret):
                stale.setdefault(secret, []).append(name)
    for secret, names in stale.items():
        reason = f"it has a new value, which RKE2 reads only at a restart, so `up` would stop at {some_of(names)}"
        yield Note("error", None, str(Finding((SECRETS_KEY, secret), reason, "Raise the revision of those hosts")))


def _by_the_rules(rendering: Rendering) -> Iterator[Note]:
    return (Note(each.severity, each.rule.name, str(each)) for _, each in judge(rendering) if not each.waiver)


def _drift(stack: Stack, rendering: Rendering) -> list[Drift]:
    def safe(text: str) -> str:
        return scrubbed(redacted(text, stack.secrets))

    members = stack.history.members
    applied = {name: stack.history.secrets_of(name) for name in members}
    return [
        Drift(each.name, "warning" if fault.warning else "error", fault.code, safe(fault.reason), fault.remedy)
        for each in find_drift(rendering, members, applied, stack.secrets, _tell)
        for _, fault in each.faults
    ]


def _in_the_tables(disruption: Disruption, change: Plan, stack: Stack) -> Iterator[str]:
    """The program's warnings that say the same with less detail."""
    yield from map(str, [*notices(change), *evictions(stack.history.members, change.nodes)])
    for effect in disruption.side_effects:
        if effect.by != "kubernetes":
            yield str(karpenter_replaces(effect.pool) if effect.by == "karpenter" else operator_restarts())
