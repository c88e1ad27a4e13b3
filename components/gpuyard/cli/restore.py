"""gpuyard restore."""

from pathlib import Path

from gpuyard.cli.live_site import confirm_name, require_own_servers, working_on
from gpuyard.cli.stack import Stack
from gpuyard.host.restore import Restore, Source
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import SiteError
from gpuyard.site.findings import errors_in, some_of
from gpuyard.waiting import Failure


def run(site: str, snapshot: str | None, in_s3: bool, confirmed: str | None) -> int:
    """With no `snapshot`, it only brings the stack in line with a restore that has been made."""
    file = Path(snapshot).resolve() if snapshot and not in_s3 and Path(snapshot).is_file() else None
    with working_on(site) as stack:
        require_own_servers(stack)
        if snapshot is not None:
            _restore(stack, Source(snapshot, file, in_s3), confirmed)
        print("Bringing the stack in line with the restored cluster.", flush=True)
        # The second run reads what the snapshot holds of our releases and NodePools, and puts them back.
        if not (stack.call("up", "--yes", "--skip-preview", job="restored") and stack.call("up", "--yes", "--refresh")):
            raise Failure(f"the snapshot is restored. Mend the above, and run `gpuyard restore {site} --finish`.")
    return 0


def _restore(stack: Stack, source: Source, confirmed: str | None) -> None:
    site = stack.site
    plan = stack.history.plan(site.name, site, stack.rendering.nodes, "restored")
    if errors := errors_in(plan.findings):
        raise SiteError(errors)
    staying = {name for name in plan.leaving if site.hosts[name].state != "lost"}
    unsettled = [name for name in site.servers if site.hosts[name].hold]
    unsettled += sorted(name for name in staying if plan.leaving[name].role == "server")
    if unsettled:
        raise Failure(
            f"{some_of(unsettled)} would go on with the old data. Every server must take part: "
            "remove its hold or state, or switch it off and give it state: lost."
        )
    if not stack.secrets.keys() >= {SERVER_TOKEN, AGENT_TOKEN}:
        raise Failure("the stack has no tokens. Give the snapshot's own as rke2.token and rke2.agentToken.")
    if source.in_s3 and not any(node.config.get("etcd-s3") for node in plan.nodes.values()):
        raise Failure("the site has no snapshots.s3 to take it from. Add that, or leave out --s3.")
    consequence = (
        f"This puts the cluster back to {source.name}. All that was made in it since is lost, and its pods end.\n"
        f"The servers {some_of(site.servers, 9)} stop, with their pods. RKE2 restarts on every worker, undrained.\n"
        "Then `pulumi up` applies the site as it is now."
    )
    restore = Restore(plan.nodes, frozenset(staying), plan.held, stack.secrets, stack.report)
    for failure in restore.run(source, lambda: confirm_name(stack, consequence, confirmed)):
        stack.report(f"warning: not restarted: {failure.removeprefix('- ')}")
