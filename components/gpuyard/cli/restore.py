"""gpuyard restore."""

from pathlib import Path

from gpuyard.change.notices import departure_notices
from gpuyard.change.plan import Plan
from gpuyard.cli.live_site import confirm_name, require_own_servers, working_on
from gpuyard.cli.stack import Stack
from gpuyard.host.facts import observe
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.restore import Restore, Source
from gpuyard.host.shell import open_shell
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.findings import some_of
from gpuyard.waiting import Failure


def run(site: str, snapshot: str | None, in_s3: bool, confirmed: str | None) -> int:
    """With no `snapshot`, it only brings the stack in line with a restore that has been made."""
    file = Path(snapshot).resolve() if snapshot and not in_s3 and Path(snapshot).is_file() else None
    if snapshot:
        _create_servers(site)
    with working_on(site) as stack:
        require_own_servers(stack)
        plan = stack.plan("restored")
        applies = "\n".join(["`pulumi up` applies the site as it is now.", *map(str, departure_notices(plan))])
        if snapshot is None:
            _require_restored(stack, plan)
            confirm_name(stack, applies, confirmed)
        else:
            _restore(stack, plan, Source(snapshot, file, in_s3), applies, confirmed)
        # The second run puts back the releases and NodePools, which the snapshot may lack or have older.
        # The refresh is one of its own, since a program is not shown what `up --refresh` has found.
        yes = ("--yes", "--skip-preview")
        if not (stack.call("up", *yes, job="restored") and stack.call("refresh", *yes) and stack.call("up", *yes)):
            raise Failure(f"the snapshot is restored. Mend the above, and run `gpuyard restore {site} --finish`.")
    return 0


def _create_servers(site: str) -> None:
    """With no quorum, a plain run is refused, and so could not make the successors of lost servers."""
    with working_on(site) as stack:
        if not (missing := _missing_vms(stack)):
            return
        stack.plan("machines")
        stack.report(
            f"Creating the VMs of {some_of(missing)} first. Pulumi's run ends with an error once they are there."
        )
        stack.call("up", "--yes", "--skip-preview", job="machines")
    with working_on(site) as stack:
        if missing := _missing_vms(stack):
            raise Failure(f"{some_of(missing)} has not booted. Mend the above, and run again.")


def _missing_vms(stack: Stack) -> list[str]:
    booted = {name for name, each in stack.history.machines.items() if each.stage == "booted"}
    return sorted(stack.site.machines.kept.keys() & set(stack.site.servers) - booted)


def _restore(stack: Stack, plan: Plan, source: Source, applies: str, confirmed: str | None) -> None:
    site = stack.site
    alive = plan.leaving.keys() - plan.dead
    unsettled = [name for name in site.servers if site.hosts[name].hold]
    unsettled += sorted(name for name in alive if plan.leaving[name].role == "server")
    if unsettled:
        raise Failure(
            f"{some_of(unsettled)} would go on with the old data. Every server must take part: "
            "remove its hold or state, or switch it off and give it state: lost."
        )
    if not stack.secrets.keys() >= {SERVER_TOKEN, AGENT_TOKEN}:
        raise Failure("the stack has no tokens. Give the snapshot's own as rke2.token and rke2.agentToken.")
    if source.in_s3 and not plan.nodes[min(site.servers)].config.get("etcd-s3-bucket"):
        raise Failure("RKE2 needs snapshots.s3 to take it from there. Add that; or download it, and give the file.")
    lines = [
        f"This puts the cluster back to {source.name}. All that was made in it since is lost, and its pods end.",
        f"The servers {some_of(site.servers, 9)} stop, with their pods. RKE2 restarts on every worker, undrained.",
        *(["A snapshot in S3 cannot be checked before they stop; one that you download can."] if source.in_s3 else ()),
        f"Then {applies}",
    ]
    gone = frozenset(site.hosts.keys() - plan.nodes.keys() - alive - {n for n, host in site.hosts.items() if host.hold})
    restore = Restore(plan.nodes, gone, plan.held, stack.secrets, stack.report)
    for failure in restore.run(source, lambda: confirm_name(stack, "\n".join(lines), confirmed)):
        stack.report(f"warning: not restarted: {failure.removeprefix('- ')}")


def _require_restored(stack: Stack, plan: Plan) -> None:
    """The word that there has been a restore lifts the guards on versions and quorum, so the servers must give it."""

    def says_so(name: str) -> bool:
        node = plan.nodes[name]
        with open_shell(node.ssh, stack.secrets) as shell:
            facts = observe(shell, node, {})
        return bool(facts.claim and facts.claim.restored) and facts.rke2_version == node.version

    servers = [name for name, node in plan.nodes.items() if node.role == "server"]
    answers, failures = on_each(servers, says_so, report=stack.report, done="checked")
    require_all(failures, "not every server answers", "Mend that, and run again")
    if not all(answers.values()):
        raise Failure(
            "the servers are not as a restore to this site leaves them. If it stopped earlier, run it again with its "
            "snapshot; if the stack has begun to catch up, run `pulumi up`, and then `pulumi up --refresh`."
        )
