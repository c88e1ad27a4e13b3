"""kube-vip, which keeps the endpoint's address on whichever server holds its lease."""

from typing import Any

from gpuyard.site import Vip
from gpuyard.site.labels import SERVER_LABEL
from gpuyard.site.rke2 import API_PORT

_NAME = "gpuyard-kube-vip"
_RBAC = "rbac.authorization.k8s.io"


def kube_vip_manifests(address: str, vip: Vip) -> list[dict[str, Any]]:
    metadata = {"name": _NAME, "namespace": "kube-system"}
    labels = {"app.kubernetes.io/name": "kube-vip", "app.kubernetes.io/instance": _NAME}
    # It serves no Service and balances nothing, so the lease is all that it needs.
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "get", "update"]}
    return [
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
        {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": [rule]},
        {
            "apiVersion": f"{_RBAC}/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": _NAME},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": metadata,
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": _pod(address, vip)},
            },
        },
    ]


def _pod(address: str, vip: Vip) -> dict[str, Any]:
    settings = {
        "address": address,
        "port": str(API_PORT),
        "cp_enable": "true",
        "cp_namespace": "kube-system",
        "vip_arp": "true",
        "vip_leaderelection": "true",
        "vip_subnet": "128" if ":" in address else "32",
        **({"vip_interface": vip.interface} if vip.interface else {}),
        # Its own API server: a server without one then loses the lease, and no pod network is needed.
        "KUBERNETES_SERVICE_HOST": "localhost",
        "KUBERNETES_SERVICE_PORT": str(API_PORT),
    }
    container = {
        "name": "kube-vip",
        "image": vip.image,
        "args": ["manager"],
        "env": [
            *({"name": name, "value": value} for name, value in settings.items()),
            {"name": "vip_nodename", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"]}},
    }
    return {
        "containers": [container],
        "hostNetwork": True,
        "nodeSelector": {SERVER_LABEL: "true"},
        "priorityClassName": "system-node-critical",
        "serviceAccountName": _NAME,
        "tolerations": [{"operator": "Exists"}],
    }
