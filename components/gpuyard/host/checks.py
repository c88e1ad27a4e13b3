"""Preflight: everything that would stop a host from becoming the wanted node, found before it is changed."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from gpuyard.change.membership import quorum
from gpuyard.faults import Fault
from gpuyard.host.facts import Facts
from gpuyard.host.gpu_checks import NO_PREINSTALLED_DRIVER, card_faults
from gpuyard.host.policy_checks import left_to_the_owner, obstacles
from gpuyard.host.ports import JOIN_PORTS, own_ports, server_ports
from gpuyard.render.node_files import CONFIG_FILE, REGISTRATION_FILE, manifest_files, policy_paths
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Rollout
from gpuyard.site.rke2 import SUPERVISOR_PORT, server_url
from gpuyard.site.systems import PACKAGING, system_named
from gpuyard.waiting import Failure

MOST_CLOCK_SKEW = 30
_ARCH_OF_MACHINE = {"x86_64": "amd64", "aarch64": "arm64"}
GO_ON = "To go on without that host, give it hold: true if it will be back, or state: lost if it will not"
_WIPE = "If that is meant to go, run rke2-uninstall.sh on the host"
ADOPT_OR_WIPE = f"To adopt it, it must be running in this role, in the cluster that rke2.token is for. {_WIPE}"


def refuse(faults: Iterable[Fault]) -> None:
    if lines := [f"- {fault}" for fault in dict.fromkeys(faults)]:
        raise Failure("\n".join(["preflight failed, and the host was not changed:", *lines]))


def preflight(node: WantedNode, facts: Facts, servers: Mapping[str, str], was_member: bool) -> list[Fault]:
    faults = [*access_faults(facts), *_address(node, facts), *_arch(node, facts), *_gpus(node, facts)]
    if facts.sudo_error is None:
        faults += ownership(node, facts, was_member)
    # The rest decide whether a node can join, which a live one has settled.
    if not (facts.claim and facts.claim.joined):
        faults += [*_system(node, facts), *_own_ports(node, facts), *reach_faults(node, facts, servers)]
    else:
        faults += _new_endpoint(node, facts)
    return faults


def access_faults(facts: Facts) -> Iterator[Fault]:
    if facts.sudo_error is not None:
        remedy = "Give the user sudo, and set ssh.sudoPassword if it asks for one"
        yield Fault("no-sudo", f"cannot become root: {facts.sudo_error}", remedy)
    if abs(facts.clock_skew) > MOST_CLOCK_SKEW:
        offset = f"{abs(facts.clock_skew):.0f}s {'ahead of' if facts.clock_skew > 0 else 'behind'}"
        yield Fault("clock-skew", f"its clock is {offset} this machine's", "Turn on NTP on whichever is wrong")


def _address(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    if node.address not in facts.addresses and "ip" not in facts.missing_tools:
        reason = f"it does not have the address {node.address}, only {', '.join(facts.addresses) or 'loopback'}"
        yield Fault("address-not-owned", reason, "Set address to one of those; one behind NAT goes in ssh.address")


def _arch(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    if (arch := _ARCH_OF_MACHINE.get(facts.machine, facts.machine)) != node.arch:
        yield Fault("wrong-arch", f"it is {arch}, and the site says {node.arch}", "Correct the host's arch")


def _system(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    found = system_named(facts.system)
    if found is None or not facts.systemd:
        reason = f"it runs {facts.system or 'an unknown system'}" + ("" if facts.systemd else " without systemd")
        yield Fault("unsupported-os", reason, f"Install one of {', '.join(PACKAGING)}")
    elif node.os not in (None, found):
        yield Fault("wrong-os", f"it runs {found}, and the site says {node.os}", "Correct the host's os")
    if facts.missing_tools:
        yield Fault("missing-tools", f"it lacks {', '.join(facts.missing_tools)}", "Install them")
    if not facts.default_route and "ip" not in facts.missing_tools:
        yield Fault("no-default-route", "it has no default route, which RKE2 needs even offline", "Add one")
    yield from left_to_the_owner(node, facts)
    yield from obstacles(node, facts)


def _gpus(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    yield from card_faults(node, facts.gpus)
    # A script may be what installs it.
    if node.driver == "preinstalled" and not facts.driver_loaded and not node.setup.scripts:
        yield NO_PREINSTALLED_DRIVER


def ownership(node: WantedNode, facts: Facts, was_member: bool) -> Iterator[Fault]:
    claim = facts.claim
    ours = (CONFIG_FILE, REGISTRATION_FILE, *manifest_files(node), *policy_paths(node.role))
    running = [u for u in ("rke2-server", "rke2-agent") if facts.units.get(u) in ("active", "activating")]
    if claim and not claim.is_of(node):
        yield Fault("other-node", f"it is already the {claim.role} {claim.node} of {claim.cluster}", _WIPE)
    elif claim and claim.life < node.life:
        yield Fault("earlier-life", "it still has the RKE2 of the node that was given up as lost", _WIPE)
    elif claim is None and (running or facts.rke2_data or facts.rke2_rpm or CONFIG_FILE in facts.files):
        yield Fault("foreign-rke2", "it has an RKE2 that gpuyard did not set up", ADOPT_OR_WIPE)
    elif claim is None and was_member and node.role == "server":
        remedy = "If it was rebuilt, run once with state: lost, and then let it join again"
        yield Fault("host-rebuilt", "it was a member, and its RKE2 is gone", remedy)
    elif others := sorted(facts.files.keys() - set(ours)):
        reason = f"{', '.join(others)} would override the site's RKE2 settings"
        yield Fault("foreign-config", reason, "Move those settings into rke2.config, and remove the files")
    if node.founder and not facts.etcd_data and (answering := facts.supervisors - _own_supervisor(node, facts)):
        reason = f"it would found a new cluster, but one already answers at {', '.join(sorted(answering))}"
        remedy = "Check the addresses. If that cluster is this site's, run once with hold: true on this host"
        yield Fault("cluster-exists", reason, remedy)


def _own_supervisor(node: WantedNode, facts: Facts) -> set[str]:
    """A founder that is still starting answers for itself, at the endpoint too."""
    starting = facts.claim and facts.units.get(node.unit) in ("active", "activating")
    return {server_url(node.endpoint, SUPERVISOR_PORT)} if starting else set()


def _own_ports(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    if facts.claim is None and (taken := [port for port in own_ports(node) if port in facts.listeners]):
        users = ", ".join(f"{port} ({facts.listeners[port] or 'program unknown'})" for port in taken)
        yield Fault("port-in-use", f"RKE2 needs ports that are in use: {users}", "Stop what listens there")


def reach_faults(node: WantedNode, facts: Facts, servers: Mapping[str, str]) -> Iterator[Fault]:
    if node.founder:
        return
    needs = {name: (address, server_ports(node)) for name, address in servers.items()}
    if node.role == "server":
        # A peer with no port open has simply not started yet.
        listening = {address for address, _ in facts.open_ports} | {node.endpoint}
        needs = {name: need for name, need in needs.items() if need[0] in listening}
    if all(address != node.endpoint for address, _ in needs.values()):
        needs["the endpoint"] = (node.endpoint, JOIN_PORTS)
    for name, (address, ports) in needs.items():
        if closed := [str(port) for port in ports if (address, port) not in facts.open_ports]:
            reason = f"{node.name} cannot reach {name} ({address}) on TCP {', '.join(closed)}"
            yield Fault("port-closed", reason, "Open that in the firewall between them")
    silent = not facts.supervisors and "curl" not in facts.missing_tools
    if silent and (node.endpoint, SUPERVISOR_PORT) in facts.open_ports:
        reason = f"{node.endpoint} accepts connections on {SUPERVISOR_PORT}, but no RKE2 server answers there"
        yield Fault("endpoint-silent", reason, "Make the balancer pass TCP through to the servers")


def _new_endpoint(node: WantedNode, facts: Facts) -> Iterator[Fault]:
    """A virtual IP comes up only through the servers' own change."""
    former = facts.claim.endpoint if facts.claim else ""
    moves = former not in ("", node.endpoint) and not node.vip
    if moves and server_url(node.endpoint, SUPERVISOR_PORT) not in facts.supervisors:
        reason = f"no RKE2 server answers it at the new endpoint, {node.endpoint}, on port {SUPERVISOR_PORT}"
        yield Fault("endpoint-silent", reason, "Set the balancer or the name up first, or correct rke2.endpoint")


