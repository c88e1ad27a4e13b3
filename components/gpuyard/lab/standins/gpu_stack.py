"""Stands in for NFD, the GPU Operator, its operands and Cilium's agent.

It creates the operands as real DaemonSets, so Kubernetes itself decides where they may run. A node advertises its
machine's cards only while all that it needs runs there.
"""

import json
from collections import defaultdict
from pathlib import Path

from gpuyard.kube.api import Api, Object, labels_of
from gpuyard.kube.nodes import NODES
from gpuyard.lab.cache import run_quietly
from gpuyard.lab.hardware import cards_of, has_driver

_GPU = "nvidia.com/gpu"
_NFD_LABEL = "feature.node.kubernetes.io/pci-10de.present"
_CILIUM_TAINT = "node.cilium.io/agent-not-ready"
# The name of each operand, by its section of the ClusterPolicy.
_OPERANDS = {"driver": "driver", "toolkit": "container-toolkit", "devicePlugin": "device-plugin"}


class GpuStack:
    def __init__(self, api: Api, hardware: Path, rancher: bool) -> None:
        self._api, self._hardware = api, hardware
        self._socket = "/run/k3s/containerd/containerd.sock" if rancher else "/run/containerd/containerd.sock"
        self._applied: object = None

    def reconcile(self) -> None:
        pods = self._api.items("/api/v1/pods", fieldSelector="status.phase=Running")
        commands: dict[str, set[str]] = defaultdict(set)
        namespace = None
        for pod in (pod for pod in pods if "deletionTimestamp" not in pod["metadata"]):
            commands[pod["spec"]["nodeName"]].update(pod["spec"]["containers"][0].get("command", ()))
            if labels_of(pod).get("app.kubernetes.io/component") == "gpu-operator":
                namespace = pod["metadata"]["namespace"]
        policy = next(iter(self._api.items("/apis/nvidia.com/v1/clusterpolicies")), None)
        if policy and namespace:
            self._deploy(policy, namespace)
        for node in self._api.items(NODES):
            self._serve(node, commands[node["metadata"]["name"]], policy["spec"] if policy else {}, bool(namespace))

    def _deploy(self, policy: Object, namespace: str) -> None:
        if self._applied == (state := (policy["metadata"]["uid"], policy["spec"])):
            return
        for section, name in _OPERANDS.items():
            manifest = self._hardware / "operand.json"
            manifest.write_text(json.dumps(_daemon_set(name, policy["spec"]["daemonsets"].get("tolerations"))))
            verb = ["apply"] if policy["spec"][section].get("enabled", True) else ["delete", "--ignore-not-found"]
            run_quietly(["kubectl", *verb, "--namespace", namespace, "--filename", manifest])
        # As the real one does, whether or not any node has a GPU.
        path = f"/apis/nvidia.com/v1/clusterpolicies/{policy['metadata']['name']}/status"
        self._api.patch(path, {"status": {"state": "ready"}})
        self._applied = state

    def _serve(self, node: Object, running: set[str], policy: Object, operator_runs: bool) -> None:
        name, labels = node["metadata"]["name"], labels_of(node)
        machine = self._hardware / "machines" / name
        if not machine.exists():
            machine = self._hardware / "types" / labels.get("node.kubernetes.io/instance-type", "none")
        cards = cards_of(machine)
        works = (has_driver(machine) or "driver" in running) and {"container-toolkit", "device-plugin"} <= running
        count = str(cards if works and self._finds_containerd(policy) else 0)
        if node["status"].get("allocatable", {}).get(_GPU, "0") != count:
            self._api.patch(
                f"{NODES}/{name}/status", {"status": {"capacity": {_GPU: count}, "allocatable": {_GPU: count}}}
            )
            return

        found = bool(cards) and "nfd-worker" in running
        wanted: dict[str, str | None] = {_NFD_LABEL: "true" if found else None}
        for key in (f"{_GPU}.deploy.{operand}" for operand in _OPERANDS.values() if operator_runs):
            if labels.get(key) != "false":
                wanted[key] = "true" if found else None
        taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != _CILIUM_TAINT]
        if taints != node["spec"].get("taints", []) or any(labels.get(key) != value for key, value in wanted.items()):
            metadata = {"resourceVersion": node["metadata"]["resourceVersion"], "labels": wanted}
            self._api.patch(f"{NODES}/{name}", {"metadata": metadata, "spec": {"taints": taints}})

    def _finds_containerd(self, policy: Object) -> bool:
        environment = {entry["name"]: entry.get("value") for entry in policy.get("toolkit", {}).get("env") or ()}
        socket = environment.get("CONTAINERD_SOCKET", "/run/containerd/containerd.sock")
        return bool(policy.get("cdi", {}).get("nriPluginEnabled")) or socket == self._socket


def _daemon_set(name: str, tolerations: list[Object] | None) -> Object:
    labels = {"app": f"nvidia-{name}-daemonset"}
    pod = {
        "nodeSelector": {f"{_GPU}.deploy.{name}": "true"},
        "tolerations": tolerations or [{"key": _GPU, "operator": "Exists", "effect": "NoSchedule"}],
        "containers": [{"name": name, "image": name, "command": [name], "securityContext": {"privileged": True}}],
    }
    return {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": labels["app"]},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    }
