"""Helm releases are retained, so one that leaves the site leaves only the state."""

from collections.abc import Iterable, Iterator, Mapping

from gpuyard.render.release_sections import SECTION_OF
from gpuyard.render.releases import Release
from gpuyard.site import Finding


def left_running(live: Mapping[str, str], wanted: Iterable[Release]) -> Iterator[Finding]:
    """`live` has the namespace of each release."""
    for name in sorted(live.keys() - {each.name for each in wanted}):
        reason = f"the Helm release {live[name]}/{name} goes on running, and the site no longer manages it"
        remedy = f"If it is to go, run `helm uninstall --namespace {live[name]} {name}` afterwards"
        yield Finding(SECTION_OF[name], reason, remedy, severity="warning")