def quorum_faults(node: WantedNode, facts: Facts, others: Mapping[str, str], leaves: bool) -> Iterator[Fault]:
    """Whether etcd can do without this server. `others` are the other members, as the cluster itself lists them."""
    down = sorted(
        name
        for name, address in others.items()
        if any((address, p) not in facts.open_ports for p in server_ports(node))
    )
    needed = quorum(len(others) if leaves else len(others) + 1)
    if leaves and not others:
        yield Fault("quorum", "it is the last server", "Let another server join first")
    # With all others up, a cluster of one or two has no way to restart but through a short outage.
    if down and len(others) - len(down) < needed:
        reason = f"{', '.join(down)} is down, so etcd would lose its quorum without {node.name}"
        yield Fault("quorum", reason, "Bring that server back, or remove it with state: lost")
    elif not leaves and (unexpected := [name for name in down if name not in node.held_fellows]):
        yield Fault("others-down", f"the server {', '.join(unexpected)} is down already", GO_ON)


def budget_faults(
    name: str, rollout: Rollout, held: Collection[str], pool_size: int, out_of_service: Collection[str]
) -> Iterator[Fault]:
    """A worker that is out already costs its pool nothing more."""
    others = sorted(set(out_of_service) - set(held))
    if name not in out_of_service and len(others) >= rollout.batch_size(pool_size):
        reason = f"{', '.join(others)} is out of service already, and maxUnavailable is {rollout.max_unavailable}"
        yield Fault("others-down", reason, GO_ON)
