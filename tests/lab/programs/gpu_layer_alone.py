"""Someone else's program, with GpuNodePool and GpuOperator alone."""

import pulumi

from gpuyard import ClusterConnection, GpuNodePool, GpuNodePoolArgs, GpuOperator, GpuOperatorArgs
from gpuyard.site import ExistingNodes, Gpu, Gpus, Mirror, NodePool, Taint

cluster = ClusterConnection("theirs", context="lab")
pool = NodePool(
    nodes=ExistingNodes(selector={"example.com/group": "h100"}, gpus=[Gpus(model="h100-80gb", count=8)]),
    taints=[Taint(key="team", value="research", effect="NoSchedule")],
    gpu=Gpu(),
)
training = GpuNodePool("training", GpuNodePoolArgs(cluster=cluster, pool=pool))
GpuOperator(
    "gpus",
    GpuOperatorArgs(cluster=cluster, node_pools={"training": pool}, mirror=Mirror(path="../mirror/charts")),
    pulumi.ResourceOptions(depends_on=[training]),
)
pulumi.export("placement", {"nodeSelector": training.node_selector, "tolerations": training.tolerations})
