"""Which host goes to which pool."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from gpuyard.site.findings import Finding
from gpuyard.site.hosts import Host
from gpuyard.site.pools import HostSource, NodePool


@dataclass
class Selection:
    pool_of: dict[str, str] = field(default_factory=dict)
    overlaps: list[Finding] = field(default_factory=list)
    shortages: list[Finding] = field(default_factory=list)

    def hosts_of(self, pool: str) -> list[str]:
        return sorted(host for host, its_pool in self.pool_of.items() if its_pool == pool)

    def claim(self, host: str, pool: str, key: str) -> None:
        if (other := self.pool_of.setdefault(host, pool)) != pool:
            remedy = "Take it out of one of them" + (", or give this pool replicas" if key == "selector" else "")
            reason = f"{host} is in two pools, {other} and {pool}"
            self.overlaps.append(Finding(("nodePools", pool, "hosts", key), reason, remedy))


def select_hosts(
    hosts: Mapping[str, Host],
    pools: Mapping[str, NodePool],
    servers: Collection[str] = (),
    members: Mapping[str, str | None] | None = None,
) -> Selection:
    """Names go first, then selectors without a count. The rest keep their `members` and fill up in name order.

    No selector picks one of `servers`, which may name any host that has its place already.
    """
    selection = Selection()
    catalogue, hosts = hosts, {name: host for name, host in hosts.items() if host.state == "present"}
    sources = {name: pool.hosts for name, pool in sorted(pools.items()) if pool.hosts and pool.state == "present"}
    matches = {name: _matching(hosts, source, servers) for name, source in sources.items()}
    for name, source in sources.items():
        for host in source.names:
            if host in hosts:
                selection.claim(host, name, "names")
    for name, source in sources.items():
        if source.replicas is None:
            for host in matches[name]:
                selection.claim(host, name, "selector")

    wanted = {name: s.replicas for name, s in sources.items() if s.replicas is not None and s.selector is not None}
    lacking = dict(wanted)
    for host, pool in sorted((members or {}).items()):
        if pool and lacking.get(pool) and host in hosts and host not in servers and host not in selection.pool_of:
            selection.claim(host, pool, "selector")
            lacking[pool] -= 1
    # The pool with the fewest choices picks first, so that a broad selector does not starve a narrow one.
    for name in sorted(wanted, key=lambda name: len(matches[name])):
        # Where the members are not known, a held host may be one.
        unused = (host for host in matches[name] if host not in selection.pool_of)
        free = [host for host in unused if members is None or not hosts[host].hold][: lacking[name]]
        for host in free:
            selection.claim(host, name, "selector")
        if short := lacking[name] - len(free):
            reason = f"too few free hosts: {len(matches[name])} match the selector, and {wanted[name] - short} can join"
            remedy = f"Lower replicas to {wanted[name] - short}, or add {short} more under hosts with those labels"
            remedy = remedy if matches[name] else "Compare the selector with the hosts' labels"
            selection.shortages.append(Finding(("nodePools", name, "hosts", "replicas"), reason, remedy, wanted[name]))
    for name, source in sources.items():
        if source.selector is not None and source.replicas is None and not _matching(catalogue, source, servers):
            reason, remedy = "no host matches the selector", "Compare it with the hosts' labels, or set replicas: 0"
            selection.shortages.append(Finding(("nodePools", name, "hosts", "selector"), reason, remedy))
    return selection


def _matching(hosts: Mapping[str, Host], source: HostSource, servers: Collection[str]) -> list[str]:
    if source.selector is None:
        return []
    labels = source.selector.items()
    return sorted(name for name, host in hosts.items() if name not in servers and labels <= host.labels.items())
