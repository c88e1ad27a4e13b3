"""Checks of the cluster's shape: whose it is, its servers and its hosts."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gpuyard.site.checks.pools import reserved_labels
from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.gpus import implied_arch
from gpuyard.site.hosts import Host
from gpuyard.site.model import Site


def one_cluster(site: Site) -> Iterator[Finding]:
    own = {"rke2": site.rke2, "controlPlane": site.control_plane}
    if site.existing_cluster:
        given = [
            key
            for key, value in (
                own | {"hosts": site.hosts, "ssh": site.ssh.model_fields_set, "snapshots": site.snapshots}
            ).items()
            if value
        ]
        for key in given:
            reason = "joining hosts to an existing cluster is not supported yet"
            yield Finding((key,), reason, f"Remove {key}, or remove existingCluster to build a cluster")
        return
    for key in (key for key, value in own.items() if value is None):
        yield Finding((key,), "it is required to build a cluster", "Add it, or name an existingCluster")
    for name, pool in site.node_pools.items():
        if pool.nodes:
            reason = "a cluster that gpuyard builds has no nodes from elsewhere"
            yield Finding(("nodePools", name, "nodes"), reason, "Use hosts, or name an existingCluster")


def servers(site: Site) -> Iterator[Finding]:
    count = len(set(site.servers))
    if site.control_plane and not count:
        yield Finding(("controlPlane", "hosts", "names"), "no server would be left", "Keep at least one present")
    if count and count % 2 == 0:
        reason = f"{count} servers survive no more failures than {count - 1}"
        remedy = f"Use {max(count - 1, 3)}" + (f" or {count + 1}" if count > 2 else "")
        yield Finding(("controlPlane", "hosts", "names"), reason, remedy, severity="warning")
    if site.rke2 and site.rke2.endpoint is None and count > 1:
        remedy = "Add {address: ...} with your balancer, a DNS name, or one server's address"
        yield Finding(("rke2", "endpoint"), "several servers need one address to join through", remedy)


def named_hosts(site: Site) -> Iterator[Finding]:
    lists: dict[Place, tuple[str, ...]] = {("controlPlane",): site.servers}
    lists |= {("nodePools", name): pool.hosts.names for name, pool in site.node_pools.items() if pool.hosts}
    for owner, names in lists.items():
        yield from host_names(names, site.hosts, (*owner, "hosts", "names"))


def host_names(names: tuple[str, ...], known: Mapping[str, Host], place: Place) -> Iterator[Finding]:
    for name, times in Counter(names).items():
        if name not in known:
            remedy = "Add it under hosts, or use one of the names there"
            yield Finding(place, "no such host", suggest(name, known.keys() - set(names), remedy), name)
        if times > 1:
            yield Finding(place, "the host is listed twice", "List it once", name)


def hosts(catalogue: Mapping[str, Host]) -> Iterator[Finding]:
    for name, host in catalogue.items():
        yield from reserved_labels(host.labels, ("hosts", name, "labels"))
        if host.hold and host.state != "present":
            reason = f"a host that is {host.state} cannot also be left untouched"
            yield Finding(("hosts", name, "hold"), reason, "Remove hold, or remove state")
        implied = implied_arch(host.gpus)
        if implied and host.arch and host.arch != implied:
            reason = f"its GPUs come only with {implied} processors"
            yield Finding(("hosts", name, "arch"), reason, f"Use {implied}, or leave it out", host.arch)


def tokens(site: Site) -> Iterator[Finding]:
    if site.rke2 and site.rke2.token and site.rke2.token == site.rke2.agent_token:
        reason = "agents would get the servers' token, which is full access to the cluster"
        yield Finding(("rke2", "agentToken"), reason, "Name another secret, or leave it out to have one generated")
