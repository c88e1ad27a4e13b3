"""gpuyard teardown: the only way to uninstall everything."""

from collections.abc import Mapping
from typing import Any

from gpuyard.cli.live_site import confirm_name, working_on
from gpuyard.cli.stack import Stack
from gpuyard.cli.teardown.vms import Vms
from gpuyard.host.claim import Claim, read_claim
from gpuyard.host.leaving import leave, uninstall
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.servers import admin_kubeconfig
from gpuyard.host.shell import locked_shell, open_shell
from gpuyard.kube.nodes import delete_dead_node
from gpuyard.render.resource_types import KARPENTER_TYPE, POOL_TYPE
from gpuyard.render.rke2_config import endpoint_address
from gpuyard.site import ExistingCluster, HostSsh, SecretRef
from gpuyard.site.findings import some_of
from gpuyard.tasks.cluster import IDENTIFY_NAME, IdentifyCluster
from gpuyard.tasks.pools import RetirePool
from gpuyard.tasks.protocol import KUBECONFIG_SECRET, Access, Context, Outcome
from gpuyard.waiting import Failure


def run(site: str, confirmed: str | None, leave_karpenter: bool) -> int:
    with working_on(site) as stack:
        vms = Vms(stack)
        logins = {name: login for name, login in _logins(stack).items() if vms.may_be_a_node(name)}
        claims = _survey(stack, logins)
        vms.require_hypervisors()
        pools = {name: pool.sources[0] for name, pool in stack.site.node_pools.items() if pool.karpenter or pool.nodes}
        pools |= stack.history.pool_sources
        pools = {name: source for name, source in pools.items() if not (leave_karpenter and source == "karpenter")}
        if stack.site.existing_cluster and (
            strays := claims.keys() - stack.history.members.keys() - stack.rendering.nodes.keys()
        ):
            raise Failure(f"{some_of(sorted(strays))} has joined, but is in no pool. Name it in one, and run again.")
        confirm_name(stack, _consequence(stack, claims, pools, vms), confirmed)
        if cluster := stack.site.existing_cluster:
            _leave_their_cluster(stack, cluster, logins, claims, pools)
            stack.edit_state(lambda resource: stop_retaining(resource, but_karpenter=leave_karpenter))
        else:
            _wipe_our_cluster(stack, logins, claims, pools)
            stack.edit_state(_retain)
        vms.let_go()
        if not stack.call("destroy", "--yes", "--skip-preview"):
            raise Failure("the hosts are wiped, but the stack is not empty. Mend the above, and run again.")
        for name in (name for name, host in stack.site.as_written.hosts.items() if host.state == "lost"):
            print(f"{name} is lost, and was not touched.")
    return 0


def _logins(stack: Stack) -> dict[str, HostSsh]:
    """With no state, any host of the catalogue may be a node."""
    site, history = stack.site, stack.history
    asked = history.ledger(site.name).asked
    live = {name for name, entry in asked.items() if entry.life > history.ended_lives.get(name, -1)}
    logins = {name: member.ssh for name, member in history.members.items() if name not in site.hosts}
    for name, host in site.hosts.items():
        if host.state != "lost" and (name in live or name in history.members or not history.members):
            logins[name] = host.login(site.ssh)
    if held := [name for name in logins if name in site.hosts and site.hosts[name].hold]:
        raise Failure(f"{some_of(held)} has hold: true. Remove that; or use state: lost, to leave the host as it is.")
    return logins


def _survey(stack: Stack, logins: Mapping[str, HostSsh]) -> dict[str, Claim]:
    """Only a host that says itself that it is this site's node is wiped."""

    def look(name: str) -> Claim | None:
        with open_shell(logins[name], stack.secrets) as shell:
            shell.require_root()
            return read_claim(shell)

    found, failures = on_each(sorted(logins), look, report=stack.report, done="checked")
    require_all(failures, "nothing was changed, because not every host answers", "Mend that, or give it state: lost")
    return {
        name: claim for name, claim in found.items() if claim and (claim.cluster, claim.node) == (stack.site.name, name)
    }


