"""A whole site, checked and rendered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuyard.render.artifacts import Artifact, artifacts
from gpuyard.render.dra import class_manifests, dra_release
from gpuyard.render.gpu_plan import GpuPlan, Layouts, LiveGpus, plan_gpus
from gpuyard.render.karpenter import (
    karpenter_release,
    node_class_manifest,
    node_class_of,
    node_overlay_manifests,
    node_pool_manifest,
)
from gpuyard.render.karpenter_nodes import LaunchedNode, joining_faults, launched_nodes
from gpuyard.render.kube_vip import kube_vip_manifests
from gpuyard.render.monitoring.adapter import adapter_release
from gpuyard.render.monitoring.counters import counter_maps, counter_values
from gpuyard.render.monitoring.objects import monitoring_manifests
from gpuyard.render.monitoring.stack import namespace_labels, stack_release
from gpuyard.render.nodes import WantedNode, wanted_nodes
from gpuyard.render.offline import unmirrored
from gpuyard.render.operator import NAMESPACE_LABELS, operator_release
from gpuyard.render.releases import Release
from gpuyard.render.scheduling import untolerated
from gpuyard.render.services import ServicePlan, Surroundings, clashes, plan_service
from gpuyard.render.sharing import Hardware, Sharing, hardware_of
from gpuyard.render.values import given_value
from gpuyard.site import Finding, Site
from gpuyard.site.checks import check_site, touched
from gpuyard.site.findings import Place, errors_in
from gpuyard.site.machine_hosts import with_machines
from gpuyard.site.selection import Selection, select_hosts

FREE = "free"
CONTROL_PLANE = "control-plane"

# Fixed in RKE2's Helm controller, for the jobs that run before there is a pod network.
_CNI_INSTALLER_TOLERATES = [
    {"key": "CriticalAddonsOnly", "operator": "Exists"},
    {"key": "node-role.kubernetes.io/etcd", "operator": "Exists", "effect": "NoExecute"},
    {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
]


@dataclass(frozen=True)
class Rendering:
    """Complete only if `findings` holds no error."""

    site: Site
    selection: Selection
    nodes: dict[str, WantedNode]
    findings: list[Finding]
    gpus: GpuPlan
    releases: list[Release] = field(default_factory=list)
    manifests: list[dict[str, Any]] = field(default_factory=list)
    # By NAMESPACE/NAME.
    services: dict[str, ServicePlan] = field(default_factory=dict)
    # By Karpenter's pools, where their nodes join the site's own RKE2.
    launched: dict[str, LaunchedNode] = field(default_factory=dict)

    @property
    def sharing(self) -> Sharing:
        return self.gpus.sharing

    @property
    def artifacts(self) -> list[Artifact]:
        return artifacts(self.site, self.nodes, self.releases)

    @property
    def host_pools(self) -> dict[str, str]:
        """Each host's pool; `control-plane` for a server in no pool, and `free` for a host that is no node."""
        return {
            name: self.selection.pool_of.get(name, CONTROL_PLANE if name in self.site.servers else FREE)
            for name in sorted(self.site.hosts)
            if name not in self.site.machines.released
        }

    @property
    def sources(self) -> dict[str, dict[str, str]]:
        """Where the servers' and each pool's nodes come from."""
        site = self.site
        present = {name: pool for name, pool in site.node_pools.items() if pool.state == "present"}
        found = {CONTROL_PLANE: {"source": "hosts"}} if site.control_plane else {}
        found |= {name: {"source": pool.sources[0]} for name, pool in present.items() if pool.sources}
        for group in site.machine_groups:
            if not group.absent and (provider := site.machine_providers.get(name := group.source.provider)):
                found[group.pool or CONTROL_PLANE] = {
                    "source": "machines",
                    "provider": name,
                    "platform": provider.platform,
                }
        return found


