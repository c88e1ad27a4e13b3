"""A model server on a pool's GPUs."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pulumi

from gpuyard.kube.api import qualified_name
from gpuyard.kube.services import object_path
from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.services import Surroundings, plan_service
from gpuyard.render.services.network import service_url
from gpuyard.render.services.workload import progress_deadline
from gpuyard.render.sharing import Layout
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.objects import kubernetes_object, namespace_patch
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.resources.secrets import named_by, resolved
from gpuyard.site import GpuClass, InstanceType, MonitoringSettings, NodePool, ServiceSettings
from gpuyard.site.checks.secrets import check_secrets
from gpuyard.tasks.services import AwaitService, HandOverReplicas

_NAMESPACE_LABELS = {"gpuyard.io/inference-services": "true"}
# The provider would wait for every replica, for endpoints, and for addresses that RKE2 never gives.
# By force, since the HPA and the hand-over manage the replicas until a site fixes them again.
_ANNOTATIONS = {"pulumi.com/skipAwait": "true", "pulumi.com/patchForce": "true"}


@dataclass(frozen=True, kw_only=True)
class InferenceServiceArgs:
    cluster: ClusterConnection
    settings: ServiceSettings
    # The one that the settings name, and its part of the GpuOperator's `layouts`.
    pool: NodePool
    layouts: Mapping[str, Layout]
    monitoring: MonitoringSettings = field(default_factory=lambda: MonitoringSettings(mode="none"))
    gpu_classes: Mapping[str, GpuClass] = field(default_factory=dict)
    instance_types: Mapping[str, InstanceType] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=dict)


class InferenceService(pulumi.ComponentResource):
    """Have it depend on the operator, its pool, and the monitoring that it uses."""

    url: str

    def __init__(
        self,
        name: str,
        args: InferenceServiceArgs,
        opts: pulumi.ResourceOptions | None = None,
        *,
        run: Run | None = None,
    ) -> None:
        super().__init__("gpuyard:index:InferenceService", name, None, opts)
        run, service, cluster = run or Run(name, self), args.settings, args.cluster
        around = Surroundings(
            pools={service.pool: args.pool},
            layouts={service.pool: args.layouts},
            monitoring=args.monitoring,
            classes=args.gpu_classes,
            instance_types=args.instance_types,
        )
        plan = plan_service(name, service, around)
        run.enforce([*plan.findings, *check_secrets(service, args.secrets, ("inferenceServices", name))])
        self._args, self._label, self.url = args, f"{service.namespace}/{name}", service_url(name, service)

        of_it: dict[str, Any] = {"access": cluster.access, "namespace": service.namespace, "name": name}
        of_it["autoscaled"] = service.autoscaling is not None
        task = HandOverReplicas(**of_it, objects=tuple(map(object_path, plan.manifests)))
        handed = run.command(f"{self._label}/replicas", task, self, secrets=cluster.secrets, depends_on=cluster.ready)
        after: After = [
            namespace_patch(self._label, service.namespace, _NAMESPACE_LABELS, cluster.options(self, [handed]))
        ]
        digest = self._secrets_digest()
        for manifest in plan.manifests:
            after = [self._object(manifest, digest, after)]

        most = service.autoscaling.max if service.autoscaling else max(service.fewest, 1)
        assert plan.footprint  # or its findings would have stopped the run
        awaiting = AwaitService(
            **of_it, footprint=plan.footprint, fewest=service.fewest, seconds=most * progress_deadline(service)
        )
        upstream: list[pulumi.Input[str]] = [fingerprint(plan.manifests), *([digest] if digest else [])]
        ready = run.command(
            f"{self._label}/ready", awaiting, self, secrets=cluster.secrets, upstream=upstream, depends_on=after
        )
        run.judge(ready)
        run.conclude(self)
        self.register_outputs({"url": self.url})

    def _object(self, manifest: dict[str, Any], digest: pulumi.Output[str] | None, after: After) -> pulumi.Resource:
        """A service goes with its settings, unlike what nodes depend on. Only its cache is retained."""
        kind, inputs = manifest["kind"], dict(manifest)
        inputs["metadata"] = manifest["metadata"] | {
            "annotations": manifest["metadata"].get("annotations", {}) | _ANNOTATIONS
        }
        if kind == "Secret":
            inputs["stringData"] = resolved(manifest["stringData"], self._args.secrets)
        if kind == "Deployment" and digest:
            template = manifest["spec"]["template"]
            marked = template["metadata"] | {"annotations": {"gpuyard.io/secrets": digest}}
            inputs["spec"] = manifest["spec"] | {"template": template | {"metadata": marked}}
        options = pulumi.ResourceOptions(
            parent=self,
            provider=self._args.cluster.provider,
            depends_on=after,
            retain_on_delete=kind == "PersistentVolumeClaim",
            additional_secret_outputs=["data", "stringData"] if kind == "Secret" else None,
        )
        return kubernetes_object(qualified_name(manifest), inputs, options)

    def _secrets_digest(self) -> pulumi.Output[str] | None:
        """A new value restarts the pods. Whoever may read pods sees this, so guessing from it is made slow."""

        def digest(values: dict[str, str]) -> str:
            text, salt = json.dumps(values, sort_keys=True), f"{self._args.cluster.name}/{self._label}"
            return hashlib.scrypt(text.encode(), salt=salt.encode(), n=2**14, r=8, p=1, dklen=8).hex()

        named = named_by(self._args.settings, self._args.secrets)
        return pulumi.Output.unsecret(pulumi.Output.all(**named).apply(digest)) if named else None
