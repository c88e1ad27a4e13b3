"""A plan in words, so that nothing is restarted or wiped that the preview did not name."""

from collections.abc import Iterator

from gpuyard.change.plan import Plan
from gpuyard.site import Finding


def notices(plan: Plan) -> Iterator[Finding]:
    restarts = [" + ".join(name for name in wave if name in plan.nodes) for wave in plan.roll]
    if any(restarts):
        reason = (
            f"drained and restarted if they differ from the site, in this order: {', '.join(filter(None, restarts))}"
        )
        yield Finding(("hosts",), reason, "Give a host hold: true to leave it out", severity="warning")
    if plan.prepared:
        names = ", ".join(sorted(plan.prepared))
        reason = f"given their driver, kernel arguments or scripts, and rebooted if need be: {names}"
        yield Finding(("hosts",), reason, "Each is drained first", severity="warning")
    yield from departure_notices(plan)


def departure_notices(plan: Plan) -> Iterator[Finding]:
    if wiped := sorted(plan.leaving.keys() - plan.dead):
        reason = f"drained, removed from the cluster, and wiped of RKE2 and its data: {', '.join(wiped)}"
        yield Finding(("hosts",), reason, "Check that these are the ones you mean", severity="warning")
    if lost := sorted(plan.dead):
        reason = f"removed from the cluster as dead, with no drain: {', '.join(lost)}"
        yield Finding(("hosts",), reason, "Make sure that they stay off", severity="warning")
    if deleted := sorted(plan.machines.released):
        reason = f"deleted with their disks, once their nodes have left: {', '.join(deleted)}"
        yield Finding(("machines",), reason, "Check that these are the ones you mean", severity="warning")
