"""prometheus-adapter, with the rules that inference services scale on."""

from dataclasses import dataclass, field

import pulumi

from gpuyard.render.monitoring.adapter import adapter_release
from gpuyard.render.resource_types import RELEASE_TYPE
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.helm import helm_release
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.site import Finding, Mirror, MonitoringSettings
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.tasks.monitoring import RequireAdapter


@dataclass(frozen=True, kw_only=True)
class MetricsAdapterArgs:
    cluster: ClusterConnection
    settings: MonitoringSettings
    # The `installed` of the GpuMonitoring.
    after: After = ()
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class MetricsAdapter(pulumi.ComponentResource):
    def __init__(
        self, name: str, args: MetricsAdapterArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:MetricsAdapter", name, None, opts)
        run, settings, cluster = run or Run(name, self), args.settings, args.cluster
        findings: list[Finding] = check_secrets(settings.adapter, args.secrets, ("monitoring", "adapter"))
        release = adapter_release(settings, args.mirror, findings)
        run.enforce(findings)
        task = RequireAdapter(access=cluster.access, ours_in=release.namespace if release else None)
        again = bool(release) and not run.previous.has(RELEASE_TYPE, name)
        free = run.command(f"{name}/api", task, self, secrets=cluster.secrets, depends_on=cluster.ready, again=again)
        if release:
            helm_release(
                name,
                release,
                run=run,
                parent=self,
                cluster=cluster,
                secrets=args.secrets,
                timeout=settings.timeout,
                after=[free, *args.after],
                create_namespace=True,
            )
        self.register_outputs({})
