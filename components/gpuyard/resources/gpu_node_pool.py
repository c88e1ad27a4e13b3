"""A pool's labels, taints and GPU settings, on nodes from any source."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pulumi

from gpuyard.change.refusals import refuse_pool_changes
from gpuyard.change.warnings import karpenter_replaces, template_fingerprint
from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.karpenter import node_class_of, node_overlay_manifests, node_pool_manifest
from gpuyard.render.resource_types import NODE_POOL_TYPE, POOL_TYPE
from gpuyard.render.scheduling import node_selector, pool_labels, pool_summary, tolerations
from gpuyard.render.sharing import Layout
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.karpenter import Karpenter
from gpuyard.resources.node import Node
from gpuyard.resources.objects import custom_resource
from gpuyard.resources.run import Run
from gpuyard.site import ExistingNodes, Finding, KarpenterSettings, KarpenterSource, NodePool
from gpuyard.site.checks import addons, drivers, pools
from gpuyard.tasks.pools import AwaitNodePool, MarkNodes, RequireKarpenter, RetirePool


@dataclass(frozen=True, kw_only=True)
class GpuNodePoolArgs:
    cluster: ClusterConnection
    pool: NodePool
    # With "cilium", Karpenter learns of its startup taint.
    cni: str = "other"
    # Needed for `karpenter.nodeClass`, and to wait for a chart that is ours.
    karpenter: Karpenter | None = None
    # For a pool of hosts: the `nodes` of the HybridCluster or WorkerGroup that joins them.
    nodes: Mapping[str, Node] | None = None
    # Whether the cluster has no other kind of node, which excuses `gpu.taint: false`.
    gpu_only_site: bool = False
    # For a Karpenter pool that shares its GPUs: its part of the GpuOperator's `layouts`.
    layouts: Mapping[str, Layout] = field(default_factory=dict)


class GpuNodePool(pulumi.ComponentResource):
    """The pool `name`. A pod runs on it with this `node_selector` and these `tolerations`."""

    node_selector: dict[str, str]
    tolerations: list[dict[str, str]]

    def __init__(
        self, name: str, args: GpuNodePoolArgs, opts: pulumi.ResourceOptions | None = None, *, run: Run | None = None
    ) -> None:
        super().__init__(POOL_TYPE, name, pool_summary(name, args.pool, args.gpu_only_site), opts)
        self._pool_name, self._args, self._run = name, args, run or Run(name, self)
        self._karpenter = args.karpenter.settings if args.karpenter else KarpenterSettings()
        self._run.enforce(self._findings())
        self.node_selector, self.tolerations = node_selector(name, args.pool), tolerations(args.pool.all_taints)
        if args.pool.state == "absent":
            self._retire()
        elif args.pool.karpenter:
            self._launch_with(args.pool.karpenter)
        elif args.pool.nodes:
            self._mark(args.pool.nodes)
        self._run.conclude(self)
        self.register_outputs({"nodeSelector": self.node_selector, "tolerations": self.tolerations})

    def _findings(self) -> Iterator[Finding]:
        name, pool = self._pool_name, self._args.pool
        place = ("nodePools", name)
        yield from pools.source(place, pool)
        yield from pools.labels_and_taints(place, pool)
        yield from drivers.settings(place, pool)
        yield from addons.node_class(name, pool, self._karpenter.node_classes)
        if source := self._run.previous.pool_sources.get(name):
            yield from refuse_pool_changes({name: source}, {name: pool})
            if pool.state == "present" and self._retirement():
                reason = "it has left, but the run that removed it did not finish"
                yield Finding((*place, "state"), reason, "Run once more with state: absent, then bring it back")
        if pool.karpenter and pool.state == "present" and pool.gpu and pool.gpu.sharing and not self._args.layouts:
            remedy = "Give it to a GpuOperator, with its instance_types, and pass its layouts here"
            yield Finding((*place, "gpu"), "nothing sets up this pool's sharing", remedy)
        if pool.has_hosts and self._args.nodes is None:
            remedy = "Give the pool to a HybridCluster or a WorkerGroup, and pass its nodes here"
            yield Finding((*place, pool.sources[0]), "nothing joins these hosts", remedy)

    def _launch_with(self, source: KarpenterSource) -> None:
        name, args, run, cluster = self._pool_name, self._args, self._run, self._args.cluster
        node_class = node_class_of(source, self._karpenter.node_classes)
        manifest = node_pool_manifest(name, args.pool, source, node_class, args.cni, args.gpu_only_site, args.layouts)
        require = RequireKarpenter(
            access=cluster.access, pool=name, node_class=node_class, fingerprint=template_fingerprint(manifest)
        )
        live = run.previous.has(NODE_POOL_TYPE, name)
        before = run.previous.last_request(RequireKarpenter, f"{name}/require-karpenter")
        if live and before and before.fingerprint != require.fingerprint:
            run.enforce([karpenter_replaces(name)])
        present = run.command(
            f"{name}/require-karpenter",
            require,
            self,
            secrets=cluster.secrets,
            depends_on=[*cluster.ready, *(args.karpenter.installed if args.karpenter else ())],
            again=not live,
        )
        # Not retained: one that outlived its layout would mislead Karpenter.
        plain = pulumi.ResourceOptions(parent=self, provider=cluster.provider, depends_on=[present])
        overlays = [custom_resource(each, plain) for each in node_overlay_manifests(name, args.layouts)]
        node_pool = custom_resource(manifest, cluster.options(self, [present, *overlays]))
        accepted = run.command(
            f"{name}/accepted",
            AwaitNodePool(access=cluster.access, pool=name, timeout=self._karpenter.timeout),
            self,
            secrets=cluster.secrets,
            upstream=[fingerprint(manifest)],
            depends_on=[node_pool],
        )
        run.judge(accepted)

    def _retirement(self) -> RetirePool | None:
        return self._run.previous.last_request(RetirePool, f"{self._pool_name}/retire")

    def _retire(self) -> None:
        """Its NodePool is retained like every other object, so only this task ever deletes one."""
        name, cluster, done = self._pool_name, self._args.cluster, self._retirement()
        if source := (done.source if done else self._run.previous.pool_sources.get(name)):
            task = RetirePool(access=cluster.access, pool=name, source=source)
            self._run.command(
                f"{name}/retire", task, self, secrets=cluster.secrets, depends_on=cluster.ready, frozen=True
            )

    def _mark(self, nodes: ExistingNodes) -> None:
        name, pool, cluster = self._pool_name, self._args.pool, self._args.cluster
        task = MarkNodes(
            access=cluster.access,
            pool=name,
            selector=nodes.selector,
            labels=pool_labels(name, pool),
            taints=tuple(sorted(pool.all_taints, key=str)),
        )
        self._run.command(f"{name}/nodes", task, self, secrets=cluster.secrets, depends_on=cluster.ready)
