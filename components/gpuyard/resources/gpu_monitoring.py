"""Prometheus for the GPUs, with its monitor, alerts and dashboards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi

from gpuyard.render.monitoring.access import monitor_labels
from gpuyard.render.monitoring.objects import monitoring_manifests
from gpuyard.render.monitoring.stack import namespace_labels, stack_release
from gpuyard.render.sharing import hardware_of
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.helm import helm_release
from gpuyard.resources.node import Node, pools_and_cards
from gpuyard.resources.objects import custom_resource, kubernetes_object, namespace_patch
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.site import Finding, GpuOperatorSettings, InstanceType, Mirror, MonitoringSettings, NodePool
from gpuyard.site.checks.monitoring import monitoring
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.tasks.cluster import ReclaimRelease
from gpuyard.tasks.monitoring import RequirePrometheus


@dataclass(frozen=True, kw_only=True)
class GpuMonitoringArgs:
    cluster: ClusterConnection
    settings: MonitoringSettings = field(default_factory=MonitoringSettings)
    # By default the exporter is looked for in every namespace.
    operator: GpuOperatorSettings = field(default_factory=lambda: GpuOperatorSettings(mode="existing"))
    # These three say how many cards each node should have, as they do for a GpuOperator.
    node_pools: Mapping[str, NodePool] = field(default_factory=dict)
    nodes: Mapping[str, Node] = field(default_factory=dict)
    instance_types: Mapping[str, InstanceType] = field(default_factory=dict)
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class GpuMonitoring(pulumi.ComponentResource):
    settings: MonitoringSettings
    # After these, the namespace and the monitors' CRDs exist.
    installed: Sequence[pulumi.Resource]

    def __init__(
        self, name: str, args: GpuMonitoringArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:GpuMonitoring", name, None, opts)
        self._label, self._args, self._run = name, args, run or Run(name, self)
        self.settings = settings = args.settings
        self._run.enforce(
            [*monitoring(settings, args.operator), *check_secrets(settings, args.secrets, ("monitoring",))]
        )
        self.installed = ()
        if settings.mode != "none":
            self.installed = self._install() if settings.mode == "install" else self._require()
            hardware = hardware_of(args.node_pools, pools_and_cards(args.nodes), args.instance_types)
            for manifest in monitoring_manifests(settings, args.operator, args.node_pools, hardware):
                options = args.cluster.options(self, self.installed)
                if manifest["kind"] == "ConfigMap":
                    kubernetes_object(manifest["metadata"]["name"], manifest, options)
                else:
                    custom_resource(manifest, options)
        self.register_outputs({})

    def _install(self) -> After:
        args, conflicts = self._args, list[Finding]()
        rendered = stack_release(args.settings, args.mirror, conflicts)
        before = self._run.previous.last_request(ReclaimRelease, f"{self._label}/reclaim")
        if before and before.namespace != rendered.namespace:
            reason = f"its releases run in {before.namespace}, and new ones would collide with them"
            remedy = "Put it back; or run once without monitoring, `helm uninstall` them, and add it anew"
            conflicts.append(Finding(("monitoring", "namespace"), reason, remedy, rendered.namespace))
        self._run.enforce(conflicts)
        namespace = self._namespace(())
        release = helm_release(
            self._label,
            rendered,
            run=self._run,
            parent=self,
            cluster=args.cluster,
            secrets=args.secrets,
            timeout=args.settings.timeout,
            after=[namespace],
        )
        return [namespace, release]

    def _require(self) -> After:
        cluster = self._args.cluster
        task = RequirePrometheus(access=cluster.access, labels=monitor_labels(self.settings))
        found = self._run.command(
            f"{self._label}/require", task, self, secrets=cluster.secrets, depends_on=cluster.ready
        )
        return [found, self._namespace([found])]

    def _namespace(self, after: After) -> pulumi.Resource:
        options = self._args.cluster.options(self, after)
        return namespace_patch(self._label, self.settings.namespace, namespace_labels(self.settings), options)
