"""The pools whose nodes Karpenter launches into the site's own RKE2, and what such a node must be told."""

from collections.abc import Iterator
from typing import get_args

from gpuyard.render.karpenter import node_class_of
from gpuyard.render.nodes import RKE2_RELEASES
from gpuyard.site import Finding, KarpenterSource, NodePool, Site
from gpuyard.site.gpu_catalog import Arch
from gpuyard.site.gpus import implied_arch

CLOUD_INIT = ("karpenter", "cloudInit")

_FROM_METADATA = "{{ ds.meta_data.provider_id }}"
# By the NodeClass's API group.
_PROVIDER_IDS = {
    "karpenter.proxmox.sinextra.dev": _FROM_METADATA,
    "karpenter.k8s.aws": "aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}",
}
# Karpenter's simulated cloud makes Nodes and no machines.
_SIMULATED = "karpenter.kwok.sh"


def joining_pools(site: Site) -> dict[str, NodePool]:
    ours = site.rke2 and not site.existing_cluster and site.karpenter.cloud_init.enabled
    pools = sorted(site.node_pools.items()) if ours else []
    return {name: pool for name, pool in pools if pool.state == "present" and _provider(site, pool.karpenter)}


def booting_pools(site: Site) -> dict[str, NodePool]:
    return {name: pool for name, pool in joining_pools(site).items() if _provider(site, pool.karpenter) != _SIMULATED}


def rke2_url(site: Site) -> str | None:
    """None where the nodes are to download nothing."""
    settings, mirror = site.karpenter.cloud_init, site.mirrors.rke2
    upstream = None if site.offline else RKE2_RELEASES.url
    return None if settings.preinstalled else settings.rke2_url or (mirror and mirror.url) or upstream


def provider_id(site: Site, pool: NodePool) -> str | None:
    """A template for `cloud-init query`. None where a cloud's own controller sets the ID."""
    known = site.karpenter.cloud_init.provider_id or _PROVIDER_IDS.get(_provider(site, pool.karpenter))
    has_controller = site.rke2 and (site.rke2.config | pool.rke2.config).get("cloud-provider-name")
    return known or (None if has_controller else _FROM_METADATA)


def architectures(site: Site, source: KarpenterSource) -> list[Arch]:
    for each in source.requirements:
        if each.key == "kubernetes.io/arch" and each.operator in ("In", "NotIn"):
            return [arch for arch in get_args(Arch) if (arch in each.values) == (each.operator == "In")]
    types = [site.catalog.instance_types.get(name) for name in source.instance_types]
    return sorted({(implied_arch(each.gpus) if each else None) or "amd64" for each in types}) or ["amd64"]


def joining_faults(site: Site) -> Iterator[Finding]:
    settings, pools, mirror = site.karpenter.cloud_init, booting_pools(site), site.mirrors.rke2
    if settings.model_fields_set - {"enabled"} and (site.existing_cluster or not settings.enabled):
        reason = "with enabled: false" if not settings.enabled else "the cluster's servers are not the site's, so"
        yield Finding(CLOUD_INIT, f"{reason} it would have no effect", "Remove it")
    for key in ("runcmd", "write_files"):
        if not isinstance(given := settings.config.get(key, []), list):
            yield Finding((*CLOUD_INIT, "config", key), "cloud-init takes a list here", "Write it as one", given)
    if pools and mirror and mirror.path and rke2_url(site) == RKE2_RELEASES.url:
        reason = "the nodes that Karpenter launches cannot read this folder, and download RKE2 from github.com"
        remedy = "Serve the folder, and set karpenter.cloudInit.rke2Url"
        yield Finding(("mirrors", "rke2", "path"), reason, remedy, mirror.path, "warning")
    for name, pool in () if settings.provider_id else pools.items():
        if (provider := _provider(site, pool.karpenter)) not in _PROVIDER_IDS and provider_id(site, pool):
            reason = f"its nodes join only if {provider} puts their provider-id into cloud-init's metadata"
            remedy = "Set karpenter.cloudInit.providerId; or enabled: false, if they join by means of your own"
            yield Finding(("nodePools", name, "karpenter"), reason, remedy, severity="warning")


def _provider(site: Site, source: KarpenterSource | None) -> str:
    classes = site.karpenter.node_classes
    known = source and (source.node_class_ref or source.node_class in classes)
    return node_class_of(source, classes).group if source and known else ""
