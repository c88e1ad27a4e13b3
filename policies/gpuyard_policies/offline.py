"""The rules without an engine: on the resources that a site would make, and on manifests."""

from collections.abc import Iterator, Sequence

from gpuyard.render.releases import MANAGED
from gpuyard.render.rendering import Rendering
from gpuyard.render.resource_types import COMMAND_TYPE, NODE_POOL_TYPE, POOL_TYPE, RELEASE_TYPE, object_type
from gpuyard.render.scheduling import pool_summary
from gpuyard.site.waivers import Strictness
from gpuyard_policies.resource import Resource, text
from gpuyard_policies.rule import World
from gpuyard_policies.rules import RULES, Violation, violations


def judge(rendering: Rendering, others: Sequence[Resource] = ()) -> list[tuple[Resource, Violation]]:
    site, resources = rendering.site, [*_resources_of(rendering), *others]
    world = World(Strictness(environment=site.environment, waivers=site.waivers), rendering, resources)
    return [(each, found) for each in resources for rule in RULES for found in violations(rule, each, world)]


def from_manifest(manifest: dict[str, object], from_file: bool = False) -> Resource:
    token = object_type(text(manifest.get("apiVersion")), text(manifest.get("kind")))
    metadata = manifest.get("metadata")
    name = metadata.get("name") or metadata.get("generateName") if isinstance(metadata, dict) else None
    return Resource(token, text(name), manifest, from_file=from_file)


def _resources_of(rendering: Rendering) -> Iterator[Resource]:
    site = rendering.site
    yield from (Resource(COMMAND_TYPE, name, {}, node=node) for name, node in rendering.nodes.items())
    for name, pool in site.node_pools.items():
        yield Resource(POOL_TYPE, name, pool_summary(name, pool, site.gpu_only))
    for release in rendering.releases:
        props = {"chart": release.chart, "version": release.version, "values": release.values}
        yield Resource(RELEASE_TYPE, release.name, props | {"description": MANAGED})
    made = map(from_manifest, rendering.manifests)
    yield from (
        each for each in made if each.type == NODE_POOL_TYPE or each.kind in ("ConfigMap", "Deployment", "Service")
    )
