"""The NVIDIA GPU Operator, and the proof that it gave each node its GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pulumi
from pulumi_kubernetes.helm.v3 import Release

from gpuyard.change.warnings import operator_fingerprint, operator_restarts
from gpuyard.render.operator import NAMESPACE_LABELS, installs_nfd, operator_release
from gpuyard.render.scheduling import node_selector
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.helm import RELEASE_TYPE, helm_release
from gpuyard.resources.node import Node
from gpuyard.resources.run import Run, Secrets
from gpuyard.site import GpuOperatorSettings, Mirror, NodePool
from gpuyard.site.checks import addons
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.site.gpus import card_count
from gpuyard.site.model import Distribution
from gpuyard.tasks.gpus import AwaitGpus, SurveyOperators


@dataclass(frozen=True, kw_only=True)
class GpuOperatorArgs:
    cluster: ClusterConnection
    # Every pool, so that all their taints are tolerated.
    node_pools: Mapping[str, NodePool]
    settings: GpuOperatorSettings = field(default_factory=GpuOperatorSettings)
    distribution: Distribution = "other"
    # The `nodes` of a HybridCluster or WorkerGroup: each is held to its host's own cards.
    nodes: Mapping[str, Node] = field(default_factory=dict)
    mirror: Mirror | None = None
    secrets: Secrets = field(default_factory=dict)


class GpuOperator(pulumi.ComponentResource):
    """ClusterPolicy says `ready` even with no GPU at all, so each node's advertised count is checked instead."""

    release: Release | None

    def __init__(
        self, name: str, args: GpuOperatorArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__("gpuyard:index:GpuOperator", name, None, opts)
        self._label, self._args, self._run = name, args, run or Run(name, self)
        settings, pools = args.settings, args.node_pools.values()
        findings = [*addons.operator(settings), *check_secrets(settings, args.secrets, ("gpuOperator",))]
        rendered = operator_release(settings, pools, args.distribution, args.mirror, findings)
        self._run.enforce(findings)

        self.release = None
        if settings.mode == "install":
            survey = SurveyOperators(
                access=args.cluster.access,
                namespace=settings.namespace,
                with_nfd=installs_nfd(settings),
                fingerprint=operator_fingerprint(settings.version, rendered),
            )
            installed = self._run.previous.has(RELEASE_TYPE, name)
            before = self._run.previous.last_request(SurveyOperators, f"{name}/survey")
            if installed and before and before.fingerprint != survey.fingerprint:
                self._run.enforce([operator_restarts()])
            surveyed = self._survey(survey, again=not installed)
            # A patch, since the namespace may be there already, with the user's pull secrets in it.
            namespace = _namespace_patch(name, settings.namespace, args.cluster.options(self, [surveyed]))
            self.release = helm_release(
                name,
                rendered,
                run=self._run,
                parent=self,
                cluster=args.cluster,
                secrets=args.secrets,
                timeout=settings.timeout,
                after=[namespace],
            )
            self._await_gpus(self.release, self.release.status.apply(lambda status: f"revision {status.revision}"))
        elif settings.mode == "existing":
            self._await_gpus(self._survey(SurveyOperators(access=args.cluster.access)), "existing")
        self._run.conclude(self)
        self.register_outputs({})

    def _survey(self, task: SurveyOperators, again: bool = False) -> pulumi.Resource:
        secrets, after = self._args.cluster.secrets, self._args.cluster.ready
        return self._run.command(f"{self._label}/survey", task, self, secrets=secrets, depends_on=after, again=again)

    def _await_gpus(self, operator: pulumi.Resource, revision: pulumi.Input[str]) -> None:
        args = self._args

        def check(name: str, task: AwaitGpus, upstream: Sequence[pulumi.Input[str]]) -> None:
            secrets = args.cluster.secrets
            self._run.judge(
                self._run.command(name, task, self, secrets=secrets, upstream=upstream, depends_on=[operator])
            )

        access, timeout = args.cluster.access, args.settings.timeout
        for name, node in sorted(args.nodes.items()):
            if (wanted := node.wanted).driver and wanted.pool and not node.held:
                cards = card_count(wanted.gpus)
                task = AwaitGpus(
                    access=access, pool=wanted.pool, node=name, cards=cards, taints=wanted.taints, timeout=timeout
                )
                check(f"{name}/gpus", task, [node.command.stdout, node.digest, revision])
        covered = {node.wanted.pool for node in args.nodes.values()}
        for name, pool in sorted(args.node_pools.items()):
            if pool.gpu and pool.state == "present" and name not in covered:
                cards = card_count(pool.nodes.gpus if pool.nodes else ()) or 1
                selector, taints = node_selector(name, pool), tuple(sorted(pool.all_taints, key=str))
                task = AwaitGpus(
                    access=access, pool=name, selector=selector, cards=cards, taints=taints, timeout=timeout
                )
                check(f"{name}/pool-gpus", task, [pool.gpu.driver.source, revision])


def _namespace_patch(name: str, namespace: str, opts: pulumi.ResourceOptions) -> pulumi.Resource:
    """By its token: importing the SDK's core.v1 would add half a second to every preview."""
    metadata = {"name": namespace, "labels": NAMESPACE_LABELS, "annotations": {"pulumi.com/patchForce": "true"}}
    inputs = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return pulumi.CustomResource("kubernetes:core/v1:NamespacePatch", name, inputs, opts)
