"""Who leaves the cluster. A node leaves only when it is told to, never because it is no longer mentioned."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding, Site
from gpuyard.site.findings import some_of


def departures(
    site: Site, members: Mapping[str, WantedNode], wanted: Mapping[str, WantedNode]
) -> tuple[dict[str, WantedNode], list[Finding]]:
    """The members that leave, with today's login and rollout; and the refusal of those that merely vanish."""
    leaving: dict[str, WantedNode] = {}
    vanished: list[str] = []
    findings = []
    sizes = Counter(node.pool for node in wanted.values())
    for name in sorted(members.keys() - wanted.keys()):
        member, host = members[name], site.hosts.get(name)
        pool = site.node_pools.get(member.pool or "")
        shrunk = pool and pool.hosts and pool.hosts.replicas == sizes[member.pool]
        with_its_pool = member.role == "agent" and pool and (pool.state == "absent" or shrunk)
        if host is None or not (host.state != "present" or with_its_pool):
            vanished.append(name)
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


def refuse_losing_quorum(
    members: Mapping[str, WantedNode], leaving: Collection[str], lost: Collection[str]
) -> Iterator[Finding]:
    servers = {name for name, member in members.items() if member.role == "server"}
    if (dead := sorted(servers.intersection(lost))) and len(servers) - len(dead) < quorum(len(servers)):
        reason = (
            f"without {some_of(dead)}, {len(servers) - len(dead)} of {len(servers)} servers are left, and no quorum"
        )
        yield Finding(("hosts", dead[0], "state"), reason, "Bring a server back, or restore an etcd snapshot")
    elif servers and servers <= set(leaving):
        reason = "every live server would leave in one run"
        yield Finding(("controlPlane", "hosts"), reason, "Let the new servers join in a run of their own first")


def quorum(servers: int) -> int:
    return servers // 2 + 1
