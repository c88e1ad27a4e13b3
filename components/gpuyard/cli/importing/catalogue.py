"""A TOML host catalogue: a table for each host, which names its cluster and its role."""

from pathlib import Path
from typing import Any

from gpuyard.cli.importing.ansible import ADOPTING
from gpuyard.cli.importing.cluster import describe_cluster
from gpuyard.cli.importing.draft import NO_COUNTERPART, Draft
from gpuyard.cli.importing.nodes import Node, node_from
from gpuyard.cli.importing.reading import as_list, refusal
from gpuyard.cli.importing.variables import Variables
from gpuyard.site.yaml_text import as_map

_KINDS = {"baremetals": "metal", "vms": "vm", "virtual_machines": "vm"}
_EXAMPLE = 'rke2 = { cluster = "NAME", role = "server" }'


def import_catalogue(tables: dict[str, Any], file: Path, cluster: str | None, draft: Draft) -> None:
    entries = {(section, name): entry for section, table in tables.items() for name, entry in as_map(table).items()}
    clusters = {at: _cluster_of(entry, f"{file}: {'.'.join(at)}.rke2") for at, entry in entries.items()}
    cluster = _chosen(sorted(set(filter(None, clusters.values()))), cluster, file)
    for key in (key for key, table in tables.items() if not isinstance(table, dict)):
        draft.skip(key, NO_COUNTERPART)
    nodes = []
    for (section, name), entry in entries.items():
        if clusters[section, name] == cluster:
            nodes.append(_node(section, Variables(name, entry, draft), file))
        elif other := clusters[section, name]:
            draft.skip(f"{section}.{name}", f"it is a host of the cluster {other}")
        else:
            draft.skip(f"{section}.{name}", "it names no cluster")
    draft.name_site(cluster)
    describe_cluster(nodes, draft)
    draft.note(ADOPTING)


def _cluster_of(entry: object, where: str) -> str | None:
    membership = as_map(entry).get("rke2")
    if not membership:
        return None
    if not isinstance(name := as_map(membership).get("cluster"), str) or not name:
        raise refusal(where, "it does not name a cluster", f"Write {_EXAMPLE}, or remove it")
    return name


def _chosen(clusters: list[str], wanted: str | None, file: Path) -> str:
    if not clusters:
        raise refusal(file, "no host is in a cluster", f"Give each node a table [baremetals.HOST] with {_EXAMPLE}")
    if wanted in clusters or (wanted is None and len(clusters) == 1):
        return wanted or clusters[0]
    reason = f"no host is in the cluster {wanted!r}" if wanted else "it holds several clusters"
    raise refusal(file, reason, f"Choose one with --cluster: {', '.join(map(repr, clusters))}")


def _node(section: str, variables: Variables, file: Path) -> Node:
    membership = variables.values["rke2"]
    if membership.get("role") not in ("server", "agent"):
        raise refusal(f"{file}: {section}.{variables.host}.rke2.role", "not a role", 'Write "server" or "agent"')
    node = node_from(variables, membership["role"] == "server")
    node.kind = _KINDS.get(section)
    workloads = as_list(variables.values.get("workloads"))
    if "gpu" in workloads:
        node.gpu_sign = "its workloads"
    if any(workload != "gpu" for workload in workloads):
        variables.skip("workloads", "only gpu has a meaning in a site; use labels for the others")
    for key in sorted(membership.keys() - {"cluster", "role"}):
        variables.skip(f"rke2.{key}", NO_COUNTERPART)
    variables.take("rke2", "workloads")
    variables.skip_the_rest()
    return node
