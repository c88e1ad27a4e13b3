"""Checks of the cluster's shape: whose it is, its servers and its hosts."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pydantic.alias_generators import to_camel

from gpuyard.site.checks.pools import reserved_labels
from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.gpus import implied_arch
from gpuyard.site.hosts import Host
from gpuyard.site.model import ExistingCluster, Site

_SERVER_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/etcd")


def one_cluster(site: Site) -> Iterator[Finding]:
    if site.existing_cluster:
        yield from _extension(site, site.existing_cluster)
        return
    own = {"rke2": site.rke2, "controlPlane": site.control_plane}
    for key in (key for key, value in own.items() if value is None):
        yield Finding((key,), "it is required to build a cluster", "Add it, or name an existingCluster")
    for name, pool in site.node_pools.items():
        if pool.nodes:
            reason = "a cluster that gpuyard builds has no nodes from elsewhere"
            yield Finding(("nodePools", name, "nodes"), reason, "Use hosts, or name an existingCluster")


def _extension(site: Site, cluster: ExistingCluster) -> Iterator[Finding]:
    """Hosts may join someone else's RKE2 as agents. All that concerns its servers stays theirs."""
    theirs: dict[Place, object] = {("controlPlane",): site.control_plane, ("snapshots",): site.snapshots}
    if rke2 := site.rke2:
        given = rke2.model_fields_set & {"token", "cni", "pod_cidr", "service_cidr", "chart_values"}
        theirs |= {("rke2", to_camel(key)): True for key in sorted(given)}
        theirs |= {("rke2", "endpoint", key): getattr(rke2.endpoint, key, None) for key in ("vip", "aliases")}
        for key, what in {"endpoint": "{address: ...} of its servers", "agent_token": "{secret: NAME}"}.items():
            if getattr(rke2, key) is None:
                yield Finding(("rke2", to_camel(key)), "hosts need it to join an existing cluster", f"Add {what}")
        if "distribution" in cluster.model_fields_set and cluster.distribution != "rke2":
            reason, remedy = "hosts can join only RKE2", "Use rke2, or remove the hosts"
            yield Finding(("existingCluster", "distribution"), reason, remedy, cluster.distribution)
    elif site.hosts or site.ssh.model_fields_set:
        remedy = "Add its version, endpoint and agentToken; or remove hosts and ssh"
        yield Finding(("rke2",), "hosts need it to join an existing cluster", remedy)
    for place in (place for place, value in theirs.items() if value):
        remedy = "Remove it, or remove existingCluster to build or adopt a cluster"
        yield Finding(place, "the servers of an existing cluster stay their owner's", remedy)


def servers(site: Site) -> Iterator[Finding]:
    count = len(set(site.servers))
    if site.control_plane and site.control_plane.hosts is None:
        yield Finding(("controlPlane",), "it has no source of servers", "Give it hosts, or machines")
    elif site.control_plane and not count and not site.machines.findings:
        yield Finding(("controlPlane", "hosts", "names"), "no server would be left", "Keep at least one present")
    if count and count % 2 == 0:
        reason = f"{count} servers survive no more failures than {count - 1}"
        remedy = f"Use {max(count - 1, 3)}" + (f" or {count + 1}" if count > 2 else "")
        yield Finding(("controlPlane", "hosts", "names"), reason, remedy, severity="warning")
    if site.rke2 and site.rke2.endpoint is None and count > 1:
        remedy = "Add {address: ...} with your balancer or DNS name, or a free address and vip: true"
        yield Finding(("rke2", "endpoint"), "several servers need one address to join through", remedy)
    yield from _posing_as_servers(site)


def _posing_as_servers(site: Site) -> Iterator[Finding]:
    real = set(site.named_servers)
    workers = {("hosts", name): host.labels for name, host in site.hosts.items() if name not in real}
    for name, pool in site.node_pools.items():
        if not (pool.hosts and pool.hosts.names and real.issuperset(pool.hosts.names)):
            workers["nodePools", name] = pool.labels
    for owner, labels in workers.items():
        for key in (key for key in _SERVER_LABELS if key in labels):
            reason = "RKE2 and gpuyard would take a worker with this label for a server"
            yield Finding((*owner, "labels", key), reason, "Use another role, or name the host under controlPlane")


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
