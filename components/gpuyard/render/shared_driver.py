"""The operator's one driver for all pools. Its image is for the OS of the first GPU node, whatever its driver."""

from collections.abc import Collection, Iterator, Mapping

from gpuyard.render.drivers import uses_operators_driver
from gpuyard.render.fingerprint import digest_of
from gpuyard.render.scheduling import tolerations
from gpuyard.render.sharing import Hardware
from gpuyard.render.values import given_value
from gpuyard.site import Finding, GpuOperatorSettings, NodePool

# The OS of each host that declares one.
Systems = Mapping[str, str]


def may_mix_systems(pools: Mapping[str, NodePool], hardware: Hardware, systems: Systems) -> bool:
    """Where the OS is not declared, nodes that get their driver in another way are likely to have another."""
    found = {systems.get(unit) for units in hardware.values() for unit in units or [""]}
    served = [name for name in hardware if uses_operators_driver(pools[name])]
    # A guess is not enough for existing nodes: a pool's own driver misses those that come later, until the next run.
    likely = len(served) < len(hardware) and None in found and not any(pools[name].nodes for name in served)
    return bool(served) and (likely or len(found - {None}) > 1)


def system_faults(
    pools: Mapping[str, NodePool], hardware: Hardware, systems: Systems, live: Collection[str]
) -> Iterator[Finding]:
    """`live` are the hosts that have their GPUs. A refusal would not undo what those have done."""
    served = {name for name in hardware if uses_operators_driver(pools[name])}
    pool_of = {host: name for name, units in hardware.items() for host in units if host in systems}
    hosts = sorted(pool_of, key=lambda host: (host not in live, pool_of[host] not in served, host))
    for host in hosts if served else ():
        if systems[host] != systems[hosts[0]]:
            reason = (
                f"{hosts[0]} runs {systems[hosts[0]]}, and the operator's one driver for all pools is built for "
                "the OS of whichever GPU node it finds first"
            )
            remedy = "Use one OS, or give a pool of source: operator a gpu.driver.version, so that each gets its own"
            yield Finding(("hosts", host, "os"), reason, remedy, systems[host], "warning" if host in live else "error")


def shared_digest(pools: Collection[NodePool], settings: GpuOperatorSettings) -> str:
    """Of what has the operator replace its pods."""
    given = given_value(settings, "driver")
    driver = {key: its for key, its in given.items() if key != "upgradePolicy"} if isinstance(given, dict) else {}
    others = [given_value(settings, key) for key in ("daemonsets", "gds", "gdrcopy", "hostPaths")]
    return digest_of([settings.version, driver, others, tolerations(t for pool in pools for t in pool.all_taints)])
