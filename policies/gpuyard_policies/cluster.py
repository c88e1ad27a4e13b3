"""Rules for the cluster, and for the program that builds it."""

from collections.abc import Iterator

from gpuyard.site.labels import KIND_LABEL
from gpuyard.site.rke2 import release_of
from gpuyard_policies.operator import is_release, release_version
from gpuyard_policies.resource import Resource, Unknown, entries
from gpuyard_policies.rule import Breach, Rule, World

_OLDEST_MAINTAINED = (1, 34)
_FAULTY_OPERATORS = {"v26.3.2": "puts every InfiniBand device into each GPU container, which disturbs RDMA and NCCL"}


def _too_few_servers(resource: Resource, world: World) -> Iterator[Breach]:
    if (node := resource.node) and node.role == "server" and len(node.peers) + _being_replaced(world) < 2:
        count = "one server" if not node.peers else "two servers"
        yield Breach(f"with {count}, the loss of one stops the cluster", target=("controlPlane",))
    elif node and node.role == "server" and node.endpoint == node.address and not node.vip:
        yield Breach(f"the endpoint is {node.name}'s own address, and goes down with it", target=("rke2", "endpoint"))


def _being_replaced(world: World) -> int:
    """The rule must not stand in the way of a repair: any server may be lost, and one at a time may be away."""
    site = world.rendering and world.rendering.site
    if not site or not site.control_plane:
        return 0
    states = [site.hosts[name].state for name in set(site.named_servers) & site.hosts.keys()]
    return states.count("lost") + ("absent" in states)


def _metal_server(resource: Resource, world: World) -> Iterator[Breach]:
    if (node := resource.node) and node.role == "server" and node.labels.get(KIND_LABEL) != "vm":
        yield Breach("this server is bare metal, so each repair or driver reboot takes an etcd member down")


def _no_snapshots(resource: Resource, world: World) -> Iterator[Breach]:
    config = resource.node.config if resource.node and resource.node.role == "server" else {}
    if config.get("etcd-disable-snapshots") is True or config.get("etcd-snapshot-retention") == 0:
        yield Breach("the servers keep no etcd snapshots, so a lost quorum is a lost cluster", target=("snapshots",))


def _trusts_any_host(resource: Resource, world: World) -> Iterator[Breach]:
    if (node := resource.node) and node.ssh.host_key_check != "strict" and not node.ssh.host_key:
        site = world.rendering and world.rendering.site
        shared = site and node.name in site.hosts and "host_key_check" not in site.hosts[node.name].ssh.model_fields_set
        reason = "whatever first answers at a host's address gets the cluster's token"
        yield Breach(reason, target=("ssh", "hostKeyCheck") if shared else None)
    if resource.type.startswith("command:remote:"):
        connection = entries(resource.props.get("connection"))
        # A key that is not known yet is a key all the same.
        if any(
            not isinstance(key := hop.get("hostKey"), Unknown) and not key
            for hop in (connection, entries(connection.get("proxy")))
            if hop
        ):
            yield Breach("its connection has no hostKey, so it trusts any server")


def _faulty_versions(resource: Resource, world: World) -> Iterator[Breach]:
    if (node := resource.node) and release_of(node.version)[:2] < _OLDEST_MAINTAINED:
        yield Breach(f"{node.version} no longer gets security fixes", target=("rke2", "version"))
    if is_release(resource) and (fault := _FAULTY_OPERATORS.get(version := release_version(resource))):
        yield Breach(f"the operator {version} {fault}")


def _destructive_command(resource: Resource, world: World) -> Iterator[Breach]:
    if resource.type.startswith("command:") and (found := sorted(resource.props.keys() & {"delete", "triggers"})):
        yield Breach(f"it has {' and '.join(found)}, so a rename or a replace acts on a live host")


def _default_provider(resource: Resource, world: World) -> Iterator[Breach]:
    name = resource.provider_name or ""
    if resource.type.startswith("kubernetes:") and (name == "default" or name.startswith("default_")):
        yield Breach("it uses the default provider, which changes whichever cluster is current")


RULES = (
    Rule(
        "control-plane-is-ha",
        "There are at least three servers, behind an endpoint that outlives any of them.",
        "Use three servers, with a balancer or vip: true",
        _too_few_servers,
        "production",
    ),
    Rule("control-plane-on-vms", "The servers are virtual machines.", "Move it to a VM", _metal_server, "production"),
    Rule(
        "snapshots-are-kept",
        "The servers take and keep etcd snapshots.",
        "Take that out of rke2.config, and set snapshots",
        _no_snapshots,
        "staging",
    ),
    Rule(
        "host-keys-are-checked",
        "SSH accepts only a host key that is known beforehand.",
        "Use hostKeyCheck: strict, with the keys in known_hosts or as each host's hostKey",
        _trusts_any_host,
        "production",
    ),
    Rule(
        "versions-have-no-known-fault",
        "RKE2 is at least v1.34, and the operator is not a release with a known fault.",
        "Upgrade it",
        _faulty_versions,
        None,
    ),
    Rule(
        "commands-never-delete",
        "No Command has delete or triggers.",
        "Remove them, and pass the wanted state as an input that the script converges on",
        _destructive_command,
    ),
    Rule(
        "no-default-kubernetes-provider",
        "Every Kubernetes resource names its provider.",
        "Pass a provider, such as a ClusterConnection's, in its options",
        _default_provider,
    ),
)
