"""The way into one Kubernetes cluster, for resources and for tasks."""

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_kubernetes as kubernetes

from gpuyard.resources.run import Secrets
from gpuyard.tasks.protocol import KUBECONFIG_SECRET, Access

# A new state takes back the objects that an earlier one left running. Before 4.29 the provider does so unasked.
_TAKE_OVER: dict[str, Any] = (
    {"upsert_existing_objects": True} if hasattr(kubernetes.ProviderArgs, "upsert_existing_objects") else {}
)


class ClusterConnection:
    """Give the `kubeconfig`'s text, or a `context` of the file at `path` (by default $KUBECONFIG or ~/.kube/config).

    Whatever is installed through it waits for `ready`.
    """

    # For Kubernetes resources of your own.
    provider: kubernetes.Provider

    def __init__(
        self,
        name: str,
        *,
        kubeconfig: pulumi.Input[str] | None = None,
        path: str | None = None,
        context: str | None = None,
        ready: Sequence[pulumi.Resource] = (),
        parent: pulumi.Resource | None = None,
    ) -> None:
        if kubeconfig is None and context is None:
            raise pulumi.RunError(f"{name}: give a kubeconfig or a context, so that no cluster is changed by accident.")
        content = None if kubeconfig is None else pulumi.Output.secret(kubeconfig).apply(_not_empty)
        self.name, self.ready = name, tuple(ready)
        self.access = Access(context=context, path=path)
        self.secrets: Secrets = {} if content is None else {KUBECONFIG_SECRET: content}
        self.provider = kubernetes.Provider(
            name,
            # With None, the SDK would store this machine's $KUBECONFIG in the state.
            kubeconfig=(path or "") if content is None else content,
            context=context,
            # Or a change would delete it first, from under the operator's pods.
            enable_config_map_mutable=True,
            # Without it, a new endpoint or an unknown kubeconfig replaces everything in the cluster.
            cluster_identifier=name,
            opts=pulumi.ResourceOptions(parent=parent),
            **_TAKE_OVER,
        )

    def options(self, parent: pulumi.Resource, after: Sequence[pulumi.Resource] = ()) -> pulumi.ResourceOptions:
        """Retained, because deleting a NodePool deletes its nodes, and deleting the operator takes their GPUs."""
        return pulumi.ResourceOptions(
            parent=parent, provider=self.provider, depends_on=[*self.ready, *after], retain_on_delete=True
        )


def _not_empty(kubeconfig: str) -> str:
    if not kubeconfig.strip():
        raise pulumi.RunError("the kubeconfig is empty, and the provider would take whichever cluster is current.")
    return kubeconfig
