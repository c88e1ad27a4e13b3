"""The Pulumi components."""

from gpuyard.resources.cluster_extension import ClusterExtension, ClusterExtensionArgs
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.control_plane import ControlPlane, ControlPlaneArgs
from gpuyard.resources.gpu_monitoring import GpuMonitoring, GpuMonitoringArgs
from gpuyard.resources.gpu_node_pool import GpuNodePool, GpuNodePoolArgs
from gpuyard.resources.gpu_operator import GpuOperator, GpuOperatorArgs
from gpuyard.resources.hybrid_cluster import HybridCluster, HybridClusterArgs
from gpuyard.resources.inference_service import InferenceService, InferenceServiceArgs
from gpuyard.resources.karpenter import Karpenter, KarpenterArgs
from gpuyard.resources.machines.platform import Boot, Platform, PlatformArgs
from gpuyard.resources.metrics_adapter import MetricsAdapter, MetricsAdapterArgs
from gpuyard.resources.node import Node
from gpuyard.resources.program import build_site
from gpuyard.resources.stack_config import read_stack_config
from gpuyard.resources.worker_group import WorkerGroup, WorkerGroupArgs

__all__ = [
    "Boot",
    "ClusterConnection",
    "ClusterExtension",
    "ClusterExtensionArgs",
    "ControlPlane",
    "ControlPlaneArgs",
    "GpuMonitoring",
    "GpuMonitoringArgs",
    "GpuNodePool",
    "GpuNodePoolArgs",
    "GpuOperator",
    "GpuOperatorArgs",
    "HybridCluster",
    "HybridClusterArgs",
    "InferenceService",
    "InferenceServiceArgs",
    "Karpenter",
    "KarpenterArgs",
    "MetricsAdapter",
    "MetricsAdapterArgs",
    "Node",
    "Platform",
    "PlatformArgs",
    "WorkerGroup",
    "WorkerGroupArgs",
    "build_site",
    "read_stack_config",
]
