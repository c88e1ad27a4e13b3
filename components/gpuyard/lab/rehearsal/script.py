"""What a rehearsal is to run: the user's files, read, sampled and overlaid before anything is started."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from typing import Any, cast
from urllib.parse import quote

from gpuyard.cli.check import as_text
from gpuyard.cli.manifests import read_manifests
from gpuyard.cli.review import Review, review_change, review_site
from gpuyard.lab.build import sound
from gpuyard.lab.cloud import MADE_UP, types_of
from gpuyard.lab.hardware import existing_nodes
from gpuyard.lab.overlay import Document, Overlay, self_contained
from gpuyard.lab.rehearsal.report import Report, Sample
from gpuyard.lab.rehearsal.sample import sampled, size_of
from gpuyard.render.artifacts import artifacts
from gpuyard.render.validation import check_document
from gpuyard.site import Finding, Site, SiteError
from gpuyard.site.fields import secrets_in
from gpuyard.site.findings import errors_in
from gpuyard.site.source import SiteSource, project_folder
from gpuyard.waiting import Failure

_THEIR_SERVER = {"their-server": {"address": "198.51.100.252", "kind": "vm"}}


@dataclass(frozen=True)
class Act:
    """One site, as the lab runs it."""

    document: Document
    # By their paths in the lab's project.
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def site(self) -> Site:
        return sound(self.document).site


@dataclass(frozen=True)
class Script:
    # One site, or the old and the new.
    acts: list[Act]
    # The RKE2 that the site's hosts join, where that is someone else's.
    theirs: Act | None
    manifests: Sequence[Mapping[str, Any]]


def write_script(
    names: Sequence[str], paths: Sequence[Path], most: int, operator_chart: Path | None, report: Report
) -> Script:
    """`names` are the site, and before it the old one, if any."""
    reviews = [review_site(name, with_rules=False) for name in names[:-1]]
    reviews.append(review_change(names[1], names[0]) if reviews else review_site(names[0]))
    unread: list[Finding] = []
    manifests = [each.resource.props for each in read_manifests(paths, unread)]
    print(as_text(reviews[-1]), flush=True)
    if errors_in(unread):
        raise SiteError(errors_in(unread))
    if operator_chart and not operator_chart.exists():
        raise Failure(f"there is no chart at {operator_chart}. Give --operator-chart its folder or archive.")
    sources = _sources(names, reviews)

    overlays = [self_contained(cast(Document, source.document)) for source in sources]
    for overlay in overlays if operator_chart else ():
        overlay.site["gpuOperator"] = overlay.site.get("gpuOperator") or {}
        overlay.put("gpuOperator.chart", {"path": str(operator_chart)}, "that of --operator-chart")
    files = [
        _take_files(each, project_folder(source.file.parent)) for each, source in zip(overlays, sources, strict=True)
    ]
    # In both sites or in neither, or their nodes would restart for it.
    for overlay in overlays if any(_lacks_mirrors(each.site) for each in overlays) else ():
        overlay.put("offline", None, "checked on your site, since the lab's stand-ins need other mirrors")
    whole = [each.site for each in overlays]
    acts = [Act(document, its) for document, its in zip(sampled(whole, most, manifests), files, strict=True)]
    if (size := size_of([act.document for act in acts])) < (of := size_of(whole)):
        report.sample = Sample(size, of)
    if size > most:
        print(f"The lab needs {size} hosts for this site, which is more than --sample.", flush=True)
    for overlay, act in zip(overlays, acts, strict=True):
        _require_possible(site := act.site)
        report.overlaid |= overlay.changes | _made_up(site)
    return Script(acts, next(filter(None, map(_their_cluster, acts)), None), manifests)


def _sources(names: Sequence[str], reviews: Sequence[Review]) -> list[SiteSource]:
    for name, review in zip(names, reviews, strict=True):
        if review.source is None:
            raise Failure(f"{name} cannot be read, so no lab was started.")
        if review.rendering is None and review is not reviews[-1]:
            raise Failure(f"the old site, {name}, has errors, so no lab was started.")
        if review.rendering is None:
            raise Failure(f"`pulumi up` would refuse this {'change' if names[1:] else 'site'}, so no lab was started.")
    return [review.source for review in reviews if review.source]


def _take_files(overlay: Overlay, project: Path) -> dict[str, bytes]:
    """Its scripts, for the lab's project. The old site's may be in another checkout, under the same paths."""
    files = {}
    for paths in overlay.values("caFiles"):
        paths[:] = [str((project / os.path.expanduser(path)).resolve()) for path in paths]  # noqa: PTH111
    for paths in overlay.values("nodePools.*.prepare.scripts"):
        for index, path in enumerate(paths):
            paths[index] = f"scripts/{quote(path, safe='')}"
            try:
                files[paths[index]] = (project / os.path.expanduser(path)).read_bytes()  # noqa: PTH111 (it never raises)
            except OSError as error:
                raise Failure(
                    f"the script {path} cannot be read: {error.strerror}. Its path starts at {project}."
                ) from None
    return files


def _lacks_mirrors(site: Document) -> bool:
    """The lab installs other charts than the site does, and has no archives of RKE2's images."""
    if not site.get("offline"):
        return False
    rendering, findings = check_document(site, None)
    if rendering is None or errors_in(findings):
        return True
    return any(each.name.endswith(".tar.zst") for each in artifacts(rendering.site, rendering.nodes, ()))


def _require_possible(site: Site) -> None:
    if site.rke2 and os.geteuid() != 0:
        raise Failure("the lab's hosts need root. Run this with sudo; a site without hosts or machines needs none.")
    if any(ip_address(host.address).version == 6 for host in site.hosts.values()):
        raise Failure("the lab's network has no IPv6. Rehearse a copy of the site with IPv4 addresses.")


def _made_up(site: Site) -> dict[str, str]:
    made_up = {f"secret {name}": "a random value" for _, name in secrets_in(site.as_written)}
    for pool in site.node_pools:
        unknown = types_of(site, pool).keys() - site.catalog.instance_types.keys()
        made_up |= {f"instance type {name}": f"the catalog lacks it, so it has {MADE_UP}" for name in sorted(unknown)}
        if site.node_pools[pool].nodes:
            made_up[f"nodePools.{pool}.nodes"] = f"{len(existing_nodes(pool))} nodes, however many your cluster has"
    return made_up


def _their_cluster(act: Act) -> Act | None:
    site = act.document
    if not (site.get("existingCluster") and site.get("rke2")):
        return None
    servers = {"hosts": {"names": list(_THEIR_SERVER)}}
    theirs = {
        "name": f"not-{site['name']}"[:63].rstrip("-"),
        "environment": "development",
        "rke2": {key: site["rke2"][key] for key in ("version", "endpoint", "agentToken")},
        "hosts": _THEIR_SERVER,
        "controlPlane": servers,
        "nodePools": {"theirs": servers},
    }
    return Act(theirs | {key: site[key] for key in ("ssh", "mirrors")})
