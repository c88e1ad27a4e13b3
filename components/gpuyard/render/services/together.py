"""What is sound for each service alone, and not for all of them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuyard.render.services.plan import Footprint, ServicePlan
from gpuyard.render.services.supply import Supply
from gpuyard.site import Finding, ServiceSettings
from gpuyard.site.findings import some_of


class _Rival(NamedTuple):
    """One of the services that ask one pool for one resource."""

    name: str
    service: ServiceSettings
    supply: Supply
    footprint: Footprint
    room: int


def clashes(services: Mapping[str, ServiceSettings], plans: Mapping[str, ServicePlan]) -> Iterator[Finding]:
    yield from _shared_hosts(services)
    groups: dict[tuple[str, str], list[_Rival]] = {}
    for name, service in sorted(services.items()):
        supply, footprint = plans[name].supply, plans[name].footprint
        if supply and footprint and supply.devices is not None and footprint.devices:
            rival = _Rival(name, service, supply, footprint, supply.devices)
            groups.setdefault((service.pool, supply.resource), []).append(rival)
    for rivals in groups.values():
        yield from list(_too_many(rivals)) or _too_many_at_the_peak(rivals)


def _shared_hosts(services: Mapping[str, ServiceSettings]) -> Iterator[Finding]:
    owners: dict[str, str] = {}
    for name, service in sorted(services.items()):
        if (host := service.expose.host) and owners.setdefault(host, name) != name:
            place = ("inferenceServices", name, "expose", "host")
            yield Finding(place, f"{owners[host]} has it too", "Give each a host of its own", host)


def _too_many(rivals: Sequence[_Rival]) -> Iterator[Finding]:
    taken = kept = 0
    for index, (name, service, supply, footprint, room) in enumerate(rivals):
        place, others = ("inferenceServices", name), some_of([each.name for each in rivals[:index]])
        taken += footprint.devices
        kept += footprint.kept * service.gpu.count
        if others and taken > room:
            reason = f"with {others}, the fewest pods take {taken} {supply.resource}, and {service.pool} has {room}"
            yield Finding(place, reason, "Run fewer pods, or let the pool grow")
        elif others and footprint.kept and kept > (supply.devices_in_a_drain or room):
            reason = f"with {others}, a drain must leave more pods than the other nodes hold, and would wait for ever"
            yield Finding((*place, "minAvailable"), reason, "Lower it, here or there", footprint.kept)


def _too_many_at_the_peak(rivals: Sequence[_Rival]) -> Iterator[Finding]:
    """Only a warning: their peaks may never meet."""
    wanted = sum(each.service.gpu.count * _most_pods(each.service) for each in rivals)
    scaling = [each for each in rivals if _most_pods(each.service) > each.service.fewest]
    if not (rivals[1:] and scaling and wanted > scaling[-1].room):
        return
    name, service, supply, _, room = scaling[-1]
    others = some_of([each.name for each in rivals if each.name != name])
    reason = (
        f"with {others}, the most pods take {wanted} {supply.resource}, and {service.pool} has {room}; "
        "if they peak together, some stay Pending"
    )
    remedy = "Lower it, here or there, or let the pool grow"
    yield Finding(("inferenceServices", name, "autoscaling", "max"), reason, remedy, _most_pods(service), "warning")


def _most_pods(service: ServiceSettings) -> int:
    return service.autoscaling.max if service.autoscaling else service.fewest