def _consequence(stack: Stack, claims: Mapping[str, Claim], pools: Mapping[str, str], vms: Vms) -> str:
    lines = [f"This takes {stack.site.name} down for good:"]
    if launched := sorted(name for name, source in pools.items() if source == "karpenter"):
        lines.append(f"- Karpenter deletes the nodes of {', '.join(launched)}.")
    if claims:
        lines.append(f"- RKE2 is uninstalled from {', '.join(claims)}, with its pods and all its data.")
    if stack.site.existing_cluster:
        lines.append(
            "- Our labels and taints go from the cluster, as do the releases and NodeClasses in the stack's state."
        )
    elif claims:
        lines.append("- etcd goes with it, and so do the snapshots on the servers.")
    if vms.machines:
        lines.append(f"- The VMs of {', '.join(vms.machines)} are deleted, with their disks.")
    return "\n".join([*lines, "- The stack is emptied."])


def _wipe_our_cluster(
    stack: Stack, logins: Mapping[str, HostSsh], claims: Mapping[str, Claim], pools: Mapping[str, str]
) -> None:
    site = stack.site
    assert site.rke2  # the checks require it
    endpoint = endpoint_address(site, site.rke2)
    servers = [name for name, claim in claims.items() if claim.role == "server"]
    if pools and (source := next((name for name in servers if claims[name].joined), None)):
        try:
            with open_shell(logins[source], stack.secrets) as shell:
                kubeconfig = admin_kubeconfig(shell, site.name, endpoint)
            _retire(Access(), Context({KUBECONFIG_SECRET: kubeconfig}, [], Outcome(ok=False), stack.report), pools)
        except Failure as failure:
            raise Failure(f"{failure}\nTo go on and leave its machines running, add --leave-karpenter-nodes.") from None

    def wipe(name: str) -> None:
        stack.report(f"{name}: uninstalling RKE2")
        with locked_shell(logins[name], stack.secrets) as shell:
            uninstall(shell, endpoint if site.rke2 and site.rke2.endpoint and site.rke2.endpoint.vip else "")

    for names in ([name for name in claims if name not in servers], servers):
        _, failures = on_each(names, wipe, report=stack.report, done="wiped")
        require_all(failures, "these hosts were not wiped", "Mend that, and run again")


def _leave_their_cluster(
    stack: Stack,
    cluster: ExistingCluster,
    logins: Mapping[str, HostSsh],
    claims: Mapping[str, Claim],
    pools: Mapping[str, str],
) -> None:
    given, history = cluster.kubeconfig, stack.history
    access = Access(context=cluster.context, path=None if isinstance(given, SecretRef) else given)
    secrets = {KUBECONFIG_SECRET: stack.secrets[given.secret]} if isinstance(given, SecretRef) else {}
    context = Context(secrets, [], Outcome.read(history.printed(IdentifyCluster, IDENTIFY_NAME)), stack.report)
    IdentifyCluster(access=access).perform(context)
    _retire(access, context, pools)
    api, nodes = access.open(context), history.members | stack.rendering.nodes
    for count, (name, claim) in enumerate(claims.items(), 1):
        stack.report(f"{name} leaves ({count} of {len(claims)})")
        node = nodes[name].model_copy(update={"ssh": logins[name], "life": claim.life})
        leave(node, stack.secrets, api, stack.report)
    for name in history.members.keys() - claims.keys():
        delete_dead_node(api, name, stack.report)


def _retire(access: Access, context: Context, pools: Mapping[str, str]) -> None:
    for name, source in sorted(pools.items()):
        context.report(f"retiring the pool {name}")
        RetirePool(access=access, pool=name, source=source).perform(context)


def stop_retaining(resource: dict[str, Any], but_karpenter: bool) -> None:
    """So that this one destroy uninstalls the releases. A run would do it too, but would apply the site first."""
    owners = resource["urn"].split("::")[2].split("$")
    if not (but_karpenter and {KARPENTER_TYPE, POOL_TYPE}.intersection(owners)):
        resource.pop("retainOnDelete", None)


def _retain(resource: dict[str, Any]) -> None:
    """With the API gone, the provider could delete nothing, and would fail."""
    if resource["type"].startswith("kubernetes:"):
        resource["retainOnDelete"] = True
