"""Changes that gpuyard cannot make to a running cluster. They are refused before anything is touched."""

from collections.abc import Iterator, Mapping

from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, NodePool
from gpuyard.site.findings import some_of

_UNDO = "Put it back as it was"


def refuse_node_changes(members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode]) -> list[Finding]:
    """One finding for each kind of change, however many nodes it reaches."""
    reached: dict[Finding, list[str]] = {}
    for name, member in sorted(members.items()):
        for finding in _changes(member, wanted.get(name)):
            reached.setdefault(finding, []).append(name)
    return [
        Finding(finding.place, f"{finding.reason} ({some_of(names)})", finding.remedy, finding.value)
        for finding, names in reached.items()
    ]


def refuse_pool_changes(sources: Mapping[str, str], pools: Mapping[str, NodePool]) -> Iterator[Finding]:
    """`sources` are the live pools whose nodes are not our hosts, with the source of each."""
    consequences = {
        "karpenter": "its NodePool would go on launching nodes that nothing manages; limits of 0 stop it growing",
        "nodes": "its nodes would keep taints that the GPU operands no longer tolerate",
    }
    for name, source in sorted(sources.items()):
        if name not in pools or source not in pools[name].sources:
            reason = f"removing, renaming or re-sourcing a live pool is not supported yet: {consequences[source]}"
            yield Finding(("nodePools", name), reason, _UNDO)


def _changes(old: WantedNode, new: WantedNode | None) -> Iterator[Finding]:
    host = ("hosts", old.name)
    if new is None:
        yield Finding(("hosts",), "removing or renaming a live node is not supported yet", "Put it back in its pool")
        return
    if old.cluster != new.cluster:
        yield Finding(("name",), f"live nodes belong to {old.cluster}", _UNDO, new.cluster)
    if old.version != new.version:
        reason = f"changing the version of live nodes, {old.version}, is not supported yet"
        yield Finding(("rke2", "version"), reason, _UNDO, new.version)
    if old.address != new.address:
        yield Finding((*host, "address"), f"a live node keeps its address, {old.address}", _UNDO, new.address)
    if old.arch != new.arch:
        yield Finding((*host, "arch"), f"the live node is {old.arch}", _UNDO, new.arch)
    if old.role != new.role:
        yield Finding(("controlPlane", "hosts"), f"a live {old.role} cannot become a {new.role}", _UNDO)
        return
    if old.pool and not new.pool:
        yield Finding(("nodePools", old.pool), "a server that leaves its pool would evict its workloads", _UNDO)
    elif old.driver and old.driver != new.driver:
        reason = "changing the driver's source would take the GPUs from running jobs"
        yield Finding(("nodePools", str(new.pool), "gpu", "driver"), reason, _UNDO)
    differing = {key for key in old.config.keys() | new.config.keys() if old.config.get(key) != new.config.get(key)}
    if keys := sorted(differing - ({"node-ip"} if old.address != new.address else set())):
        reason = f"changing RKE2's {', '.join(keys)} needs a restart, and restarting live nodes is not supported yet"
        yield Finding(("rke2",), reason, _UNDO)
    if old.chart_values != new.chart_values:
        yield Finding(("rke2", "chartValues"), "changing them on a live cluster is not supported yet", _UNDO)
