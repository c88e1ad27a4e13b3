"""A site from its nodes. What they have in common is written once, as widely as it holds."""

from collections.abc import Collection
from copy import deepcopy
from typing import Any

from gpuyard.cli.importing.draft import Blank, Draft, pruned, unused
from gpuyard.cli.importing.labels import gpu_settings, is_gpu_taint
from gpuyard.cli.importing.nodes import Node
from gpuyard.render.rendering import CONTROL_PLANE, FREE
from gpuyard.site.findings import some_of

_ONE_NODES_OWN = (
    "advertise-address",
    "bind-address",
    "node-external-dns",
    "node-external-ip",
    "node-internal-dns",
    "node-ip",
)


def describe_cluster(nodes: list[Node], draft: Draft) -> None:
    names: set[str] = set()
    for node in nodes:
        node.name = draft.name(node.name, "host", names, dots=True)
        names.add(node.name)
    servers = [node for node in nodes if node.server]
    for node in nodes:
        for key, variable in node.ignored.items():
            if not any(key in server.config for server in servers):
                draft.skip(variable, "only servers take this key, and it reaches none of them")
    ssh = _take_common([node.ssh for node in nodes], never=("address",))
    rke2 = _rke2(nodes, servers) | _shared_config(nodes)
    control_plane = {
        "hosts": {"names": [node.name for node in servers] or Blank("the servers, as a list of 1, 3 or 5 hosts")},
        "rke2": _shared_config(servers),
    }
    pools = _pools([node for node in nodes if node.runs_workloads], draft)
    hosts = {node.name: _host(node) for node in nodes}
    draft.site |= pruned(
        {"ssh": ssh, "rke2": rke2, "hosts": hosts, "controlPlane": pruned(control_plane), "nodePools": pools}
    )
    if working := [node.name for node in servers if node.runs_workloads]:
        draft.note(
            f"Servers that take workloads in the source are in a pool: {some_of(working)}. "
            "Take them out of it to keep workloads off them."
        )
    if any(node.gpu_sign for node in nodes):
        draft.note("The GPU Operator will install the driver. Set a pool's gpu.driver.source if its hosts have one.")
    else:
        draft.note("Nothing in the source points to GPUs. Give each host that has some `gpus`, and its pool `gpu: {}`.")


def _take_common(maps: list[dict[str, Any]], never: Collection[str] = ()) -> dict[str, Any]:
    first = maps[0] if maps else {}
    common = {k: v for k, v in first.items() if k not in never and all(each.get(k) == v for each in maps)}
    for each in maps:
        for key in common:
            del each[key]
    return common


def _shared_config(nodes: list[Node]) -> dict[str, Any]:
    return pruned({"config": _take_common([node.config for node in nodes], never=_ONE_NODES_OWN)})


def _rke2(nodes: list[Node], servers: list[Node]) -> dict[str, Any]:
    def agreed(key: str) -> Any:
        """The servers decide; agents often hold only the token or the address that they join with."""
        for voters in (servers, nodes) if key != "version" else (nodes,):
            given = {repr(node.cluster[key]): node for node in voters if key in node.cluster}
            if len(given) > 1:
                return Blank(f"the source has different values, on {some_of([node.name for node in given.values()])}")
            if given:
                return given.popitem()[1].cluster[key]
        return None

    rke2 = {key: agreed(key) for key in ("version", "cni", "podCidr", "serviceCidr", "token", "agentToken")}
    rke2["version"] = rke2["version"] or Blank("an exact RKE2 release, such as v1.35.7+rke2r1")
    address, vip = agreed("address"), agreed("vip")
    aliases = dict.fromkeys(alias for node in servers or nodes for alias in node.cluster.get("aliases", ()))
    if not address and (vip or len(servers) != 1):
        address = Blank("a balancer or DNS name for the servers; or a free address, with vip: true")
    elif not address and aliases:
        address = servers[0].address
    rke2["endpoint"] = pruned(
        {"address": address, "aliases": [each for each in aliases if each != address], "vip": vip}
    )
    return pruned(rke2)


def _host(node: Node) -> dict[str, Any]:
    gpus = node.gpu_sign and {
        "model": Blank(f"such as h100-80gb. It is taken for a GPU host by {node.gpu_sign}"),
        "count": Blank("how many cards it has"),
    }
    own = {"address": node.address, "kind": node.kind or Blank("vm or metal"), "labels": node.labels, "gpus": gpus}
    # Hosts share their groups' values, and vetting edits each place on its own.
    return deepcopy(pruned(own | {"ssh": node.ssh, "rke2": pruned({"config": node.config})}))


def _pools(nodes: list[Node], draft: Draft) -> dict[str, Any]:
    """Taints belong to a pool, so hosts of one group that differ in them are split."""
    alike: dict[tuple[str, bool, str], list[Node]] = {}
    for node in nodes:
        group = node.group or ("gpu" if node.gpu_sign else "default")
        alike.setdefault((group, bool(node.gpu_sign), repr(node.taints)), []).append(node)
    pools: dict[str, Any] = {}
    gpu_only = all(node.gpu_sign for node in nodes)
    for (group, has_gpus, _), members in alike.items():
        name = unused(draft.name(group.replace("_", "-"), "group"), [*pools, FREE, CONTROL_PLANE])
        taints, several = deepcopy(members[0].taints), members if len(members) > 1 else []
        pools[name] = pruned(
            {
                "hosts": {"names": [node.name for node in members]},
                "labels": _take_common([node.labels for node in several]),
                "taints": [taint for taint in taints if not is_gpu_taint(taint)],
                "rke2": _shared_config(several),
            }
        )
        if has_gpus:
            pools[name]["gpu"] = gpu_settings(taints, name, draft) or _untainted(name, gpu_only, draft)
    return pools


def _untainted(pool: str, gpu_only: bool, draft: Draft) -> dict[str, Any]:
    if gpu_only:
        return {"taint": False}
    draft.note(f"nodePools.{pool} gets the taint nvidia.com/gpu=true:NoSchedule, which the source does not set.")
    return {}
