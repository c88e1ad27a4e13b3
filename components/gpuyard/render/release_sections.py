"""The part of a site that calls for each Helm release."""

from gpuyard.render.dra import DRA_RELEASE
from gpuyard.render.monitoring.access import STACK_RELEASE
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.site.findings import Place

SECTION_OF: dict[str, Place] = {
    RELEASE_NAME: ("gpuOperator",),
    DRA_RELEASE: ("gpuOperator", "dra"),
    STACK_RELEASE: ("monitoring",),
    ADAPTER_RELEASE: ("monitoring", "adapter"),
    "karpenter": ("karpenter",),
}
