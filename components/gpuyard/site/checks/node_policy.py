"""Checks of the site's keys that decide RKE2 settings for every node."""

from collections.abc import Iterator
from typing import Any

from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.model import Site
from gpuyard.site.rke2 import release_of

_INGRESS_CHOICE_SINCE = (1, 30, 3)
_NGINX_DEPRECATED_SINCE = (1, 36)


def ingress_controller(site: Site) -> Iterator[Finding]:
    if not (site.rke2 and (ingress := site.rke2.ingress)):
        return
    place, chosen, release = ("rke2", "ingress", "controller"), ingress.controller, release_of(site.rke2.version)
    if site.existing_cluster:
        yield Finding(place[:2], "the servers decide this, and they are someone else's", "Remove it")
    elif chosen and release < _INGRESS_CHOICE_SINCE:
        yield Finding(place, "RKE2 has only ingress-nginx before v1.30.3", "Remove it, or raise rke2.version", chosen)
    elif chosen == "ingress-nginx" and release >= _NGINX_DEPRECATED_SINCE:
        yield Finding(place, "it gets no more fixes", "Move to traefik", chosen, "warning")
    elif chosen == "none" and ingress.pool:
        yield Finding((*place[:2], "pool"), "there is no controller to place", "Remove one of the two", ingress.pool)
    for at, value in _written(site, "ingress-controller") if chosen else ():
        if _words(value) != [chosen]:
            remedy = "Remove it; or, to run two controllers, remove rke2.ingress.controller"
            yield Finding(at, f"it contradicts rke2.ingress.controller, {chosen}", remedy, value)
    for at, value in _written(site, "disable"):
        if f"rke2-{chosen}" in _words(value):
            yield Finding(at, "it contradicts rke2.ingress.controller", "Remove it, or choose none there", value)


def ingress_pool(site: Site) -> Iterator[Finding]:
    if not (site.rke2 and site.rke2.ingress and (name := site.rke2.ingress.pool)) or site.existing_cluster:
        return
    place, pool = ("rke2", "ingress", "pool"), site.node_pools.get(name)
    if pool is None:
        yield Finding(place, "there is no such pool", suggest(name, site.node_pools), name)
    elif pool.state == "absent":
        yield Finding(place, "this pool leaves, and nothing would answer", "Name a pool that stays", name)
    elif pool.karpenter:
        reason = "the controller is a DaemonSet, for which Karpenter launches no node"
        yield Finding(place, reason, "Name a pool of hosts or machines", name)
    elif (source := pool.hosts or pool.machines) and source.replicas == 0:
        yield Finding(place, "this pool has no node, so nothing answers", "Raise its replicas", name, "warning")


def _written(site: Site, key: str) -> Iterator[tuple[Place, Any]]:
    """Wherever a passthrough gives this key of RKE2's."""
    owners: dict[Place, Any] = {
        ("rke2",): site.rke2,
        ("controlPlane", "rke2"): getattr(site.control_plane, "rke2", None),
    }
    owners |= {("nodePools", name, "rke2"): pool.rke2 for name, pool in site.node_pools.items()}
    owners |= {("hosts", name, "rke2"): host.rke2 for name, host in site.hosts.items()}
    for place, owner in owners.items():
        for spelling in (key, f"{key}+"):
            if owner and spelling in owner.config:
                yield (*place, "config", spelling), owner.config[spelling]


def _words(value: object) -> list[str]:
    return [word.strip() for item in (value if isinstance(value, list) else [value]) for word in str(item).split(",")]
