"""Chart values that put RKE2's ingress controller on one pool."""

from collections.abc import Mapping
from typing import Any

from gpuyard.render.scheduling import tolerations
from gpuyard.site import Ingress, NodePool
from gpuyard.site.labels import POOL_LABEL


def ingress_values(ingress: Ingress | None, pools: Mapping[str, NodePool]) -> dict[str, Any]:
    """By chart. With no controller named, both are placed: which one RKE2 picks depends on the cluster's past."""
    if ingress is None or ingress.pool is None:
        return {}
    # A control plane that is used alone does not know the pool's taints.
    pool = pools.get(ingress.pool)
    tolerated = tolerations(pool.all_taints) if pool else [{"operator": "Exists"}]
    placement = {"nodeSelector": {POOL_LABEL: ingress.pool}} | ({"tolerations": tolerated} if tolerated else {})
    values = {"traefik": placement, "ingress-nginx": {"controller": placement}}
    return {f"rke2-{name}": its for name, its in values.items() if ingress.controller in (None, name)}
