"""Without manifests, a rehearsal tries one pod on each pool, from the stack's outputs."""

import json
from typing import Any

from gpuyard.lab.twin import Lab
from gpuyard.lab.workloads import NAMESPACE, eventually, nodes_by_name, own_namespace, pod
from gpuyard.render.rendering import Rendering
from gpuyard.site import Site
from gpuyard.site.fields import seconds
from gpuyard.site.labels import GPU_RESOURCE, POOL_LABEL


def probes(lab: Lab, rendering: Rendering) -> list[dict[str, Any]]:
    """A pool that has services has shown what it can, and they may have taken all its GPUs."""
    site, outputs = rendering.site, json.loads(lab.run("pulumi", "stack", "output", "--json").stdout)
    serving = {service.pool for service in site.inference_services.values()}
    own_namespace(lab)
    pods = []
    for name, placement in outputs["pools"].items():
        pool = site.node_pools[name]
        if name not in serving and (rendering.selection.hosts_of(name) or not pool.has_hosts):
            offered = (resource for each in outputs["gpuResources"].get(name, {}).values() for resource in each)
            whole = GPU_RESOURCE if pool.gpu and pool.gpu.allocation == "devicePlugin" else None
            pods.append(pod(f"{name}-job", placement, next(offered, whole) if site.operator.mode != "none" else None))
            pods[-1]["metadata"]["namespace"] = NAMESPACE
    return pods


def see_launched_nodes_go(lab: Lab, site: Site) -> list[str]:
    """Those of pools that let an empty node go within a minute."""
    sources = {name: pool.karpenter for name, pool in site.node_pools.items() if pool.karpenter}
    waits = {name: source.disruption.consolidate_after for name, source in sources.items()}
    quick = {name for name, wait in waits.items() if wait != "Never" and seconds(wait) <= 60}
    quick -= {service.pool for service in site.inference_services.values()}
    going = [name for name, node in nodes_by_name(lab).items() if node["metadata"]["labels"].get(POOL_LABEL) in quick]
    if going:
        print("Deleting the pods. Karpenter removes an empty node in about half a minute.", flush=True)
        lab.run("kubectl", "delete", "pods", "--all", f"--namespace={NAMESPACE}")
        eventually(lab, "Karpenter's empty nodes are gone", lambda: not nodes_by_name(lab).keys() & set(going))
    return going
