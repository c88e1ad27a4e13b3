"""Who leaves the cluster. A node leaves only when it is told to, never because it is no longer mentioned."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from gpuyard.change.ledger import LEAVING, Ledger
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, Site
from gpuyard.site.findings import some_of
from gpuyard.site.machine_plan import place_of


def departures(
    site: Site, members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode], ledger: Ledger
) -> tuple[dict[str, WantedNode], list[Finding]]:
    """The members that leave, with today's login and rollout; and the refusal of those that merely vanish."""
    leaving: dict[str, WantedNode] = {}
    vanished: list[str] = []
    findings = []
    sizes = Counter(node.pool for node in wanted.values())
    for name in sorted(members.keys() - wanted.keys()):
        member, host = members[name], site.hosts.get(name)
        pool = site.node_pools.get(member.pool or "")
        # A count of machines says nothing of the hosts that the pool had before.
        counted = member.pool not in site.machines.groups or name in site.machines.pool_of
        count = pool.hosts.replicas if counted and pool and pool.state == "present" and pool.hosts else None
        shrunk = count == sizes[member.pool]
        with_its_pool = member.role == "agent" and pool and (pool.state == "absent" or shrunk)
        if host is None or not (host.state != "present" or with_its_pool):
            vanished.append(name)
        elif host.state == "present" and shrunk and not _lowered(member, sizes[member.pool], members, ledger):
            reason = f"the pool has more members than this, and {name} was never told to leave"
            remedy = "Raise it, or mark the host that is to go with state: absent"
            findings.append(
                Finding(("nodePools", str(member.pool), "hosts", "replicas"), reason, remedy, sizes[member.pool])
            )
        elif host.hold:
            findings.append(
                Finding(("hosts", name, "hold"), "the host is held, but its pool lets it go", "Remove hold")
            )
        elif host.address != member.address:
            reason = f"the node that is to leave has the address {member.address}"
            findings.append(Finding(("hosts", name, "address"), reason, "Put it back until it has left", host.address))
        else:
            today = {"ssh": host.login(site.ssh), "rollout": pool.rollout if pool else member.rollout}
            leaving[name] = member.model_copy(update=today)
    if vanished:
        reason = f"live nodes are gone from the site or from their pool ({some_of(vanished)})"
        remedy = "Put them back with state: absent, or lost if they are dead; once they have left, they may be deleted"
        findings.append(Finding(("hosts",), reason, remedy))
    return leaving, findings


def _lowered(member: WantedNode, replicas: int, members: Mapping[str, WantedNode], ledger: Ledger) -> bool:
    """A pool can also have too many members because one has been replaced, and then kept after all."""
    if (asked := ledger.asked.get(member.name)) and asked.digest == LEAVING:
        return True
    return replicas < ledger.replicas.get(
        str(member.pool), sum(other.pool == member.pool for other in members.values())
    )


def half_joined_departures(
    site: Site,
    members: Mapping[str, WantedNode],
    wanted: Mapping[str, WantedNode],
    ledger: Ledger,
    ended_lives: Mapping[str, int],
) -> dict[str, WantedNode]:
    """A host whose join failed may be in the cluster all the same, and in etcd. It leaves if it is told to."""
    fellow = next(iter(wanted.values()), None)
    leaving = {}
    for name, asked in ledger.asked.items():
        host = site.hosts.get(name)
        if (
            fellow
            and host
            and host.state != "present"
            and name not in members
            and asked.life > ended_lives.get(name, -1)
        ):
            own = {
                "name": name,
                "role": asked.role,
                "life": asked.life,
                "address": host.address,
                "ssh": host.login(site.ssh),
            }
            config = {"data-dir": host.rke2.config.get("data-dir", fellow.data_dir)}
            leaving[name] = fellow.model_copy(update=own | {"config": config, "pool": None, "founder": False})
    return leaving


def refuse_deleting_their_vms(site: Site, wanted: Mapping[str, WantedNode]) -> Iterator[Finding]:
    for name in sorted(site.machines.released.keys() & wanted.keys()):
        reason = f"the VM of {name} would be deleted, but the site names it as a node elsewhere"
        yield Finding(
            place_of(site.machines.released[name].pool), reason, "Take that name out: a machine stays in its group"
        )


def refuse_losing_quorum(
    members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode], leaving: Collection[str], lost: Collection[str]
) -> Iterator[Finding]:
    servers = {name for name, member in members.items() if member.role == "server"}
    if (dead := sorted(servers.intersection(lost))) and len(servers) - len(dead) < quorum(len(servers)):
        reason = (
            f"without {some_of(dead)}, {len(servers) - len(dead)} of {len(servers)} servers are left, and no quorum"
        )
        yield Finding(
            ("hosts", dead[0], "state"),
            reason,
            "Bring a server back, or restore a snapshot with `gpuyard restore`",
            "lost",
        )
    elif servers and servers <= set(leaving):
        reason = "every live server would leave in one run"
        yield Finding(("controlPlane", "hosts"), reason, "Let the new servers join in a run of their own first")
    elif servers.intersection(leaving) and sum(node.role == "server" for node in wanted.values()) == 1:
        # RKE2 stops a server's etcd as soon as its Node is being deleted, which may be before its member is removed.
        reason = "going down to one server can leave that one without a quorum"
        yield Finding(("controlPlane", "hosts"), reason, "Keep at least two, or build a new cluster")


def quorum(servers: int) -> int:
    return servers // 2 + 1
