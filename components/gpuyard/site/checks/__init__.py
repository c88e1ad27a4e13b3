"""The checks that compare one part of a site with another."""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from gpuyard.site.checks import addons, cluster, drivers, machines, monitoring, network, node_policy, passthrough, pools
from gpuyard.site.checks.secrets import plain_secrets
from gpuyard.site.findings import Finding, Place
from gpuyard.site.model import Site
from gpuyard.site.selection import Selection

_MACHINES = "controlPlane.machines* nodePools.*.machines*"
_SELECTION = f"hosts hosts.* hosts.*.labels* controlPlane* nodePools nodePools.* nodePools.*.hosts* {_MACHINES}"


def check_site(site: Site, selection: Selection, gaps: Sequence[Place] = (), whole: bool = True) -> list[Finding]:
    """`gaps` are parts that `site` lacks; a check that would mistake one for an omission is left out.

    A component that is used alone knows only its own part of the cluster, which is then not `whole`.
    """
    checks: list[tuple[Callable[[], Iterable[Finding]], str]] = [
        (lambda: cluster.one_cluster(site), "rke2 rke2.endpoint rke2.agentToken existingCluster controlPlane"),
        (lambda: cluster.servers(site), "controlPlane* rke2.endpoint"),
        (lambda: cluster.named_hosts(site), "hosts hosts.*"),
        (lambda: cluster.hosts(site.hosts), ""),
        (lambda: cluster.tokens(site), ""),
        (lambda: machines.providers(site), "machineProviders.*.libvirt*"),
        (lambda: machines.groups(site), f"{_MACHINES} machineProviders* ssh*"),
        (lambda: machines.names_and_addresses(site.as_written), _MACHINES),
        (lambda: site.machines.findings, f"{_MACHINES} machineProviders* controlPlane nodePools nodePools.*"),
        (lambda: network.addresses(site), ""),
        (lambda: network.ranges(site, len({*site.servers, *selection.pool_of})), "rke2.podCidr rke2.serviceCidr"),
        (lambda: selection.overlaps, "nodePools.*.hosts.replicas nodePools.*.hosts.selector* controlPlane*"),
        (lambda: selection.shortages, _SELECTION),
        (
            lambda: pools.each(site, pools.source),
            "nodePools.*.hosts* nodePools.*.karpenter* nodePools.*.nodes* nodePools.*.machines",
        ),
        (lambda: pools.each(site, pools.labels_and_taints), ""),
        (lambda: pools.members(site, selection), f"{_SELECTION} hosts.*.gpus* nodePools.*.gpu"),
        (lambda: pools.each(site, drivers.settings), "nodePools.*.gpu.driver.source"),
        (lambda: drivers.on_hosts(site, selection), "catalog* hosts.*.kind nodePools.*.gpu.driver*"),
        (lambda: pools.instance_types(site), "catalog* nodePools.*.gpu"),
        (lambda: pools.room_for_addons(site, selection) if whole else (), _SELECTION),
        (lambda: passthrough.rke2_keys(site, selection, touched("controlPlane*", gaps)), ""),
        (lambda: node_policy.ingress_controller(site), ""),
        (lambda: node_policy.ingress_pool(site) if whole else (), "nodePools nodePools.*"),
        (lambda: node_policy.private_network(site), "registries*"),
        (lambda: node_policy.hardening(site), ""),
        (lambda: node_policy.firewall(site), "hardening*"),
        (lambda: node_policy.overlay_ports(site), "existingCluster*"),
        (lambda: node_policy.without_nodes(site), "rke2"),
        (lambda: addons.operator_of(site), "gpuOperator gpuOperator.mode"),
        (lambda: addons.kubernetes_for_dra(site), "rke2.version"),
        (lambda: addons.karpenter_of(site), "karpenter* mirrors*"),
        (lambda: monitoring.monitoring(site.monitoring, site.operator), "monitoring monitoring.mode"),
        (lambda: addons.mirrors(site.mirrors), ""),
        (lambda: pools.shared_nodes(site), "nodePools.*.nodes*"),
        (lambda: plain_secrets(site), ""),
    ]
    return [finding for check, needs in checks if not touched(needs, gaps) for finding in check()]


def touched(patterns: str, gaps: Sequence[Place]) -> bool:
    """`*` alone stands for one name; at the end of a word it also takes in everything below."""
    for pattern in patterns.split():
        parts = pattern.split(".")
        deep = parts[-1] != "*" and parts[-1].endswith("*")
        for gap in gaps:
            fits = len(gap) == len(parts) or (deep and len(gap) > len(parts))
            if fits and all(fnmatchcase(str(key), part) for key, part in zip(gap, parts, strict=False)):
                return True
    return False
