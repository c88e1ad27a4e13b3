"""What `gpuyard import` has printed, and a source of each kind for it."""

from dataclasses import dataclass

import yaml

SECRET = "hunter2"
ANSWERS = {
    "name": "ams1",
    "kind": "vm",
    "version": "v1.35.7+rke2r1",
    "model": "l4",
    "count": "1",
    "context": "ams1",
}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def site(self):
        assert self.code == 0, self.err
        return yaml.safe_load(self.out)

    def section(self, title):
        block = next((block for block in self.out.split("\n\n") if block.startswith(f"# {title}")), "")
        return " ".join(block.replace("\n#", "").split())


def rendered(review):
    assert review.rendering, review.lines()
    return review.rendering


LABLABS = """\
[masters]
cp-1 ansible_host=192.0.2.11
cp-2 ansible_host=192.0.2.12
cp-3 ansible_host=192.0.2.13  # the new one

[gpu_nodes]
node-1:2222 ansible_host=192.0.2.21 k8s_node_label="['rack=010', 'fast=yes']"

[workers]
app-1 ansible_host=192.0.2.15 ntp_server=192.0.2.1

[workers:children]
gpu_nodes

[all:vars]
ansible_user = ops
rke2_version=v1.35.7+rke2r1
rke2_token=hunter2
rke2_api_ip=192.0.2.10
rke2_ha_mode_kubevip=true
rke2_additional_sans=['api.example.com']
rke2_cni=['multus', 'cilium']
rke2_kubelet_arg=['max-pods=200']
rke2_server_options=['write-kubeconfig-mode: 0640']
rke2_server_node_taints=['CriticalAddonsOnly=true:NoExecute']
"""
CATALOGUE = """\
[baremetals.box-1]
ansible_host = "192.0.2.20"
ansible_user = "ops"
ansible_become_user = "root"
rke2_node_labels = ["example.com/row=3"]
workloads = ["gpu"]
rke2 = { cluster = "gpu", role = "server" }

[vms.box-2]
ansible_host = "192.0.2.21"
bmc_password = "hunter2"
rke2 = { cluster = "web", role = "server" }

[baremetals.nas]
ansible_host = "192.0.2.22"
"""
NODE_POOL = """\
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: burst}
spec:
  weight: 10
  limits: {cpu: "64", nvidia.com/gpu: "8"}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
    budgets: [{nodes: "0", schedule: 0 9 * * mon-fri, duration: 8h, reasons: [Drifted]}, {nodes: 20%}]
  template:
    metadata: {labels: {team: "007"}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [g5.xlarge, g6.xlarge]}
        - {key: topology.kubernetes.io/zone, operator: Exists, minValues: 2}
      taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}, {key: team, effect: NoExecute}]
      startupTaints: [{key: example.com/booting, value: "true", effect: NoSchedule}]
      expireAfter: 48h
      terminationGracePeriod: 1h
"""


def node_pool(spec=None, node=None, version="v1"):
    template = {"spec": {"nodeClassRef": {"group": "example.com", "kind": "Class", "name": "a"}, **(node or {})}}
    spec = {"template": template, **(spec or {})}
    return {"apiVersion": f"karpenter.sh/{version}", "kind": "NodePool", "metadata": {"name": "burst"}, "spec": spec}