def render_site(
    site: Site,
    members: Mapping[str, WantedNode] | None = None,
    gaps: Sequence[Place] = (),
    whole: bool = True,
    with_addons: bool = True,
    live: LiveGpus | None = None,
) -> Rendering:
    """`members` are the nodes that have joined: they keep their pools, and the founder stays the founder.

    A site that has not been through `with_machines` is taken to have no VM yet.
    """
    site = with_machines(site) if site.as_written is site else site
    pools = None if members is None else {name: member.pool for name, member in members.items()}
    selection = select_hosts(site.hosts, site.node_pools, {*site.servers, *site.machines.pool_of}, pools)
    findings = check_site(site, selection, gaps, whole)
    for name in site.node_pools.keys() & {FREE, CONTROL_PLANE}:
        findings.append(Finding(("nodePools", name), "the hosts output uses this word", "Give the pool another name"))
    conflicts: list[Finding] = []
    nodes = wanted_nodes(site, selection.pool_of, members or {}, conflicts)
    hosts = {name: (pool, site.hosts[name].gpus) for name, pool in selection.pool_of.items()}
    # A component that only joins hosts knows nothing of the operator, which checks the sharing itself.
    hardware = hardware_of(site.node_pools, hosts, site.catalog.instance_types) if with_addons else {}
    systems = {name: host.os for name, host in site.hosts.items() if host.os}
    gpus = plan_gpus(site.node_pools, hardware, site.operator, site.gpu_classes, systems, live)
    rendering = Rendering(site, selection, nodes, findings, gpus)
    if not touched(
        "hosts.*.gpus* catalog* gpuOperator.mode nodePools.*.nodes* nodePools.*.karpenter* nodePools.*.gpu*", gaps
    ):
        findings.extend(gpus.findings)
    findings.extend(_founder_taints(rendering))
    if site.rke2 and (endpoint := site.rke2.endpoint) and endpoint.vip:
        rendering.manifests.extend(kube_vip_manifests(endpoint.address, endpoint.vip))
    _add_operator(rendering, conflicts)
    _add_karpenter(rendering)
    rendering.launched.update(launched_nodes(site, nodes, rendering.sharing.layouts, conflicts))
    _add_monitoring(rendering, hardware, conflicts)
    if not touched("hosts* nodePools* catalog* gpuClasses* gpuOperator* monitoring*", gaps):
        _add_services(rendering, gaps, conflicts)
    # A site-wide passthrough conflicts once on each node, and a place that is refused anyway needs no second word.
    reported = {finding.place for finding in findings}
    findings.extend({f.place: f for f in conflicts if f.place not in reported and _stands(f, gaps)}.values())
    if not touched("karpenter* mirrors* rke2.config* nodePools.*.rke2*", gaps):
        findings.extend(joining_faults(site))
    if site.offline and not touched("mirrors* registries* nodePools.*.gpu.driver*", gaps):
        unread = {gap[:1] for gap in gaps}
        findings.extend(each for each in unmirrored(site, rendering.artifacts) if each.place[:1] not in unread)
    findings[:] = site.machines.as_written(findings)
    return rendering


def _stands(conflict: Finding, gaps: Sequence[Place]) -> bool:
    """Not if what it contradicts may be a default that stands in for a value that could not be read."""
    if conflict.place[:1] == ("gpuOperator",):
        return not touched("gpuOperator.mode existingCluster* nodePools.* nodePools.*.gpu*", gaps)
    return not touched("rke2.cni rke2.podCidr rke2.serviceCidr hosts.*.address", gaps)


def _founder_taints(rendering: Rendering) -> Iterator[Finding]:
    for node in rendering.nodes.values():
        if node.founder and node.pool and (taints := untolerated(node.taints, _CNI_INSTALLER_TOLERATES)):
            yield Finding(
                ("nodePools", node.pool),
                f"RKE2 installs the CNI on the first server, {node.name}, and cannot under the taint {taints[0]}",
                "Take that server out of the pool; or set gpu.taint: false, and for a taint use "
                "node-role.kubernetes.io/control-plane:NoSchedule",
            )


