"""gpuyard artifacts."""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpuyard.cli.chart_files import Unreadable, read_chart
from gpuyard.cli.plugins import plugins
from gpuyard.cli.review import Review
from gpuyard.cli.table import table
from gpuyard.render.artifacts import Artifact, artifacts
from gpuyard.render.chart_images import ChartContents
from gpuyard.render.offline import unmirrored
from gpuyard.render.rendering import Rendering
from gpuyard.render.validation import check_document
from gpuyard.site.findings import errors_in, one_line
from gpuyard.site.source import find_site, project_folder, read_site

_HEADINGS = {
    "file": "Files",
    "image-list": "Lists of RKE2's images; each image goes under the name on the right",
    "chart": "Charts",
    "image": "Images",
    "packages": "Package repositories",
    "plugin": "Pulumi's plugins, for a machine like this one",
}
_FIELDS = ("kind", "source", "target", "name", "version")


def run(name: str, form: str) -> int:
    source = read_site(find_site(name))
    # No secret is needed yet, and a site that lacks mirrors is the one that needs this list.
    rendering, found = check_document(source.document, None)
    refused = list(unmirrored(rendering.site, rendering.artifacts)) if rendering else []
    errors = [each for each in errors_in([*source.findings, *found]) if each not in refused]
    if errors or rendering is None:
        print("\n".join(Review(None, sorted(errors, key=source.position_of), source).lines()), file=sys.stderr)
        return 1
    charts = dict(_charts_at_hand(rendering, project_folder(source.file.parent)))
    needed = [*artifacts(rendering.site, rendering.nodes, rendering.releases, charts), *plugins(rendering.site)]
    listed = sorted(_distinct(needed), key=lambda each: list(_HEADINGS).index(each.kind))
    print({"json": _json, "plain": _plain, "text": _text}[form](listed))
    return 0


def _distinct(needed: Sequence[Artifact]) -> list[Artifact]:
    return list({(each.kind, each.name, each.source, each.target): each for each in needed}.values())


def _charts_at_hand(rendering: Rendering, project: Path) -> Iterator[tuple[str, ChartContents]]:
    for release in rendering.releases:
        if release.version is None and (path := project / release.chart).exists():
            try:
                yield release.name, read_chart(path)
            except Unreadable as error:
                print(f"warning: {release.chart} is not a chart ({error}). Download it again.", file=sys.stderr)


def _json(listed: Sequence[Artifact]) -> str:
    entries = [{key: getattr(each, key) or None for key in (*_FIELDS, "unknown", "note")} for each in listed]
    return json.dumps({"complete": not any(each.unknown for each in listed), "artifacts": entries}, indent=2)


def _plain(listed: Sequence[Artifact]) -> str:
    """Only what can be fetched as it stands."""
    for each in (each for each in listed if each.unknown):
        print(f"left out: {each.source or each.name}: {each.unknown}", file=sys.stderr)
    exact = (each for each in listed if not each.unknown)
    return "\n".join("\t".join(one_line(getattr(each, key) or "-") for key in _FIELDS) for each in exact)


def _text(listed: Sequence[Artifact]) -> str:
    remarks = list(dict.fromkeys(text for each in listed for text in (each.unknown, each.note) if text))
    sections = []
    for kind, heading in _HEADINGS.items():
        if rows := [_row(each, remarks) for each in listed if each.kind == kind]:
            sections.append(f"{heading}\n{table(rows)}")
    return "\n\n".join([*sections, "\n".join(f"[{number}] {text}" for number, text in enumerate(remarks, 1))])


def _row(each: Artifact, remarks: Sequence[str]) -> tuple[str, ...]:
    what = each.source or each.name
    if each.kind == "chart":
        what = f"{each.name} {each.version}" + (f" of {each.source}" if each.source else "")
    target = f"-> {each.target}" if each.target else "(no mirror)" if each.remedy else ""
    marks = "".join(f"[{remarks.index(text) + 1}]" for text in (each.unknown, each.note) if text)
    return "", one_line(what), f"{target} {marks}".strip()
