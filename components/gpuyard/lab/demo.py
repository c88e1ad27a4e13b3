"""`make demo`: a site through real `pulumi up`, and pods on the result."""

import json
import os
import time
from pathlib import Path
from typing import Any, cast

from gpuyard.cli import check
from gpuyard.cli.table import table
from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.project import overlaid
from gpuyard.lab.tools import Tools, install_tools
from gpuyard.lab.twin import Lab
from gpuyard.lab.workloads import eventually, node_of, nodes_by_name, start_pod
from gpuyard.site.labels import KIND_LABEL, POOL_LABEL
from gpuyard.site.source import find_site, read_site
from gpuyard.waiting import Failure

EXISTING_CLUSTER = Path(__file__).with_name("existing_cluster.yaml")

_STACK = "local"
_KEPT = """
The lab stays up. Its stack file is {file}.
  make lab-shell    a shell in it, with pulumi, kubectl and gpuyard
  make lab-down     end it"""


def run_demo(project: Path, folder: Path, keep: bool, operator_chart: Path | None) -> None:
    with_hosts = os.geteuid() == 0
    file = find_site(_STACK) if with_hosts else EXISTING_CLUSTER
    _heading("The site")
    if not with_hosts:
        print("Without root there are no hosts, so this is an existing-cluster site on the lab's own API server.")
    if check.run(str(file), as_json=False):
        raise Failure("the demo's site has errors.")
    document = cast(dict[str, Any], read_site(file).document)
    if operator_chart:
        document["gpuOperator"] = (document.get("gpuOperator") or {}) | {
            "chart": {"path": str(operator_chart.resolve())}
        }

    _heading("The tools")
    tools = install_tools()
    print("All are in the cache.")
    started = time.monotonic()
    _heading("The lab")
    print("Booting it. The site gets the lab's mirrors" + (" and SSH key." if with_hosts else "."), flush=True)
    with twin_of(document, folder, project, tools, keep) as lab:
        lab.configure(_STACK, overlaid(document))
        _heading("pulumi up --policy-pack policies")
        if lab.attach("pulumi", "up", "--yes", "--policy-pack", "policies", "--suppress-outputs"):
            raise Failure("pulumi up failed.")
        _heading("Pods")
        rows = _place_pods(lab)
        _heading(f"Done in {time.monotonic() - started:.0f}s")
        print(table([("NODE", "POOL", "KIND", "GPUS", "POD"), *rows]))
        print("\n" + _what_was_real(tools, with_hosts, bool(operator_chart)))
        if keep:
            print(_KEPT.format(file=os.path.relpath(lab.project / "stacks" / f"Pulumi.{_STACK}.yaml")))


def _place_pods(lab: Lab) -> list[tuple[object, ...]]:
    pools = json.loads(lab.run("pulumi", "stack", "output", "pools", "--json").stdout)
    wanted = {"cpu-job": None, "gpu-job": "training", "burst-job": "burst"}
    for pod, pool in wanted.items():
        start_pod(lab, pod, pools[pool] if pool else None)
    pod_on = {}
    for pod, pool in wanted.items():
        node = node_of(lab, pod)
        name, labels = node["metadata"]["name"], node["metadata"]["labels"]
        if labels.get(POOL_LABEL) != pool if pool else advertised(node):
            raise Failure(f"{pod} must not run on {name}.")
        pod_on[name] = pod
        print(f"{pod} runs on {name}" + (", which Karpenter launched." if pool == "burst" else "."), flush=True)
    nodes = nodes_by_name(lab)
    print("Deleting burst-job. Karpenter removes an empty node in about half a minute.", flush=True)
    lab.run("kubectl", "delete", "pod", "burst-job")
    eventually(lab, "Karpenter's node is gone", lambda: name not in nodes_by_name(lab))
    print(f"{name} is gone.")
    return [_row(node, pod_on.get(each, "-"), gone=each == name) for each, node in nodes.items()]


def _row(node: dict[str, Any], pod: str, gone: bool) -> tuple[object, ...]:
    labels = node["metadata"]["labels"]
    pool = labels.get(POOL_LABEL, "(server)" if "node-role.kubernetes.io/control-plane" in labels else "-")
    name = f"{labels['kubernetes.io/hostname']} (gone)" if gone else node["metadata"]["name"]
    return name, pool, "karpenter" if gone else labels.get(KIND_LABEL, "existing"), advertised(node), pod


def _what_was_real(tools: Tools, with_hosts: bool, real_chart: bool) -> str:
    parts = {
        "Pulumi with its Kubernetes provider and policies": True,
        "etcd and Kubernetes' control plane": True,
        "Karpenter": True,
        **({"Debian hosts with SSH, sudo and systemd": True, "RKE2": False} if with_hosts else {}),
        "kubelets": False,
        "GPUs": False,
        "the GPU Operator": False,
        "the operator's chart": real_chart,
        "Karpenter's cloud": False,
        "the pulumi-command plugin": tools.command_plugin is not None,
    }
    kinds = {"Real": True, "Simulated": False}
    return "\n".join(f"{kind}: {'; '.join(p for p in parts if parts[p] == real)}." for kind, real in kinds.items())


def _heading(text: str) -> None:
    print(f"\n== {text}", flush=True)
