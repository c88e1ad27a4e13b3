"""What `offline: true` refuses."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuyard.render.artifacts import Artifact, Nodes, artifacts
from gpuyard.site import Finding, Site
from gpuyard.site.findings import Place, some_of


def unmirrored(site: Site, needed: Iterable[Artifact]) -> Iterator[Finding]:
    """One finding for all that a part of the site gets from one host."""
    groups: dict[tuple[Place, str], list[Artifact]] = {}
    for each in needed if site.offline else ():
        # Where an existing cluster's nodes pull images from is their owner's to set.
        if each.target is None and not (each.kind == "image" and site.rke2 is None):
            groups.setdefault((each.place, each.host), []).append(each)
    for (place, host), group in groups.items():
        names = list(dict.fromkeys("RKE2's images" if each.kind == "image-list" else each.name for each in group))
        origin = f"would come from {host or 'outside'}"
        yield Finding(place, f"the site is offline, and {some_of(names, 2)} {origin}", group[0].remedy)


def missing_archives(site: Site, nodes: Nodes, project: Path) -> Iterator[Finding]:
    """Only where the release is at hand: a pull request is checked on a machine that has no mirror."""
    missing = {}
    for each in artifacts(site, nodes, ()) if site.offline else ():
        if each.kind == "file" and each.name.endswith(".tar.zst") and each.target:
            file = project / Path(each.target).expanduser()
            # The archive without a group's name has these two.
            combined = file.with_name(file.name.replace("-core.", ".").replace("-canal.", "."))
            if file.parent.is_dir() and not (file.is_file() or combined.is_file()):
                missing[each.name] = file.parent.name
    if missing and site.mirrors.rke2:
        reason = f"the site is offline, and {min(missing.values())} in this folder lacks {some_of(list(missing))}"
        remedy = "Download what `gpuyard artifacts` lists, or give docker.io mirrors under registries"
        yield Finding(("mirrors", "rke2", "path"), reason, remedy, site.mirrors.rke2.path)
