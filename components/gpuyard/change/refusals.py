"""Changes that cannot be made safely to a running cluster. They are refused before anything is touched."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, NodePool
from gpuyard.site.findings import some_of
from gpuyard.site.rke2 import release_of
from gpuyard.site.rke2_keys import SAME_ON_ALL_SERVERS

_UNDO = "Put it back as it was"
_REJOIN = "Put it back, let the node leave with state: absent, and then join it anew"
# Servers must agree on these, so they cannot change one at a time.
_FIXED_KEYS = SAME_ON_ALL_SERVERS | {"cni"}


def refuse_node_changes(members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode]) -> list[Finding]:
    """One finding for each kind of change, however many nodes it reaches."""
    reached: dict[Finding, list[str]] = {}
    for name in sorted(members.keys() & wanted.keys()):
        for finding in _changes(members[name], wanted[name]):
            reached.setdefault(finding, []).append(name)
    return [replace(finding, reason=f"{finding.reason} ({some_of(names)})") for finding, names in reached.items()]


def refuse_pool_changes(sources: Mapping[str, str], pools: Mapping[str, NodePool]) -> Iterator[Finding]:
    """`sources` are the live pools whose nodes are not our hosts, with the source of each."""
    for name, source in sorted(sources.items()):
        if name not in pools or (source not in pools[name].sources and pools[name].state == "present"):
            reason = f"this live pool of {source} cannot be deleted, renamed or given another source"
            remedy = "Put it back with state: absent, and once its nodes have left, delete it; a new name is a new pool"
            yield Finding(("nodePools", name), reason, remedy)


def refuse_new_name(live: str | None, name: str) -> Iterator[Finding]:
    """Of a site without nodes of ours, which would say so themselves. The provider knows its cluster by that name."""
    if live not in (None, name):
        reason = f"the cluster is live as {live}, and all that the site has installed in it would be replaced"
        yield Finding(("name",), reason, _UNDO, name)


def refuse_version_changes(
    members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode], unfinished: bool
) -> Iterator[Finding]:
    """Only a roll that is `unfinished` can be reverted."""
    target = next((node.version for node in wanted.values()), None)
    running = sorted({member.version for member in members.values()}, key=release_of)
    if target is None or not running:
        return
    place, oldest, newest = ("rke2", "version"), running[0], running[-1]
    reverts = unfinished and target in running and _minor(target) == _minor(newest)
    if _minor(target) > _minor(oldest) + 1:
        reason = f"nodes run {oldest}, and Kubernetes cannot skip a minor release"
        yield Finding(place, reason, f"Upgrade every node to v1.{_minor(oldest) + 1} first", target)
    elif release_of(target) < release_of(newest) and not reverts:
        ahead = some_of(sorted(name for name, member in members.items() if member.version == newest))
        reason = f"nodes run {newest} ({ahead}), and RKE2 cannot be downgraded"
        yield Finding(
            place,
            reason,
            "Go forward, or apply it with `gpuyard restore`, a snapshot from before, and no such node held",
            target,
        )


def refuse_workers_ahead(
    members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode], order: Sequence[str]
) -> Iterator[Finding]:
    """A kubelet may not be of a newer minor release than any API server."""
    staying = [old for name, old in members.items() if old.role == "server" and name in wanted]
    lagging = {old.name for old in staying if _minor(old.version) < _minor(wanted[old.name].version)}
    for name in (name for name in (*order, *sorted(wanted.keys() - members.keys())) if name in wanted):
        lagging.discard(name)
        if lagging and wanted[name].role == "agent":
            reason = f"{name} would get it before the servers {some_of(sorted(lagging))}"
            remedy = "Finish the last roll first, and hold no server"
            yield Finding(("rke2", "version"), reason, remedy, wanted[name].version)
            return


def refuse_early_move(
    members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode], order: Sequence[str]
) -> Iterator[Finding]:
    """A worker that is mended first would need the new endpoint before the servers have been made to serve it."""
    servers = [name for name in order if name in wanted and wanted[name].role == "server"]
    if not servers:
        return
    workers = [name for name in order[: order.index(servers[-1])] if name in wanted and name not in servers]
    moving = [name for name in workers if members[name].endpoint != wanted[name].endpoint]
    if moving and all(node.address != node.endpoint for node in wanted.values()):
        reason, remedy = f"the last roll has yet to reach {some_of(moving)}", "Finish it first, or give them hold: true"
        yield Finding(("rke2", "endpoint"), reason, remedy, wanted[moving[0]].endpoint)


def _minor(version: str) -> int:
    return release_of(version)[1]


def _changes(old: WantedNode, new: WantedNode) -> Iterator[Finding]:
    host = ("hosts", old.name)
    if old.cluster != new.cluster:
        yield Finding(("name",), f"live nodes belong to {old.cluster}", _UNDO, new.cluster)
        return
    if old.address != new.address:
        yield Finding((*host, "address"), f"a live node keeps its address, {old.address}", _REJOIN, new.address)
    if old.arch != new.arch:
        yield Finding((*host, "arch"), f"the live node is {old.arch}", _REJOIN, new.arch)
    if old.role != new.role:
        yield Finding(("controlPlane", "hosts"), f"a live {old.role} cannot change its role", _REJOIN)
        return
    if old.pool and not new.pool:
        yield Finding(("nodePools", old.pool), "a server that leaves its pool would evict its workloads", _UNDO)
    elif old.driver != new.driver and old.driver and new.driver and "vfio" in (old.allocation, new.allocation):
        reason = "passthrough needs a host with no NVIDIA driver installed, and preinstalled or packages needs one"
        remedy = "Put it back, let the node leave with state: absent, remove or install its driver, and join it anew"
        yield Finding(("nodePools", str(new.pool), "gpu", "allocation"), reason, remedy, new.allocation)
    elif old.driver and old.driver != new.driver and {old.driver, new.driver} != {"preinstalled", "packages"}:
        reason = "changing the driver's source would take the GPUs from running jobs"
        yield Finding(("nodePools", str(new.pool), "gpu", "driver"), reason, _REJOIN)
    if old.guest != new.guest:
        yield Finding(("existingCluster",), "live nodes cannot move to other servers", _REJOIN)
    if old.data_dir != new.data_dir:
        yield Finding(("rke2", "config", "data-dir"), "a live node would lose its data", _REJOIN)
    if keys := sorted(key for key in _FIXED_KEYS if old.config.get(key) != new.config.get(key)):
        reason = f"RKE2's {', '.join(keys)} cannot change on a live cluster"
        yield Finding(("rke2",), reason, "Put it back, or build a new cluster")
    yield from _policy_changes(old, new)


def _policy_changes(old: WantedNode, new: WantedNode) -> Iterator[Finding]:
    was, now, place = old.hardening, new.hardening, ("hardening", "firewall")
    if was.firewall == "manage" and now.firewall is None:
        reason = "firewalld would go on without the cluster's openings, and cut the nodes off"
        yield Finding(place, reason, "Write disable; or open the ports with rules of your own, and write keep")
    elif was.firewall == "manage" and now.firewall == "keep":
        reason = "gpuyard's openings are taken out of firewalld"
        yield Finding(place, reason, "Have rules of your own in place first", now.firewall, "warning")
    if now.cis and old.config.get("profile") != "cis" and new.role == "server":
        reason = "Pod Security becomes restricted, so a pod that does not meet that cannot start again"
        remedy = "The run stops before the first restart while such a pod runs; see to Jobs and idle workloads yourself"
        yield Finding(("hardening", "cis"), reason, remedy, severity="warning")
    before, after = old.config.get("ingress-controller"), new.config.get("ingress-controller")
    if isinstance(after, list) and len(after) == 1 and after != (before or _default_ingress(old)):
        reason = "Ingresses of another controller's class are no longer served"
        remedy = "Give them this one's class; rke2.config.ingress-controller can run both meanwhile"
        yield Finding(("rke2", "ingress", "controller"), reason, remedy, str(after[0]), "warning")


def _default_ingress(node: WantedNode) -> list[str]:
    """From v1.36 on it depends on the cluster's past."""
    return ["ingress-nginx"] if _minor(node.version) < 36 else []
