"""What a change does to all that is in a running cluster beside its nodes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gpuyard.change.gpus import judge_gpus
from gpuyard.change.plan import Plan
from gpuyard.change.refusals import refuse_new_name, refuse_pool_changes
from gpuyard.change.releases import left_running
from gpuyard.change.services import refuse_service_changes
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.rendering import Rendering
from gpuyard.render.services import Footprint
from gpuyard.site import Finding


@dataclass(frozen=True)
class LiveCluster:
    """From a stack's state, or from the site that is taken to be live."""

    # None where there are nodes of ours, which know it themselves.
    name: str | None
    gpus: LiveGpus
    pool_sources: Mapping[str, str]
    services: Mapping[str, Footprint]
    release_namespaces: Mapping[str, str]

    def judge(self, wanted: Rendering, plan: Plan) -> Iterator[Finding]:
        site = wanted.site
        yield from refuse_new_name(self.name, site.name)
        yield from refuse_service_changes(self.services, self.gpus.layouts, wanted, plan)
        yield from plan.findings
        yield from refuse_pool_changes(self.pool_sources, site.node_pools)
        yield from judge_gpus(self.gpus, wanted.gpus, site.node_pools, site.operator)
        yield from left_running(self.release_namespaces, wanted.releases)
