"""A whole site, out of the components."""

from pathlib import Path

import pulumi

from gpuyard.change.cluster import LiveCluster
from gpuyard.render.dra import claim_of
from gpuyard.render.gpu_plan import Layouts
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.render.offline import missing_archives
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.rendering import Rendering, render_site
from gpuyard.resources.cluster_extension import ClusterExtension, ClusterExtensionArgs
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.gpu_monitoring import GpuMonitoring, GpuMonitoringArgs
from gpuyard.resources.gpu_node_pool import GpuNodePool, GpuNodePoolArgs
from gpuyard.resources.gpu_operator import GpuOperator, GpuOperatorArgs
from gpuyard.resources.hybrid_cluster import HybridCluster, HybridClusterArgs
from gpuyard.resources.inference_service import InferenceService, InferenceServiceArgs
from gpuyard.resources.karpenter import Karpenter, KarpenterArgs, cloud_init_by_pool
from gpuyard.resources.metrics_adapter import MetricsAdapter, MetricsAdapterArgs
from gpuyard.resources.node import Node
from gpuyard.resources.node_args import node_args_of
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.site import ExistingCluster, SecretRef, Site
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.findings import errors_in
from gpuyard.tasks.cluster import IDENTIFY_NAME, IdentifyCluster


def build_site(site: Site, secrets: Secrets) -> dict[str, object]:
    """Registers the site's resources, and returns the stack's outputs."""
    run = Run("gpuyard")
    rendering = _guard(site, secrets, run)
    outputs: dict[str, object] = {}
    nodes: dict[str, Node] = {}
    joined: list[pulumi.Resource] = []
    if site.existing_cluster:
        connection = _existing(site.name, site.existing_cluster, secrets, run)
        if site.rke2:
            extension = _extension(site, connection, secrets, run)
            joined, nodes, outputs = [extension], extension.nodes, {"hosts": extension.host_pools}
    else:
        cluster = _own(site, secrets, run)
        connection, nodes = cluster.connection, cluster.nodes
        outputs = {"kubeconfig": cluster.kubeconfig, "endpoint": cluster.endpoint, "hosts": cluster.host_pools}
        if rendering.launched:
            with_tokens = cluster.control_plane.secrets
            outputs["karpenterCloudInit"] = cloud_init_by_pool(rendering.launched, site.karpenter, with_tokens)

    mirror = site.mirrors.charts
    karpenter = None
    if (
        site.karpenter.mode == "install"
        or site.karpenter.node_classes
        or any(p.karpenter for p in site.node_pools.values())
    ):
        given = KarpenterArgs(cluster=connection, settings=site.karpenter, mirror=mirror, secrets=secrets)
        karpenter = Karpenter("karpenter", given, run=run)
    pools: dict[str, GpuNodePool] = {}

    def add_pools(with_karpenter: bool, after: list[pulumi.Resource], layouts: Layouts) -> None:
        for name, pool in sorted(site.node_pools.items()):
            if bool(pool.karpenter and pool.state == "present") == with_karpenter:
                args = GpuNodePoolArgs(
                    cluster=connection,
                    pool=pool,
                    cni=site.cni,
                    karpenter=karpenter,
                    nodes=nodes,
                    gpu_only_site=site.gpu_only,
                    layouts=layouts.get(name, {}),
                )
                pools[name] = GpuNodePool(name, args, pulumi.ResourceOptions(depends_on=after), run=run)

    # Existing nodes are marked before the operator sees them; Karpenter launches none until it can serve them.
    add_pools(with_karpenter=False, after=[], layouts={})
    operator = GpuOperator(
        RELEASE_NAME,
        GpuOperatorArgs(
            cluster=connection,
            node_pools=site.node_pools,
            settings=site.operator,
            distribution=site.distribution,
            nodes=nodes,
            instance_types=site.catalog.instance_types,
            gpu_classes=site.gpu_classes,
            monitored=site.monitoring.mode != "none",
            mirror=mirror,
            secrets=secrets,
        ),
        pulumi.ResourceOptions(depends_on=[*joined, *pools.values()]),
        run=run,
    )
    add_pools(with_karpenter=True, after=[operator.release] if operator.release else [], layouts=operator.layouts)
    monitoring: GpuMonitoring | None = None
    if site.monitoring.mode != "none":
        watched = GpuMonitoringArgs(
            cluster=connection,
            settings=site.monitoring,
            operator=site.operator,
            node_pools=site.node_pools,
            nodes=nodes,
            instance_types=site.catalog.instance_types,
            mirror=mirror,
            secrets=secrets,
        )
        monitoring = GpuMonitoring("monitoring", watched, pulumi.ResourceOptions(depends_on=[operator]), run=run)

    installed = [*(karpenter.installed if karpenter else ()), *([monitoring] if monitoring else ())]
    if monitoring and site.autoscales:
        scaling = MetricsAdapterArgs(
            cluster=connection, settings=site.monitoring, after=monitoring.installed, mirror=mirror, secrets=secrets
        )
        installed.append(MetricsAdapter(ADAPTER_RELEASE, scaling, run=run))
    beneath = [operator, *pools.values(), *installed]
    services = _services(site, connection, operator.layouts, beneath, secrets, run)
    run.conclude(after=[*connection.ready, *joined, *beneath, *services.values()])
    outputs |= {"services": {name: each.url for name, each in services.items()}} if services else {}
    placement = {
        name: {"nodeSelector": p.node_selector, "tolerations": p.tolerations}
        for name, p in pools.items()
        if site.node_pools[name].state == "present"
    }
    advertised = {
        name: {unit: layout.resources for unit, layout in layouts.items() if layout.resources}
        for name, layouts in operator.layouts.items()
    }
    claims = {name: claim_of(name, each) for name, each in site.gpu_classes.items()}
    outputs |= {"pools": placement, "sources": rendering.sources, "gpuResources": advertised}
    return outputs | ({"gpuClaims": claims} if claims else {})


