"""Kubernetes labels and taints, and the ones that gpuyard sets or reads."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from gpuyard.site.fields import DNS_NAME, Model, Text, matching
from gpuyard.site.findings import Invalid

GPU_RESOURCE = "nvidia.com/gpu"
ARCH_LABEL = "kubernetes.io/arch"
HOSTNAME_LABEL = "kubernetes.io/hostname"
INSTANCE_TYPE_LABEL = "node.kubernetes.io/instance-type"
SERVER_LABEL = "node-role.kubernetes.io/control-plane"
NODE_POOL_LABEL = "karpenter.sh/nodepool"
SERVICE_LABEL = "gpuyard.io/inference-service"
POOL_LABEL = "gpuyard.io/pool"
KIND_LABEL = "gpuyard.io/kind"
DRIVER_LABEL = "nvidia.com/gpu.deploy.driver"
MIG_LABEL = "nvidia.com/mig.config"
PLUGIN_LABEL = "nvidia.com/device-plugin.config"
ALLOCATION_LABEL = "gpuyard.io/allocation"
DRA_LABEL = "nvidia.com/dra-kubelet-plugin"
PLUGIN_SWITCH = "nvidia.com/gpu.deploy.device-plugin"
ALLOCATION_LABELS = {
    "devicePlugin": {},
    "dra": {ALLOCATION_LABEL: "dra", PLUGIN_SWITCH: "false", DRA_LABEL: "true"},
    "vfio": {ALLOCATION_LABEL: "vfio", "nvidia.com/gpu.workload.config": "vm-passthrough"},
}
KUBECTL_TAINT = re.compile(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>\w+)")

_WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "up to 63 letters, digits and inner '-', '_' or '.'"

LabelKey = Annotated[
    Text,
    matching(
        rf"((?=[^/]{{1,253}}/){DNS_NAME}/)?{_WORD}",
        "not a valid key",
        f"Use {_WORD_RULE}, after an optional lower-case prefix such as example.com/",
    ),
]
LabelValue = Annotated[Text, matching(f"({_WORD})?", "not a valid value", f"Use {_WORD_RULE}")]
Labels = dict[LabelKey, LabelValue]


class Taint(Model):
    key: LabelKey = Field(description="The taint's key.")
    value: LabelValue = Field("", description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] = Field(description="What it does to other pods.")

    @model_validator(mode="before")
    @classmethod
    def _from_kubectl_form(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        if match := KUBECTL_TAINT.fullmatch(given):
            return match.groupdict()
        raise Invalid("not a taint", "Write {key: team, value: research, effect: NoSchedule}")

    @property
    def identity(self) -> str:
        """A node holds one taint for each key and effect."""
        return f"{self.key}:{self.effect}"

    @property
    def repels(self) -> bool:
        return self.effect != "PreferNoSchedule"

    def manifest(self) -> dict[str, str]:
        return self.model_dump(exclude_defaults=True)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else self.identity


def in_domain(key: str, *domains: str) -> bool:
    prefix = key.rpartition("/")[0]
    return any(prefix == domain or prefix.endswith(f".{domain}") for domain in domains)


def kubelet_may_set(label: str) -> bool:
    """A kubelet exits if it is told to register with any other label of Kubernetes' own domains."""
    return (
        not in_domain(label, "kubernetes.io", "k8s.io")
        or in_domain(label, "node.kubernetes.io", "kubelet.kubernetes.io")
        or label in ("topology.kubernetes.io/zone", "topology.kubernetes.io/region")
    )
