"""Kubernetes objects as resources. Core ones go by their token: the SDK's core.v1 takes half a second to import."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi_kubernetes.apiextensions import CustomResource

from gpuyard.render.resource_types import object_type


def custom_resource(manifest: Mapping[str, Any], opts: pulumi.ResourceOptions) -> CustomResource:
    metadata = _with_field_manager(manifest["metadata"])
    name = "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))
    return CustomResource(name, manifest["apiVersion"], manifest["kind"], manifest["spec"], metadata, opts)


def kubernetes_object(name: str, manifest: Mapping[str, Any], opts: pulumi.ResourceOptions) -> pulumi.Resource:
    """Of any kind, with or without a `spec`."""
    inputs = {**manifest, "metadata": _with_field_manager(manifest["metadata"])}
    return pulumi.CustomResource(object_type(manifest["apiVersion"], manifest["kind"]), name, inputs, opts)


def namespace_patch(
    name: str, namespace: str, labels: Mapping[str, str], opts: pulumi.ResourceOptions
) -> pulumi.Resource:
    """It creates a namespace that is missing, and leaves the rest of one that is there."""
    metadata = {"name": namespace, "labels": labels, "annotations": {"pulumi.com/patchForce": "true"}}
    inputs = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
    return pulumi.CustomResource("kubernetes:core/v1:NamespacePatch", name, inputs, opts)


def _with_field_manager(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """By default each state has one of its own, and could not change what an earlier one set."""
    return {**metadata, "annotations": metadata.get("annotations", {}) | {"pulumi.com/patchFieldManager": "gpuyard"}}