def _add_operator(rendering: Rendering, conflicts: list[Finding]) -> None:
    site = rendering.site
    if site.operator.mode == "install":
        pools, monitored = site.node_pools.values(), site.monitoring.mode != "none"
        derived = rendering.gpus.chart_values() | counter_values(site.operator, monitored)
        rendering.releases.append(
            operator_release(site.operator, pools, site.distribution, site.mirrors.charts, conflicts, derived)
        )
        metadata = {"name": site.operator.namespace, "labels": NAMESPACE_LABELS}
        rendering.manifests.append({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        rendering.manifests.extend(rendering.sharing.configs.config_maps(site.operator.namespace))
        rendering.manifests.extend(counter_maps(site.operator, monitored))
        rendering.manifests.extend(rendering.gpus.drivers.values())
        if rendering.gpus.modes.dra_root:
            classes = site.gpu_classes
            rendering.releases.append(
                dra_release(site.operator, pools, rendering.gpus.modes, site.mirrors.charts, conflicts)
            )
            rendering.manifests.extend(each for entry in sorted(classes.items()) for each in class_manifests(*entry))


def _add_monitoring(rendering: Rendering, hardware: Hardware, conflicts: list[Finding]) -> None:
    site, settings = rendering.site, rendering.site.monitoring
    if settings.mode == "install":
        rendering.releases.append(stack_release(settings, site.mirrors.charts, conflicts))
    if settings.mode != "none":
        metadata = {"name": settings.namespace, "labels": namespace_labels(settings)}
        rendering.manifests.append({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        rendering.manifests.extend(monitoring_manifests(settings, site.operator, site.node_pools, hardware))


def _add_karpenter(rendering: Rendering) -> None:
    site = rendering.site
    classes = site.karpenter.node_classes
    if release := karpenter_release(site.karpenter, site.mirrors.charts):
        rendering.releases.append(release)
    rendering.manifests.extend(node_class_manifest(*entry) for entry in sorted(classes.items()))
    for name, pool in sorted(site.node_pools.items()):
        if (
            (source := pool.karpenter)
            and pool.state == "present"
            and (source.node_class_ref or source.node_class in classes)
        ):
            node_class = node_class_of(source, classes)
            layouts = rendering.sharing.layouts.get(name, {})
            rendering.manifests.append(
                node_pool_manifest(name, pool, source, node_class, site.cni, site.gpu_only, layouts)
            )
            rendering.manifests.extend(node_overlay_manifests(name, layouts))


def surroundings_of(site: Site, layouts: Layouts) -> Surroundings:
    exporter = site.operator.mode != "none" and given_value(site.operator, "dcgmExporter", "enabled") is not False
    return Surroundings(
        pools=site.node_pools,
        layouts=layouts,
        monitoring=site.monitoring,
        classes=site.gpu_classes,
        instance_types=site.catalog.instance_types,
        has_exporter=exporter,
    )


def _add_services(rendering: Rendering, gaps: Sequence[Place], conflicts: list[Finding]) -> None:
    site, around = rendering.site, surroundings_of(rendering.site, rendering.sharing.layouts)
    # What is wrong with a pool would only be said again of each service on it.
    faulty = {each.place[1:2] for each in errors_in(rendering.findings) if each.place[:1] == ("nodePools",)}
    unread = {gap[1:2] for gap in gaps if gap[:1] == ("inferenceServices",)}
    services = {
        name: each
        for name, each in sorted(site.inference_services.items())
        if (each.pool,) not in faulty and (name,) not in unread
    }
    plans = {name: plan_service(name, each, around) for name, each in services.items()}
    for name, plan in plans.items():
        rendering.services[f"{services[name].namespace}/{name}"] = plan
        rendering.findings.extend(plan.findings)
        rendering.manifests.extend(plan.manifests)
    rendering.findings.extend(clashes(services, plans))
    if site.autoscales and (adapter := adapter_release(site.monitoring, site.mirrors.charts, conflicts)):
        rendering.releases.append(adapter)