def _services(
    site: Site, cluster: ClusterConnection, layouts: Layouts, after: After, secrets: Secrets, run: Run
) -> dict[str, InferenceService]:
    services = {}
    for name, settings in sorted(site.inference_services.items()):
        args = InferenceServiceArgs(
            cluster=cluster,
            settings=settings,
            pool=site.node_pools[settings.pool],
            layouts=layouts.get(settings.pool, {}),
            monitoring=site.monitoring,
            gpu_classes=site.gpu_classes,
            instance_types=site.catalog.instance_types,
            secrets=secrets,
        )
        services[name] = InferenceService(name, args, pulumi.ResourceOptions(depends_on=after), run=run)
    return services


def _guard(site: Site, secrets: Secrets, run: Run) -> Rendering:
    """Only the whole site shows what has vanished from it."""
    live = run.previous.live_gpus(RELEASE_NAME)
    rendering = render_site(run.previous.with_machines(site), run.previous.members, live=live)
    faults = [*rendering.findings, *check_secrets(site, secrets), *missing_archives(site, rendering.nodes, Path())]
    # A service's faults leave the nodes as they are, so they can be told together with what the change does to those.
    if any(each.place[:1] != ("inferenceServices",) for each in errors_in(faults)):
        run.enforce(faults)
    previous = run.previous
    name = None if previous.members else previous.existing_cluster(site.name)
    cluster = LiveCluster(name, live, previous.pool_sources, previous.services, previous.releases)
    plan = previous.plan(site.name, rendering.site, rendering.nodes, run.job)
    run.enforce([*faults, *cluster.judge(rendering, plan)])
    return rendering


def _own(site: Site, secrets: Secrets, run: Run) -> HybridCluster:
    assert site.control_plane  # the checks require it
    args = HybridClusterArgs(
        **node_args_of(site, secrets),
        hosts=site.hosts,
        machine_providers=site.machine_providers,
        control_plane=site.control_plane,
        node_pools=site.node_pools,
        snapshots=site.snapshots,
    )
    return HybridCluster(site.name, args, run=run)


def _extension(site: Site, cluster: ClusterConnection, secrets: Secrets, run: Run) -> ClusterExtension:
    assert site.existing_cluster
    args = ClusterExtensionArgs(
        **node_args_of(site, secrets),
        cluster=cluster,
        cni=site.existing_cluster.cni,
        hosts=site.hosts,
        machine_providers=site.machine_providers,
        node_pools=site.node_pools,
    )
    return ClusterExtension(site.name, args, run=run)


def _existing(name: str, cluster: ExistingCluster, secrets: Secrets, run: Run) -> ClusterConnection:
    if isinstance(cluster.kubeconfig, SecretRef):
        connection = ClusterConnection(name, kubeconfig=secrets[cluster.kubeconfig.secret], context=cluster.context)
    else:
        connection = ClusterConnection(name, path=cluster.kubeconfig, context=cluster.context)
    identify = IdentifyCluster(access=connection.access)
    connection.ready = (run.command(IDENTIFY_NAME, identify, None, secrets=connection.secrets),)
    return connection
