"""The pools whose nodes Karpenter launches into the site's own RKE2, and what such a node must be told."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from gpuyard.render.karpenter import node_class_of, node_labels, startup_taints
from gpuyard.render.nodes import RKE2_RELEASES, WantedNode, wanted_nodes
from gpuyard.render.sharing import Layout
from gpuyard.site import Finding, Host, HostSsh, KarpenterSource, Mirror, NodePool, Site, Taint
from gpuyard.site.gpu_catalog import Arch
from gpuyard.site.gpus import implied_arch
from gpuyard.site.labels import ARCH_LABEL

CLOUD_INIT = ("karpenter", "cloudInit")

_FROM_METADATA = "{{ ds.meta_data.provider_id }}"
# By the NodeClass's API group.
_PROVIDER_IDS = {
    "karpenter.proxmox.sinextra.dev": _FROM_METADATA,
    "karpenter.k8s.aws": "aws:///{{ v1.availability_zone }}/{{ v1.instance_id }}",
}
# Karpenter's simulated cloud makes Nodes and no machines.
_SIMULATED = "karpenter.kwok.sh"
# It keeps pods off a node until Karpenter has matched that to its claim.
_UNREGISTERED = Taint(key="karpenter.sh/unregistered", effect="NoExecute")
# No host can have this name.
_ANY_NODE = "(karpenter)"


@dataclass(frozen=True)
class LaunchedNode:
    """Any node of one pool. It takes its name and its address from its machine."""

    agent: WantedNode
    # A template for `cloud-init query`. None where a cloud's own controller sets the ID.
    provider_id: str | None
    # None where it is to download nothing.
    rke2_url: str | None


def launched_nodes(
    site: Site, nodes: Mapping[str, WantedNode], layouts: Mapping[str, Mapping[str, Layout]], conflicts: list[Finding]
) -> dict[str, LaunchedNode]:
    """By pool. Each is rendered as one more host of its pool, and so has all that the site's own agents have."""
    server = next((node for node in nodes.values() if node.role == "server"), None)
    launched, url = {}, _rke2_url(site)
    for name, pool in joining_pools(site).items():
        if server is None or pool.karpenter is None:
            continue
        # A server's address adds no network to those that the site has.
        with_it = site.model_copy(update={"hosts": site.hosts | {_ANY_NODE: Host(address=server.address, kind="vm")}})
        agent = wanted_nodes(with_it, {_ANY_NODE: name}, {}, conflicts)[_ANY_NODE]
        own = {
            "config": {key: value for key, value in agent.config.items() if key not in ("node-name", "node-ip")},
            "ssh": HostSsh(),
            "artifacts": Mirror(url=url) if url else RKE2_RELEASES,
            "labels": node_labels(name, pool, layouts.get(name, {})),
            "taints": (_UNREGISTERED, *agent.taints, *startup_taints(pool.karpenter, site.cni)),
        }
        launched[name] = LaunchedNode(agent.model_copy(update=own), _provider_id(site, pool), url)
    return launched


def joining_pools(site: Site) -> dict[str, NodePool]:
    ours = site.rke2 and not site.existing_cluster and site.karpenter.cloud_init.enabled
    pools = sorted(site.node_pools.items()) if ours else []
    return {name: pool for name, pool in pools if pool.state == "present" and _provider(site, pool.karpenter)}


def booting_pools(site: Site) -> dict[str, NodePool]:
    return {name: pool for name, pool in joining_pools(site).items() if _provider(site, pool.karpenter) != _SIMULATED}


def _rke2_url(site: Site) -> str | None:
    settings, mirror = site.karpenter.cloud_init, site.mirrors.rke2
    upstream = None if site.offline else RKE2_RELEASES.url
    return None if settings.preinstalled else settings.rke2_url or (mirror and mirror.url) or upstream


def _provider_id(site: Site, pool: NodePool) -> str | None:
    known = site.karpenter.cloud_init.provider_id or _PROVIDER_IDS.get(_provider(site, pool.karpenter))
    has_controller = site.rke2 and (site.rke2.config | pool.rke2.config).get("cloud-provider-name")
    return known or (None if has_controller else _FROM_METADATA)


def architectures(site: Site, source: KarpenterSource) -> list[Arch]:
    for each in source.requirements:
        if each.key == ARCH_LABEL and each.operator in ("In", "NotIn"):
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
    if pools and mirror and mirror.path and _rke2_url(site) == RKE2_RELEASES.url:
        reason = "the nodes that Karpenter launches cannot read this folder, and download RKE2 from github.com"
        remedy = "Serve the folder, and set karpenter.cloudInit.rke2Url"
        yield Finding(("mirrors", "rke2", "path"), reason, remedy, mirror.path, "warning")
    for name, pool in site.node_pools.items():
        if pool.karpenter and pool.rke2.config and (site.existing_cluster or not settings.enabled):
            yield Finding(("nodePools", name, "rke2"), "gpuyard does not configure these nodes' RKE2", "Remove it")
    for name, pool in () if settings.provider_id else pools.items():
        if (provider := _provider(site, pool.karpenter)) not in _PROVIDER_IDS and _provider_id(site, pool):
            reason = f"its nodes join only if {provider} puts their provider-id into cloud-init's metadata"
            remedy = "Set karpenter.cloudInit.providerId; or enabled: false, if they join by means of your own"
            yield Finding(("nodePools", name, "karpenter"), reason, remedy, severity="warning")


def _provider(site: Site, source: KarpenterSource | None) -> str:
    classes = site.karpenter.node_classes
    known = source and (source.node_class_ref or source.node_class in classes)
    return node_class_of(source, classes).group if source and known else ""
