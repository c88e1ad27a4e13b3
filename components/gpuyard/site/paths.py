"""The files of this machine that a site names, by their places."""

from gpuyard.site.findings import Place
from gpuyard.site.model import Site


def chart_paths(site: Site) -> dict[Place, str]:
    sources = {
        ("mirrors", "charts"): site.mirrors.charts,
        ("gpuOperator", "chart"): site.operator.chart,
        ("gpuOperator", "dra", "chart"): site.operator.dra.chart,
        ("karpenter", "chart"): site.karpenter.chart,
        ("monitoring", "chart"): site.monitoring.chart,
        ("monitoring", "adapter", "chart"): site.monitoring.adapter.chart,
    }
    return {(*place, "path"): source.path for place, source in sources.items() if source and source.path}


def script_paths(site: Site) -> dict[Place, str]:
    return {
        ("nodePools", name, "prepare", "scripts", index): path
        for name, pool in site.node_pools.items()
        for index, path in enumerate(pool.prepare.scripts)
    }
