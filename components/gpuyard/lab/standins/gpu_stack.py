"""Stands in for NFD, the GPU Operator, its operands and Cilium's agent.

It creates the operands as real DaemonSets, so Kubernetes itself decides where they may run. A node advertises its
machine's cards only while all that it needs runs there.
"""

import json
from collections import defaultdict
from pathlib import Path

from gpuyard.kube.api import Api, Object, labels_of
from gpuyard.kube.gpus import gpu_resources
from gpuyard.kube.nodes import NODES
from gpuyard.lab.cache import run_quietly
from gpuyard.lab.hardware import cards_of, has_driver
from gpuyard.lab.standins.gpu_devices import Cuts, advertise, cut

_GPU = "nvidia.com/gpu"
_NFD_LABEL = "feature.node.kubernetes.io/pci-10de.present"
_CILIUM_TAINT = "node.cilium.io/agent-not-ready"
# The name of each operand, by its section of the ClusterPolicy.
_OPERANDS = {
    "driver": "driver",
    "toolkit": "container-toolkit",
    "devicePlugin": "device-plugin",
    "migManager": "mig-manager",
}
_MIG = "nvidia.com/mig.config"


class GpuStack:
    def __init__(self, api: Api, hardware: Path, rancher: bool) -> None:
        self._api, self._hardware = api, hardware
        self._socket = "/run/k3s/containerd/containerd.sock" if rancher else "/run/containerd/containerd.sock"
        self._applied: object = None
        self._config_maps: dict[str, Object] = {}
        # Like the real one, a MIG manager acts only on a new label, or when it starts.
        self._tried: dict[str, tuple[str, str]] = {}
        self._cuts: dict[str, Cuts] = {}

    def reconcile(self) -> None:
        pods = self._api.items("/api/v1/pods", fieldSelector="status.phase=Running")
        commands: dict[str, set[str]] = defaultdict(set)
        namespace, managers, busy = None, {}, set()
        for pod in (pod for pod in pods if "deletionTimestamp" not in pod["metadata"]):
            commands[pod["spec"]["nodeName"]].update(pod["spec"]["containers"][0].get("command", ()))
            if labels_of(pod).get("app") == "nvidia-mig-manager":
                managers[pod["spec"]["nodeName"]] = pod["metadata"]["uid"]
            if "nvidia.com/" in str(pod["spec"]["containers"][0].get("resources")):
                busy.add(pod["spec"]["nodeName"])
            if labels_of(pod).get("app.kubernetes.io/component") == "gpu-operator":
                namespace = pod["metadata"]["namespace"]
        policy = next(iter(self._api.items("/apis/nvidia.com/v1/clusterpolicies")), None)
        if policy and namespace:
            self._deploy(policy, namespace)
            self._read_config_maps(policy["spec"], namespace)
        for node in self._api.items(NODES):
            name = node["metadata"]["name"]
            if not (name in managers and self._cut(node, managers[name], name in busy)):
                self._serve(node, commands[name], policy["spec"] if policy else {}, bool(namespace))

    def _read_config_maps(self, policy: Object, namespace: str) -> None:
        for section in ("devicePlugin", "migManager"):
            name = policy[section].get("config", {}).get("name")
            found = self._api.get(f"/api/v1/namespaces/{namespace}/configmaps/{name}") if name else None
            self._config_maps[section] = found["data"] if found else {}

    def _cut(self, node: Object, manager: str, busy: bool) -> bool:
        """Whether it had something to do. GPUs that are in use cannot be cut."""
        name, layout = node["metadata"]["name"], labels_of(node).get(_MIG)
        if layout is None or self._tried.get(name) == (manager, layout):
            return False
        cards = cards_of(self._machine(node))
        cuts = cut(cards, layout, self._config_maps["migManager"])
        done = cuts is not None and not (busy and cuts != self._cuts.get(name, [{} for _ in cards]))
        self._api.patch(f"{NODES}/{name}", {"metadata": {"labels": {f"{_MIG}.state": "success" if done else "failed"}}})
        self._tried[name] = manager, layout
        if done and cuts:
            self._cuts[name] = cuts
        return True

    def _machine(self, node: Object) -> Path:
        machine = self._hardware / "machines" / str(node["metadata"]["name"])
        launched = self._hardware / "types" / labels_of(node).get("node.kubernetes.io/instance-type", "none")
        return machine if machine.exists() else launched

    def _deploy(self, policy: Object, namespace: str) -> None:
        if self._applied == (state := (policy["metadata"]["uid"], policy["spec"])):
            return
        for section, name in _OPERANDS.items():
            manifest = self._hardware / "operand.json"
            manifest.write_text(json.dumps(_daemon_set(name, policy["spec"]["daemonsets"].get("tolerations"))))
            # The MIG manager has nothing to do without layouts, and every pod costs the lab time.
            wanted = policy["spec"][section].get("enabled", True) and (
                section != "migManager" or policy["spec"][section].get("config", {}).get("name")
            )
            verb = ["apply"] if wanted else ["delete", "--ignore-not-found"]
            run_quietly(["kubectl", *verb, "--namespace", namespace, "--filename", manifest])
        # As the real one does, whether or not any node has a GPU.
        path = f"/apis/nvidia.com/v1/clusterpolicies/{policy['metadata']['name']}/status"
        self._api.patch(path, {"status": {"state": "ready"}})
        self._applied = state

    def _serve(self, node: Object, running: set[str], policy: Object, operator_runs: bool) -> None:
        name, labels = node["metadata"]["name"], labels_of(node)
        machine = self._machine(node)
        cards = cards_of(machine)
        works = (has_driver(machine) or "driver" in running) and {"container-toolkit", "device-plugin"} <= running
        resources = {}
        if works and self._finds_containerd(policy):
            cuts, config = self._cuts.get(name, [{} for _ in cards]), labels.get("nvidia.com/device-plugin.config")
            resources = advertise(cuts, policy["mig"]["strategy"], config, self._config_maps.get("devicePlugin", {}))
        if (present := gpu_resources(node)) != resources:
            counts = {key: str(count) for key, count in (dict.fromkeys(present, 0) | resources).items()}
            self._api.patch(f"{NODES}/{name}/status", {"status": {"capacity": counts, "allocatable": counts}})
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
    labels = {"app": "nvidia-mig-manager" if name == "mig-manager" else f"nvidia-{name}-daemonset"}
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
