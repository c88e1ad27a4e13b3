"""A large site, cut down to a few hosts of each kind. With two sites, each kind of change keeps a few."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial

from gpuyard.lab.build import sound
from gpuyard.lab.overlay import Document
from gpuyard.render.rendering import Rendering, render_site
from gpuyard.render.validation import check_document

# So that a roll has more than one wave.
_OF_EACH_KIND = 2


def size_of(documents: Sequence[Document]) -> int:
    """How many hosts and machines there are, at one time or another."""
    return len({name for each in documents for name in sound(each).site.hosts})


def sampled(documents: Sequence[Document], most: int, manifests: object = ()) -> list[Document]:
    """It has more than `most` hosts if there are more kinds than that, or if its services need more."""
    if size_of(documents) <= most:
        return list(documents)
    renderings = [sound(documents[0])]
    renderings += [render_site(sound(each).site, renderings[0].nodes) for each in documents[1:]]
    cut = partial(_cut, documents, renderings, set(_selected_by(manifests)))
    each = _OF_EACH_KIND if size_of(cut(_OF_EACH_KIND, 0)) <= most else 1
    known, serving = _findings(documents), each
    while True:
        sample = cut(each, serving)
        if _findings(sample) <= known:
            return sample
        if serving > max(len(rendering.site.hosts) for rendering in renderings):
            return list(documents)
        serving *= 2


def _findings(documents: Sequence[Document]) -> set[Hashable]:
    return {(found.place, found.severity) for each in documents for found in check_document(each, None)[1]}


def _selected_by(part: object, selecting: bool = False) -> Iterator[str]:
    """The keys and values by which pods choose their nodes."""
    if isinstance(part, Mapping):
        for key, value in part.items():
            yield from [str(key)] * selecting
            yield from _selected_by(value, selecting or key in ("nodeName", "nodeSelector", "nodeAffinity"))
    elif isinstance(part, list | tuple):
        yield from (word for each in part for word in _selected_by(each, selecting))
    elif selecting:
        yield str(part)


def _cut(
    documents: Sequence[Document], renderings: Sequence[Rendering], words: set[str], each: int, serving: int
) -> list[Document]:
    """With `serving` 0, it has no services."""
    busy = {service.pool for rendering in renderings for service in rendering.site.inference_services.values()}
    quota = {name: max(each, serving * (name in busy)) for r in renderings for name in r.site.node_pools}
    kept, kinds = set(), Counter[Hashable]()
    for name in sorted({name for rendering in renderings for name in rendering.site.as_written.hosts}):
        changes = len({str(rendering.site.hosts.get(name)) for rendering in renderings}) > 1
        kinds[kind := (changes, *(_kind(name, rendering, words) for rendering in renderings))] += 1
        if kinds[kind] <= max(quota.get(r.selection.pool_of.get(name, ""), 1) for r in renderings):
            kept.add(name)
    samples = [
        _with_hosts(document, rendering, kept) for document, rendering in zip(documents, renderings, strict=True)
    ]
    for pool, most in quota.items():
        groups = list(_machine_groups(samples, pool))
        # The machines that `nodes` names must be there.
        if groups and not any(group.get("nodes") for group in groups):
            common = min(int(group["replicas"]) for group in groups)
            for group in groups:
                group["replicas"] = min(common, most) + min(int(group["replicas"]) - common, most)
    for sample in samples if not serving else ():
        sample.pop("inferenceServices", None)
    return samples


def _kind(name: str, rendering: Rendering, words: set[str]) -> Hashable:
    site = rendering.site
    if (host := site.hosts.get(name)) is None:
        return None
    if name in words or name in site.named_servers or any(name in waiver.target for waiver in site.waivers):
        return name
    sources = {key: pool.hosts for key, pool in site.node_pools.items() if pool.hosts}
    wanting = [
        key
        for key, source in sources.items()
        if name in source.names or (source.selector is not None and source.selector.items() <= host.labels.items())
    ]
    labels = sorted((key, value if value in words else "") for key, value in host.labels.items() if key in words)
    rest = host.model_dump_json(exclude={"address", "labels", "ssh"})
    return rendering.selection.pool_of.get(name), *wanting, *labels, rest


def _with_hosts(document: Document, rendering: Rendering, kept: set[str]) -> Document:
    sample, dropped = copy.deepcopy(document), rendering.site.as_written.hosts.keys() - kept
    sample["hosts"] = {name: host for name, host in (sample.get("hosts") or {}).items() if name in kept}
    for name, pool in (sample.get("nodePools") or {}).items():
        source = (pool or {}).get("hosts") or {}
        if source.get("names"):
            source["names"] = [host for host in source["names"] if str(host) not in dropped]
        if source.get("replicas") is not None:
            source["replicas"] = len(set(rendering.selection.hosts_of(name)) - dropped)
    return sample


def _machine_groups(samples: Sequence[Document], pool: str) -> Iterator[Document]:
    for sample in samples:
        if group := ((sample.get("nodePools") or {}).get(pool) or {}).get("machines"):
            yield group
