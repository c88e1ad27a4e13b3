"""What all of a service's objects have in common."""

from collections.abc import Mapping
from typing import Any

from gpuyard.render.values import filled
from gpuyard.site import ServiceSettings
from gpuyard.site.labels import SERVICE_LABEL

HTTP_PORT, METRICS_PORT = "http", "metrics"


def selector(name: str) -> dict[str, str]:
    return {SERVICE_LABEL: name}


def labels(name: str) -> dict[str, str]:
    return selector(name) | {"app.kubernetes.io/name": name}


def manifest(
    api: str, kind: str, name: str, service: ServiceSettings, spec: Mapping[str, Any], **metadata: Mapping[str, str]
) -> dict[str, Any]:
    own = {"name": name, "namespace": service.namespace, "labels": {**metadata.pop("labels", {}), **labels(name)}}
    return {"apiVersion": api, "kind": kind, "metadata": own | filled(**metadata), "spec": dict(spec)}


def has_metrics_port(service: ServiceSettings) -> bool:
    return bool(service.scraped and service.scraped.port not in (None, service.port))
