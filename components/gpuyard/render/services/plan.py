"""An inference service, checked against its pool and rendered."""

from dataclasses import dataclass, field
from typing import Any

from gpuyard.render.services.faults import own_faults, room_faults, scaling_faults
from gpuyard.render.services.network import network_manifests
from gpuyard.render.services.scaling import scaling_manifests
from gpuyard.render.services.supply import Supply, Surroundings, supply_of
from gpuyard.render.services.workload import kept_in_a_drain, workload_manifests
from gpuyard.site import Finding, ServiceSettings
from gpuyard.site.fields import Model
from gpuyard.site.findings import errors_in


class Footprint(Model):
    """What the next run must know of a service. This is stored in the stack's state."""

    pool: str
    resource: str
    # Those of its fewest pods; and the pods that a drain must leave.
    devices: int
    kept: int


@dataclass(frozen=True)
class ServicePlan:
    findings: list[Finding]
    # These are empty with errors.
    supply: Supply | None = None
    footprint: Footprint | None = None
    manifests: list[dict[str, Any]] = field(default_factory=list)


def plan_service(name: str, service: ServiceSettings, around: Surroundings) -> ServicePlan:
    place = ("inferenceServices", name)
    findings = list(own_faults(place, service))
    supply = supply_of(place, service, around, findings)
    findings += scaling_faults(place, service, supply, around)
    findings += room_faults(place, service, supply) if supply else ()
    if supply is None or errors_in(findings):
        return ServicePlan(findings)
    manifests = [
        *workload_manifests(name, service, supply, around.pools[service.pool]),
        *network_manifests(name, service),
        *scaling_manifests(name, service, supply, around.monitoring),
    ]
    devices, kept = service.fewest * service.gpu.count, kept_in_a_drain(service, supply)
    footprint = Footprint(pool=service.pool, resource=supply.resource, devices=devices, kept=kept)
    return ServicePlan(findings, supply, footprint, manifests)
