"""The NVIDIA GPU Operator, and the proof that it gave each node its GPUs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi
from pulumi_kubernetes.helm.v3 import Release

from gpuyard.change.sharing import any_mig, judge_sharing
from gpuyard.change.warnings import operator_fingerprint, operator_restarts
from gpuyard.render.operator import NAMESPACE_LABELS, installs_nfd, operator_release
from gpuyard.render.sharing import EACH_NODE, Configs, Layout, hardware_of, plan_sharing
from gpuyard.resources.connection import ClusterConnection, with_field_manager
from gpuyard.resources.gpu_steps import GpuSteps, live_layouts
from gpuyard.resources.helm import RELEASE_TYPE, helm_release
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets
from gpuyard.site import GpuOperatorSettings, InstanceType, Mirror, NodePool
from gpuyard.site.checks import addons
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
        self._plan_sharing()
        self.layouts, configs = self._sharing.layouts, self._sharing.configs
        rendered = operator_release(settings, pools, args.distribution, args.mirror, findings, configs)
        self._run.enforce(findings)

        self.release = None
        if settings.mode == "install":
            survey = SurveyOperators(
                access=args.cluster.access,
                namespace=settings.namespace,
                with_nfd=installs_nfd(settings),
                fingerprint=operator_fingerprint(settings.version, rendered),
                sharing=configs,
                shared_pools=self._sharing.shared_pools,
                asked=self._asked,
                edition=self._edition,
            )
            installed = self._run.previous.has(RELEASE_TYPE, name)
            before = self._run.previous.last_request(SurveyOperators, f"{name}/survey")
            if installed and before and before.fingerprint != survey.fingerprint:
                self._run.enforce([operator_restarts()])
            surveyed = self._survey(survey, again=not installed)
            # A patch, since the namespace may be there already, with the user's pull secrets in it.
            namespace = _namespace_patch(name, settings.namespace, args.cluster.options(self, [surveyed]))
            maps = [
                _config_map(each, args.cluster.options(self, [namespace]))
                for each in configs.config_maps(settings.namespace)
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
            self._await_gpus(self.release, self.release.status.apply(lambda status: f"revision {status.revision}"))
        elif settings.mode == "existing":
            self._await_gpus(self._survey(SurveyOperators(access=args.cluster.access)), "existing")
        self._run.conclude(self)
        self.register_outputs({})

    def _survey(self, task: SurveyOperators, again: bool = False) -> pulumi.Resource:
        secrets, after = self._args.cluster.secrets, self._args.cluster.ready
        return self._run.command(f"{self._label}/survey", task, self, secrets=secrets, depends_on=after, again=again)

    def _plan_sharing(self) -> None:
        args, previous = self._args, self._run.previous
        survey = previous.last_request(SurveyOperators, f"{self._label}/survey")
        before = survey.sharing if survey and args.settings.mode == "install" else Configs()
        hosts = {name: (str(node.wanted.pool), node.wanted.gpus) for name, node in args.nodes.items()}
        hardware = hardware_of(args.node_pools, hosts, args.instance_types)
        self._live = live_layouts(previous, before)
        self._sharing = plan_sharing(args.node_pools, hardware, args.settings, before, any_mig(self._live))
        self._run.enforce(self._sharing.findings)
        if args.settings.mode == "install":
            self._run.enforce(judge_sharing(before, self._live, self._sharing))
        existing = {pool: its[EACH_NODE].labels for pool, its in self._sharing.layouts.items() if EACH_NODE in its}
        self._asked = {pool: labels for pool, labels in existing.items() if labels}
        self._edition = survey.edition + (survey.asked != self._asked) if survey else 0

    def _await_gpus(self, operator: pulumi.Resource, revision: pulumi.Input[str]) -> None:
        args = self._args
        steps = GpuSteps(
            self._run,
            self,
            args.cluster,
            self._sharing,
            self._live,
            self._edition,
            args.settings.timeout,
            operator,
            revision,
        )
        steps.add(args.node_pools, args.nodes)


def _namespace_patch(name: str, namespace: str, opts: pulumi.ResourceOptions) -> pulumi.Resource:
    """By its token: importing the SDK's core.v1 would add half a second to every preview."""
    metadata = {"name": namespace, "labels": NAMESPACE_LABELS, "annotations": {"pulumi.com/patchForce": "true"}}
    inputs = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return pulumi.CustomResource("kubernetes:core/v1:NamespacePatch", name, inputs, opts)


def _config_map(manifest: Mapping[str, Any], opts: pulumi.ResourceOptions) -> pulumi.Resource:
    inputs = {**manifest, "metadata": with_field_manager(manifest["metadata"])}
    return pulumi.CustomResource("kubernetes:core/v1:ConfigMap", manifest["metadata"]["name"], inputs, opts)
