"""The site: everything under `gpuyard:site`."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, PrivateAttr, StrictBool, TypeAdapter, model_validator

from gpuyard.site.addons import GpuOperatorSettings, KarpenterSettings, Mirrors
from gpuyard.site.driver_proxy import through_proxy
from gpuyard.site.fields import FilePath, Model, Name, ObjectName, Quantity, SecretRef, Text, read_with
from gpuyard.site.gpu_catalog import GpuSpec
from gpuyard.site.gpu_classes import GpuClass
from gpuyard.site.gpus import Cards, with_own_models
from gpuyard.site.hardening import Hardening
from gpuyard.site.hosts import Host, HostSsh, Ssh
from gpuyard.site.labels import LabelValue
from gpuyard.site.machine_plan import Group, MachinePlan
from gpuyard.site.machines import MachineProvider, MachineSource
from gpuyard.site.monitoring import MonitoringSettings
from gpuyard.site.offline import Proxy, Registries
from gpuyard.site.pools import NodePool
from gpuyard.site.rke2 import Cni, Rke2, Rke2Override
from gpuyard.site.services import ServiceSettings
from gpuyard.site.snapshots import Snapshots
from gpuyard.site.waivers import Environment, Waiver

Distribution = Literal["rke2", "k3s", "other"]


class ServerHosts(Model):
    names: tuple[ObjectName, ...] = Field(min_length=1, description="The servers: 1, 3 or 5.")


class ControlPlaneSettings(Model):
    hosts: ServerHosts | None = Field(None, description="Source: the hosts that become servers.")
    machines: MachineSource | None = Field(None, description="Source: VMs that the program creates; 1, 3 or 5.")
    rke2: Rke2Override = Field(default_factory=Rke2Override, description="RKE2 settings for the servers.")


def _path_or_secret(value: object) -> str | SecretRef:
    if isinstance(value, str) and "\n" not in value:
        return TypeAdapter(FilePath).validate_python(value)
    return SecretRef.model_validate(value)


class ExistingCluster(Model):
    context: Text = Field(description="The kubeconfig context: always named, never the current one by accident.")
    kubeconfig: Annotated[str | SecretRef, read_with(_path_or_secret)] | None = Field(
        None, description="A path or a secret; by default $KUBECONFIG or ~/.kube/config."
    )
    cni: Literal[Cni, "other"] = Field(
        "other", description="For the ports that our hosts open, and Cilium's startup taint."
    )
    distribution: Distribution = Field("other", description="RKE2 and k3s keep containerd's socket elsewhere.")


class InstanceType(Model):
    cpu: Quantity = Field(description="Its CPUs.")
    memory: Quantity = Field(description="Its memory.")
    gpus: Cards = Field((), description="Its NVIDIA cards.")


class Catalog(Model):
    instance_types: dict[LabelValue, InstanceType] = Field({}, description="What Karpenter can launch, by name.")
    gpu_models: dict[LabelValue, GpuSpec] = Field({}, description="More GPU models, by name.")


class Site(Model):
    name: Name = Field(description="Names the cluster and its kubeconfig context. It cannot change later.")
    environment: Environment = Field("production", description="How strict the policy rules are.")
    ssh: Ssh = Field(default_factory=Ssh, description="How to log in to the hosts.")
    rke2: Rke2 | None = Field(None, description="The cluster to build, or how hosts join an existing one.")
    existing_cluster: ExistingCluster | None = Field(None, description="A cluster that someone else runs.")
    hosts: dict[ObjectName, Host] = Field({}, description="The host catalogue, by node name.")
    machine_providers: dict[Name, MachineProvider] = Field({}, description="Where VMs are created, by name.")
    control_plane: ControlPlaneSettings | None = Field(None, description="The RKE2 servers.")
    node_pools: dict[Name, NodePool] = Field({}, description="The workers, by pool.")
    snapshots: Snapshots | None = Field(None, description="By default RKE2's: twice a day, keeping five.")
    catalog: Catalog = Field(default_factory=Catalog, description="Hardware that gpuyard does not know already.")
    mirrors: Mirrors = Field(default_factory=Mirrors, description="Where downloads come from.")
    offline: StrictBool = Field(False, description="Refuses any download that has no mirror.")
    registries: Registries = Field({}, description="By the name that images use; `*` is every other one.")
    ca_files: tuple[FilePath, ...] = Field((), description="Private certificate authorities for the nodes to trust.")
    proxy: Proxy | None = Field(None, description="An HTTP proxy for the nodes.")
    hardening: Hardening = Field(default_factory=Hardening, description="Stricter settings than RKE2's own.")
    gpu_operator: GpuOperatorSettings | None = Field(None, description="Installed by default if a pool has GPUs.")
    gpu_classes: dict[Name, GpuClass] = Field({}, description="What pods can claim on DRA pools, by name.")
    karpenter: KarpenterSettings = Field(default_factory=KarpenterSettings, description="Karpenter itself.")
    monitoring: MonitoringSettings = Field(MonitoringSettings(mode="none"), description="Without it, there is none.")
    inference_services: dict[Name, ServiceSettings] = Field({}, description="Model servers to run, by name.")
    waivers: tuple[Waiver, ...] = Field((), description="Exceptions from the policy rules.")

    _written: "Site | None" = PrivateAttr(None)
    _machines: MachinePlan = PrivateAttr(default_factory=MachinePlan)

    @model_validator(mode="before")
    @classmethod
    def _with_own_models(cls, given: Any) -> Any:
        return with_own_models(given)

    def expanded(self, machines: MachinePlan, **changes: object) -> "Site":
        site = self.model_copy(update=changes)
        site._written, site._machines = self, machines
        return site

    @property
    def as_written(self) -> "Site":
        """Without the hosts that stand for its machines."""
        return self._written or self

    @property
    def machines(self) -> MachinePlan:
        return self._machines

    @property
    def machine_groups(self) -> list[Group]:
        servers = self.control_plane.machines if self.control_plane else None
        pools = sorted(self.node_pools.items())
        groups = [Group(name, pool.machines, pool.state == "absent") for name, pool in pools if pool.machines]
        return [Group(None, servers), *groups] if servers else groups

    @property
    def named_servers(self) -> tuple[str, ...]:
        return self.control_plane.hosts.names if self.control_plane and self.control_plane.hosts else ()

    @property
    def servers(self) -> tuple[str, ...]:
        """Those that are to stay."""
        named = self.named_servers
        return tuple(name for name in named if name not in self.hosts or self.hosts[name].state == "present")

    def logins(self, names: Iterable[str]) -> dict[str, HostSsh]:
        """Held hosts are left out."""
        return {name: self.hosts[name].login(self.ssh) for name in names if not self.hosts[name].hold}

    @property
    def cni(self) -> str:
        cluster = self.existing_cluster or self.rke2
        return cluster.cni if cluster else "other"

    @property
    def distribution(self) -> Distribution:
        return self.existing_cluster.distribution if self.existing_cluster and not self.rke2 else "rke2"

    @property
    def autoscales(self) -> bool:
        return any(each.autoscaling for each in self.inference_services.values())

    @property
    def gpu_only(self) -> bool:
        return all(pool.gpu for pool in self.node_pools.values())

    @property
    def operator(self) -> GpuOperatorSettings:
        wanted = any(pool.gpu for pool in self.node_pools.values())
        given = self.gpu_operator or GpuOperatorSettings(mode="install" if wanted else "none")
        return through_proxy(given, self.proxy, self.node_pools.values())
