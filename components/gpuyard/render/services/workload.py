"""A service's Deployment, with its Secret, its cache and its disruption budget."""

import math
import re
from collections.abc import Iterator
from typing import Any

from gpuyard.render.scheduling import node_selector, tolerations
from gpuyard.render.services.objects import HTTP_PORT, METRICS_PORT, has_metrics_port, labels, manifest, selector
from gpuyard.render.services.supply import Supply
from gpuyard.render.values import filled
from gpuyard.site import FromSecret, NodePool, Probes, SecretRef, ServiceSettings
from gpuyard.site.fields import seconds
from gpuyard.site.labels import HOSTNAME_LABEL

OWN_MOUNTS = {"shm": "/dev/shm", "tmp": "/tmp"}
_PROBE_PERIOD = 10
# For a node to be launched, and an image of many gigabytes to be pulled.
_BEFORE_THE_START = 1200


def progress_deadline(service: ServiceSettings) -> int:
    return seconds(service.probes.startup_timeout) + seconds(service.stop_timeout) + _BEFORE_THE_START


def kept_in_a_drain(service: ServiceSettings, supply: Supply) -> int:
    safe = min(service.fewest // 2, supply.pods_in_a_drain or 0)
    return safe if service.min_available is None else service.min_available


def workload_manifests(name: str, service: ServiceSettings, supply: Supply, pool: NodePool) -> Iterator[dict[str, Any]]:
    if secrets := {key: value.model_dump() for key, value in service.env.items() if isinstance(value, SecretRef)}:
        metadata = {"name": _secret_name(name), "namespace": service.namespace, "labels": labels(name)}
        yield {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": secrets}
    if (cache := service.model_cache) and cache.storage_class:
        claim = {
            "accessModes": ["ReadWriteMany"],
            "storageClassName": cache.storage_class,
            "resources": {"requests": {"storage": cache.size}},
        }
        # A claim's class cannot change, so another class is another claim.
        volume = manifest("v1", "PersistentVolumeClaim", name, service, claim)
        yield volume | {"metadata": volume["metadata"] | {"name": f"{name}-{cache.storage_class}"}}
    deployment = {
        **({} if service.autoscaling else {"replicas": service.fewest}),
        "selector": {"matchLabels": selector(name)},
        # A new pod takes the GPU of an old one, so a full pool is no obstacle.
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        "progressDeadlineSeconds": progress_deadline(service),
        "template": {"metadata": {"labels": labels(name)}, "spec": _pod(name, service, supply, pool)},
    }
    yield manifest("apps/v1", "Deployment", name, service, deployment)
    # Never maxUnavailable: pods that have no GPU to move to would use that up, and the drain would never end.
    budget = {
        "selector": {"matchLabels": selector(name)},
        "minAvailable": kept_in_a_drain(service, supply),
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    yield manifest("policy/v1", "PodDisruptionBudget", name, service, budget)


def _pod(name: str, service: ServiceSettings, supply: Supply, pool: NodePool) -> dict[str, Any]:
    # A class's template asks for one device.
    claims = [supply.claim | {"name": f"gpu-{n}"} for n in range(service.gpu.count)] if supply.claim else []
    volumes: dict[str, Any] = {
        "shm": {"emptyDir": {"medium": "Memory", "sizeLimit": service.shared_memory}},
        "tmp": {"emptyDir": {}},
    }
    if cache := service.model_cache:
        shared = {"persistentVolumeClaim": {"claimName": f"{name}-{cache.storage_class}"}}
        volumes["models"] = shared if cache.storage_class else {"emptyDir": {"sizeLimit": cache.size}}
    spread = {
        "topologyKey": HOSTNAME_LABEL,
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": selector(name)},
    }
    return {
        "nodeSelector": node_selector(service.pool, pool),
        "topologySpreadConstraints": [spread],
        "automountServiceAccountToken": False,
        # Or a Service named vllm would set VLLM_PORT to a URL, which that server cannot start with.
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": seconds(service.stop_timeout),
        "securityContext": {
            "runAsNonRoot": True,
            **dict.fromkeys(("runAsUser", "runAsGroup", "fsGroup"), service.run_as_user),
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [_container(name, service, supply, [each["name"] for each in claims])],
        "volumes": [{"name": key, **source} for key, source in volumes.items()],
    } | filled(
        tolerations=tolerations(pool.all_taints),
        resourceClaims=claims,
        imagePullSecrets=[{"name": each} for each in service.image_pull_secrets],
    )


def _container(name: str, service: ServiceSettings, supply: Supply, claims: list[str]) -> dict[str, Any]:
    given = service.resources.model_dump(exclude_none=True)
    limits = given["limits"] | ({} if claims else {supply.resource: str(service.gpu.count)})
    ports = {HTTP_PORT: service.port}
    if service.scraped and service.scraped.port and has_metrics_port(service):
        ports[METRICS_PORT] = service.scraped.port
    mounts = OWN_MOUNTS | ({"models": service.model_cache.path} if service.model_cache else {})
    return {
        "name": "server",
        "image": service.image,
        **filled(command=list(map(_literal, service.command)), args=list(map(_literal, service.args))),
        "env": list(_variables(name, service)),
        "ports": [{"name": key, "containerPort": port} for key, port in ports.items()],
        "resources": filled(requests=given["requests"], limits=limits, claims=[{"name": each} for each in claims]),
        **_probes(service.probes),
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": key, "mountPath": path} for key, path in mounts.items()],
    }


def _variables(name: str, service: ServiceSettings) -> Iterator[dict[str, Any]]:
    # The image may not know this user, and Python's libraries then ask for these two.
    ours = {"HOME": OWN_MOUNTS["tmp"], "USER": "server"}
    ours |= {"HF_HOME": service.model_cache.path} if service.model_cache else {}
    for key, value in sorted({**ours, **service.env}.items()):
        if isinstance(value, str):
            yield {"name": key, "value": _literal(value)}
        else:
            source = value.secret_key_ref.model_dump() if isinstance(value, FromSecret) else None
            yield {"name": key, "valueFrom": {"secretKeyRef": source or {"name": _secret_name(name), "key": key}}}


def _probes(probes: Probes) -> dict[str, Any]:
    def probe(path: str | None, failures: int) -> dict[str, Any]:
        test = {"httpGet": {"path": path, "port": HTTP_PORT}} if path else {"tcpSocket": {"port": HTTP_PORT}}
        return test | {"periodSeconds": _PROBE_PERIOD, "timeoutSeconds": 5, "failureThreshold": failures}

    starts = max(math.ceil(seconds(probes.startup_timeout) / _PROBE_PERIOD), 1)
    return {
        "startupProbe": probe(probes.ready or probes.live, starts),
        "readinessProbe": probe(probes.ready or probes.live, 3),
        # A busy server answers late, and a restart costs it its model.
        "livenessProbe": probe(probes.live, 6),
    }


def _secret_name(name: str) -> str:
    return f"{name}-env"


def _literal(text: str) -> str:
    """Kubernetes would put variables, secret ones too, in the place of $(NAME), and make one $ of two."""
    return re.sub(r"\$(?=[$(])", "$$", text)
