"""Reads a site and gathers all that can be said against it offline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from gpuyard.change.cluster import LiveCluster
from gpuyard.change.notices import notices
from gpuyard.change.plan import plan_change
from gpuyard.change.warnings import restarts_by_others
from gpuyard.cli.manifests import read_manifests
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.offline import missing_archives
from gpuyard.render.rendering import Rendering, render_site
from gpuyard.render.validation import check_document
from gpuyard.site import Finding, Site, SiteError
from gpuyard.site.authorities import missing_authorities
from gpuyard.site.findings import Place, closest, dotted, errors_in
from gpuyard.site.machine_hosts import with_machines
from gpuyard.site.machine_plan import Built
from gpuyard.site.paths import chart_paths, script_paths
from gpuyard.site.source import SiteSource, find_site, project_folder, read_site
from gpuyard_policies.offline import judge
from gpuyard_policies.rules import Violation, unknown_rules

_MAKE_THE_POOLS = ("hosts", "controlPlane", "nodePools", "catalog", "gpuClasses", "gpuOperator", "karpenter", "rke2")


@dataclass(frozen=True)
class Review:
    # None if there are errors.
    rendering: Rendering | None
    findings: list[Finding]
    source: SiteSource | None = None
    # Of the findings that are not about the site's own files; None where the finding itself says it.
    elsewhere: Mapping[int, str | None] = field(default_factory=dict)
    waived: list[str] = field(default_factory=list)
    # There too if only rules, manifests and services have errors.
    sound: Rendering | None = None

    def location(self, finding: Finding) -> str | None:
        if id(finding) in self.elsewhere:
            return self.elsewhere[id(finding)]
        return "{}:{}".format(*self.source.position_of(finding)) if self.source else None

    def lines(self) -> list[str]:
        return [": ".join(filter(None, (self.location(f), f.severity, str(f)))) for f in self.findings]


def review_site(name: str, manifest_paths: Sequence[Path] = (), with_rules: bool = True) -> Review:
    try:
        source = read_site(find_site(name))
    except SiteError as error:
        return Review(None, list(error.findings))
    rendering, found = check_document(source.document, source.secret_names)
    findings, outside = [*source.findings, *found], list[Finding]()
    manifests = {id(each.resource): each for each in read_manifests(manifest_paths, outside)}
    elsewhere: dict[int, str | None] = dict.fromkeys(map(id, outside))
    waived: dict[str, None] = {}
    faulty = {finding.place for finding in errors_in(findings)}
    if rendering and with_rules:
        # Then the pools may not be what the site means.
        pools_in_doubt = any(not top or closest(str(top[0]), _MAKE_THE_POOLS) for top in {at[:1] for at in faulty})
        of_the_site: dict[str, Finding] = {}
        for resource, violation in judge(rendering, [each.resource for each in manifests.values()]):
            finding = violation.finding
            if waiver := violation.waiver:
                waived[f"{dotted(violation.target)}: {waiver.rule}, until {waiver.expires}"] = None
            elif manifest := manifests.get(id(resource)):
                if not (violation.rule.of_the_stack and pools_in_doubt):
                    outside.append(finding)
                    elsewhere[id(finding)] = manifest.locate(violation.path)
            elif not any(_bears_on(place, violation) for place in faulty):
                of_the_site[str(finding)] = finding
        findings += [*of_the_site.values(), *unknown_rules(rendering.site.waivers)]
        project = project_folder(source.file.parent)
        findings += [
            *_missing_paths(rendering.site, project),
            *missing_archives(rendering.site, rendering.nodes, project),
        ]
    findings.sort(key=source.position_of)
    findings += outside
    sound = None if any(place[:1] != ("inferenceServices",) for place in faulty) else rendering
    return Review(None if errors_in(findings) else rendering, findings, source, elsewhere, list(waived), sound)


def _bears_on(fault: Place, violation: Violation) -> bool:
    """A value that is refused anyway may be why a rule is broken, or what would have excused it."""
    shared = min(len(fault), len(violation.target))
    about_servers = violation.target[0] in ("controlPlane", "rke2") and fault[:1] in (("hosts",), ("controlPlane",))
    return fault[:shared] == violation.target[:shared] or about_servers or _is_general(fault[0])


@cache
def _is_general(key: str | int) -> bool:
    return bool(closest(str(key), ("environment", "waivers", "extends", "existingCluster", "catalog")))


def review_change(name: str, previous: str, manifest_paths: Sequence[Path] = ()) -> Review:
    """The verdicts that `pulumi preview` would give if all of `previous` were live."""
    review, old = review_site(name, manifest_paths), review_site(previous, with_rules=False)
    if old.rendering is None:
        return old
    if review.sound is None:
        return review
    members = old.rendering.nodes
    built = {name: Built(machine, "booted") for name, machine in old.rendering.site.machines.kept.items()}
    site = with_machines(review.sound.site, built, members)
    live = _as_if_live(old.rendering)
    rendering = render_site(site, members, live=live.gpus)
    plan = plan_change(site, members, rendering.nodes)
    findings = [
        *review.findings,
        *(f for f in errors_in(rendering.findings) if f not in review.findings),
        *(f for f in site.machines.findings if f.severity == "warning"),
        *live.judge(rendering, plan),
    ]
    if errors_in(findings):
        return replace(review, rendering=None, findings=findings)
    findings += [*notices(plan), *restarts_by_others(old.rendering, rendering)]
    return replace(review, rendering=rendering, findings=findings)


def _as_if_live(old: Rendering) -> LiveCluster:
    site, gpus = old.site, old.gpus
    return LiveCluster(
        name=None if old.nodes else site.name,
        gpus=LiveGpus(gpus.sharing.configs, gpus.modes, gpus.sharing.layouts, site.operator.version),
        pool_sources={
            name: pool.sources[0]
            for name, pool in site.node_pools.items()
            if (pool.karpenter or pool.nodes) and pool.state == "present"
        },
        services={name: each.footprint for name, each in old.services.items() if each.footprint},
        release_namespaces={each.name: each.namespace for each in old.releases},
    )


def _missing_paths(site: Site, project: Path) -> Iterator[Finding]:
    """Only warnings: a pull request is checked on a machine that has neither the keys nor the mirrors."""
    paths: dict[Place, object] = {
        ("ssh", "keyFile"): site.ssh.key_file,
        ("mirrors", "rke2", "path"): site.mirrors.rke2 and site.mirrors.rke2.path,
        ("mirrors", "nvidiaPackages", "path"): site.mirrors.nvidia_packages and site.mirrors.nvidia_packages.path,
        **chart_paths(site),
        **script_paths(site),
    }
    for place, path in paths.items():
        if isinstance(path, str) and not (project / os.path.expanduser(path)).exists():  # noqa: PTH111
            remedy = "It must be there where `pulumi up` runs; a relative path starts at Pulumi.yaml"
            yield Finding(place, "it does not exist on this machine", remedy, path, "warning")
    yield from (replace(each, severity="warning") for each in missing_authorities(site.ca_files))
