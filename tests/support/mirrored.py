"""An offline site that has a mirror for every kind of download."""

from support.sites import findings, stack

VERSION = "v1.35.7+rke2r1"
MIRROR = {"mirrors": ["https://registry.example.com"]}
HEADERS = {"gpuOperator.values.driver.repoConfig.configMapName": "sources"}
PROXMOX = {"apiVersion": "karpenter.proxmox.sinextra.dev/v1alpha1", "kind": "ProxmoxNodeClass"}
MIRRORED = stack(
    "production",
    {
        "offline": True,
        "mirrors.rke2": {"url": "https://files.example.com/rke2"},
        "mirrors.charts": {"url": "oci://registry.example.com/charts"},
        "mirrors.nvidiaPackages": {"url": "https://files.example.com/nvidia"},
        "registries": {"*": MIRROR},
        "nodePools.inference.gpu.driver.source": "packages",
        "nodePools.training.gpu.allocation": "dra",
        "nodePools.burst.karpenter.nodeClass": "vms",
        "karpenter.mode": "install",
        "karpenter.chart": {"name": "proxmox", "repository": "oci://ghcr.io/charts", "version": "0.7.0"},
        "karpenter.nodeClasses.vms": PROXMOX,
        **HEADERS,
    },
)


def refused(document):
    return {each.dotted for each in findings(document) if each.severity == "error"}
