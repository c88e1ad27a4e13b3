"""What the user wrote: the models, loading, and the checks that need nothing but the site."""

from gpuyard.site.addons import (
    Chart,
    DraSettings,
    GpuOperatorSettings,
    KarpenterCloudInit,
    KarpenterSettings,
    Mirror,
    Mirrors,
    NodeClass,
    VersionedChart,
)
from gpuyard.site.drivers import Driver, Prepare
from gpuyard.site.fields import SecretRef
from gpuyard.site.findings import Finding, SiteError
from gpuyard.site.gpu_catalog import GpuSpec
from gpuyard.site.gpu_classes import ClassSharing, GpuClass
from gpuyard.site.gpus import Gpus
from gpuyard.site.hardening import Hardening
from gpuyard.site.hosts import Host, HostSsh, JumpHost, Ssh
from gpuyard.site.karpenter import Budget, Disruption, KarpenterSource, NodeClassRef, Requirement
from gpuyard.site.labels import Taint
from gpuyard.site.machines import (
    CustomPlatform,
    Libvirt,
    Machine,
    MachineNetwork,
    MachineOverride,
    MachineProvider,
    MachineSource,
    Size,
)
from gpuyard.site.model import Catalog, ControlPlaneSettings, ExistingCluster, InstanceType, ServerHosts, Site
from gpuyard.site.monitoring import AdapterSettings, MonitoringSettings
from gpuyard.site.offline import Proxy, Registry
from gpuyard.site.platforms import ApplicationCredential, BootVolume, CloudDirector, OpenStack, Vsphere
from gpuyard.site.pools import ExistingNodes, Gpu, GpuTaint, HostSource, NodePool, Rollout
from gpuyard.site.rke2 import Endpoint, Ingress, Rke2, Rke2Override, Vip
from gpuyard.site.services import (
    Amounts,
    Autoscaling,
    Expose,
    FromSecret,
    ModelCache,
    OwnMetric,
    Probes,
    Resources,
    SecretKey,
    ServiceGpu,
    ServiceMetrics,
    ServiceSettings,
    Targets,
)
from gpuyard.site.sharing import MigDevices, Mps, TimeSlicing
from gpuyard.site.snapshots import S3, Snapshots
from gpuyard.site.waivers import Waiver

__all__ = [
    "S3",
    "AdapterSettings",
    "Amounts",
    "ApplicationCredential",
    "Autoscaling",
    "BootVolume",
    "Budget",
    "Catalog",
    "Chart",
    "ClassSharing",
    "CloudDirector",
    "ControlPlaneSettings",
    "CustomPlatform",
    "Disruption",
    "DraSettings",
    "Driver",
    "Endpoint",
    "ExistingCluster",
    "ExistingNodes",
    "Expose",
    "Finding",
    "FromSecret",
    "Gpu",
    "GpuClass",
    "GpuOperatorSettings",
    "GpuSpec",
    "GpuTaint",
    "Gpus",
    "Hardening",
    "Host",
    "HostSource",
    "HostSsh",
    "Ingress",
    "InstanceType",
    "JumpHost",
    "KarpenterCloudInit",
    "KarpenterSettings",
    "KarpenterSource",
    "Libvirt",
    "Machine",
    "MachineNetwork",
    "MachineOverride",
    "MachineProvider",
    "MachineSource",
    "MigDevices",
    "Mirror",
    "Mirrors",
    "ModelCache",
    "MonitoringSettings",
    "Mps",
    "NodeClass",
    "NodeClassRef",
    "NodePool",
    "OpenStack",
    "OwnMetric",
    "Prepare",
    "Probes",
    "Proxy",
    "Registry",
    "Requirement",
    "Resources",
    "Rke2",
    "Rke2Override",
    "Rollout",
    "SecretKey",
    "SecretRef",
    "ServerHosts",
    "ServiceGpu",
    "ServiceMetrics",
    "ServiceSettings",
    "Site",
    "SiteError",
    "Size",
    "Snapshots",
    "Ssh",
    "Taint",
    "Targets",
    "TimeSlicing",
    "VersionedChart",
    "Vip",
    "Vsphere",
    "Waiver",
]
