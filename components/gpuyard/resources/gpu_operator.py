"""The NVIDIA GPU Operator, and the proof that it gave each node its GPUs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pulumi
from pulumi_kubernetes.helm.v3 import Release

from gpuyard.change.gpus import judge_gpus, migrations
from gpuyard.change.warnings import operator_fingerprint, operator_restarts
from gpuyard.render.dra import dra_release
from gpuyard.render.gpu_plan import plan_gpus
from gpuyard.render.modes import agrees_to_own_drivers
from gpuyard.render.monitoring.counters import counter_maps, counter_values
from gpuyard.render.operator import NAMESPACE_LABELS, installs_nfd, operator_release
from gpuyard.render.resource_types import RELEASE_TYPE
from gpuyard.render.sharing import EACH_NODE, Layout, hardware_of
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.dra import add_gpu_classes, name_stranded_services
from gpuyard.resources.gpu_steps import GpuSteps
from gpuyard.resources.helm import helm_release
from gpuyard.resources.node import Node, pools_and_cards
from gpuyard.resources.objects import custom_resource, kubernetes_object, namespace_patch
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.site import Finding, GpuClass, GpuOperatorSettings, InstanceType, Mirror, NodePool
from gpuyard.site.checks import addons, drivers
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.model import Distribution
from gpuyard.tasks.gpus import SurveyOperators


@dataclass(frozen=True, kw_only=True)
class GpuOperatorArgs:
    cluster: ClusterConnection
    # Every pool, so that all their taints are tolerated.
    node_pools: Mapping[str, NodePool]
    settings: GpuOperatorSettings = field(default_factory=GpuOperatorSettings)
    distribution: Distribution = "other"
    # The `nodes` of a HybridCluster or WorkerGroup: each is held to its host's own cards.
    nodes: Mapping[str, Node] = field(default_factory=dict)
    # Those of Karpenter pools that share their GPUs.
    instance_types: Mapping[str, InstanceType] = field(default_factory=dict)
    gpu_classes: Mapping[str, GpuClass] = field(default_factory=dict)
    # Has the DCGM exporter report the counters that a GpuMonitoring reads.
    monitored: bool = False
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class GpuOperator(pulumi.ComponentResource):
    """ClusterPolicy says `ready` even with no GPU at all, so each node's advertised count is checked instead."""

    release: Release | None
    # By pool, and then by host or instance type: the labels of a node, and what it advertises.
    layouts: dict[str, dict[str, Layout]]

    def __init__(
        self, name: str, args: GpuOperatorArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:GpuOperator", name, None, opts)
        self._label, self._args, self._run = name, args, run or Run(name, self)
        settings, pools = args.settings, args.node_pools.values()
        findings = [*addons.operator(settings), *check_secrets(settings, args.secrets, ("gpuOperator",))]
        findings += (f for name, pool in args.node_pools.items() for f in drivers.settings(("nodePools", name), pool))
        self._plan_gpus()
        sharing = self._plan.sharing
        self.layouts, configs = sharing.layouts, sharing.configs
        derived = self._plan.chart_values() | counter_values(settings, args.monitored)
        rendered = operator_release(settings, pools, args.distribution, args.mirror, findings, derived)
        self._run.enforce(findings)

        self.release = None
        if settings.mode == "install":
            survey = SurveyOperators(
                access=args.cluster.access,
                namespace=settings.namespace,
                with_nfd=installs_nfd(settings),
                fingerprint=operator_fingerprint(settings.version, rendered),
                sharing=configs,
                modes=self._plan.modes.as_stored(),
                agreed=self._plan.modes.drivers is not None and agrees_to_own_drivers(settings),
                shared_pools=sharing.shared_pools,
                asked=self._asked,
                edition=self._edition,
            )
            installed = self._run.previous.has(RELEASE_TYPE, name)
            before = self._run.previous.last_request(SurveyOperators, f"{name}/survey")
            if installed and before and before.fingerprint != survey.fingerprint:
                self._run.enforce([operator_restarts()])
            surveyed = self._survey(survey, again=not installed)
            # A patch, since the namespace may be there already, with the user's pull secrets in it.
            namespace = namespace_patch(
                name, settings.namespace, NAMESPACE_LABELS, args.cluster.options(self, [surveyed])
            )
            maps = [
                kubernetes_object(each["metadata"]["name"], each, args.cluster.options(self, [namespace]))
                for each in (*configs.config_maps(settings.namespace), *counter_maps(settings, args.monitored))
            ]
            self.release = helm_release(
                name,
                rendered,
                run=self._run,
                parent=self,
                cluster=args.cluster,
                secrets=args.secrets,
                timeout=settings.timeout,
                after=[namespace, *maps],
            )
            retained = args.cluster.options(self, [self.release])
            own_drivers = [custom_resource(each, retained) for each in self._plan.drivers.values()]
            self._await_gpus(
                [self.release, *own_drivers, *self._add_dra([namespace])],
                self.release.status.apply(lambda status: f"revision {status.revision}"),
            )
        elif settings.mode == "existing":
            self._await_gpus([self._survey(SurveyOperators(access=args.cluster.access))], "existing")
        self._run.conclude(self)
        self.register_outputs({})

    def _survey(self, task: SurveyOperators, again: bool = False) -> pulumi.Resource:
        secrets, after = self._args.cluster.secrets, self._args.cluster.ready
        return self._run.command(f"{self._label}/survey", task, self, secrets=secrets, depends_on=after, again=again)

    def _plan_gpus(self) -> None:
        args, previous = self._args, self._run.previous
        survey = previous.last_request(SurveyOperators, f"{self._label}/survey")
        hardware = hardware_of(args.node_pools, pools_and_cards(args.nodes), args.instance_types)
        self._live = previous.live_gpus(self._label)
        systems = {name: node.wanted.os for name, node in args.nodes.items() if node.wanted.os}
        self._plan = plan_gpus(args.node_pools, hardware, args.settings, args.gpu_classes, systems, self._live)
        self._run.enforce(self._plan.findings)
        self._run.enforce(judge_gpus(self._live, self._plan, args.node_pools, args.settings))
        name_stranded_services(args.cluster, migrations(self._live, self._plan))
        existing = {pool: its[EACH_NODE].labels for pool, its in self._plan.sharing.layouts.items() if EACH_NODE in its}
        self._asked = {pool: labels for pool, labels in existing.items() if labels}
        self._edition = survey.edition + (survey.asked != self._asked) if survey else 0

    def _add_dra(self, after: After) -> After:
        args, conflicts = self._args, list[Finding]()
        if self._plan.modes.dra_root is None:
            return ()
        release = dra_release(args.settings, args.node_pools.values(), self._plan.modes, args.mirror, conflicts)
        self._run.enforce(conflicts)
        driver = helm_release(
            f"{self._label}/dra",
            release,
            run=self._run,
            parent=self,
            cluster=args.cluster,
            secrets=args.secrets,
            timeout=args.settings.timeout,
            after=after,
            wait=False,  # its pods wait for each node's driver, and the nodes' steps say which one fails
        )
        return [driver, *add_gpu_classes(self._label, args.gpu_classes, self._run, self, args.cluster, after)]

    def _await_gpus(self, installed: After, revision: pulumi.Input[str]) -> None:
        args = self._args
        steps = GpuSteps(
            self._run,
            self,
            args.cluster,
            self._plan,
            self._live,
            self._edition,
            args.settings.timeout,
            installed,
            revision,
        )
        steps.add(args.node_pools, args.nodes)
