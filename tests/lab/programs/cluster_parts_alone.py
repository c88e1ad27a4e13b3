"""Someone else's program, with ControlPlane and WorkerGroup alone, founded on a virtual IP."""

import pulumi

from gpuyard import ControlPlane, ControlPlaneArgs, WorkerGroup, WorkerGroupArgs
from gpuyard.site import Endpoint, Host, HostSource, Mirror, NodePool, Rke2, Ssh, Vip

servers = ControlPlane(
    "parts",
    ControlPlaneArgs(
        rke2=Rke2(version="v1.35.7+rke2r1", endpoint=Endpoint(address="192.0.2.10", vip=Vip())),
        servers={"cp-1": Host(address="192.0.2.11", kind="vm")},
        ssh=Ssh(user="ops", key_file="../ssh/key", known_hosts_file="../ssh/known_hosts"),
        mirror=Mirror(path="../mirror/rke2"),
    ),
)
WorkerGroup(
    "apps",
    WorkerGroupArgs(
        control_plane=servers,
        pool=NodePool(hosts=HostSource(names=["app-1"])),
        hosts={"app-1": Host(address="192.0.2.15", kind="vm")},
    ),
)
pulumi.export("kubeconfig", servers.kubeconfig)
