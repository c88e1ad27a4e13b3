"""How a service is reached."""

from collections.abc import Iterator
from typing import Any

from gpuyard.render.services.objects import HTTP_PORT, manifest, selector
from gpuyard.render.values import filled
from gpuyard.site import ServiceSettings


def network_manifests(name: str, service: ServiceSettings) -> Iterator[dict[str, Any]]:
    expose = service.expose
    spec = {
        "type": "LoadBalancer" if expose.type == "loadBalancer" else "ClusterIP",
        "selector": selector(name),
        "ports": [{"name": HTTP_PORT, "port": service.port, "targetPort": HTTP_PORT}],
    } | filled(loadBalancerSourceRanges=list(expose.source_ranges))
    yield manifest("v1", "Service", name, service, spec, annotations={} if expose.host else expose.annotations)
    if expose.host:
        path = {"path": "/", "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"name": HTTP_PORT}}}}
        ingress = filled(
            ingressClassName=expose.ingress_class,
            tls=expose.tls_secret and [{"hosts": [expose.host], "secretName": expose.tls_secret}],
            rules=[{"host": expose.host, "http": {"paths": [path]}}],
        )
        yield manifest("networking.k8s.io/v1", "Ingress", name, service, ingress, annotations=expose.annotations)


def service_url(name: str, service: ServiceSettings) -> str:
    """A LoadBalancer's address is its cloud's to give, so that has the one inside the cluster."""
    if host := service.expose.host:
        return f"{'https' if service.expose.tls_secret else 'http'}://{host}"
    return f"http://{name}.{service.namespace}.svc:{service.port}"
