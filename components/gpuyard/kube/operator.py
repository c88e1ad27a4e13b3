"""Finds the GPU Operator and Node Feature Discovery that a cluster already has."""

from dataclasses import dataclass

from gpuyard.kube.api import Api, Object, labels_of, qualified_name
from gpuyard.kube.helm import release_owning
from gpuyard.render.operator import NAMESPACE_LABELS, RELEASE_NAME


@dataclass(frozen=True)
class Installed:
    operators: list[Object]
    policies: list[Object]
    nfd_workers: list[Object]

    @property
    def namespaces(self) -> set[str]:
        return {item["metadata"]["namespace"] for item in self.operators + self.nfd_workers}


def find_installed(api: Api) -> Installed:
    return Installed(
        api.items("/apis/apps/v1/deployments", labelSelector="app.kubernetes.io/component=gpu-operator"),
        api.items("/apis/nvidia.com/v1/clusterpolicies"),
        [daemons for daemons in api.items("/apis/apps/v1/daemonsets") if _runs_nfd_worker(daemons)],
    )


def obstacles_to_install(api: Api, namespace: str, with_nfd: bool) -> list[str]:
    # Everyone's release is called gpu-operator, so only our label on the namespace tells ours from theirs.
    home = api.get(f"/api/v1/namespaces/{namespace}")
    marked = home is not None and NAMESPACE_LABELS.items() <= labels_of(home).items()

    def foreign(items: list[Object]) -> list[Object]:
        return [item for item in items if not (marked and release_owning(item) == (namespace, RELEASE_NAME))]

    found = find_installed(api)
    operators = [f"Deployment {qualified_name(item)}" for item in foreign(found.operators)]
    operators += [f"ClusterPolicy {item['metadata']['name']}" for item in foreign(found.policies)]
    if operators:
        return [
            f"this cluster already has a GPU Operator: {', '.join(operators)}. "
            "Set gpuOperator.mode: existing to use it, or uninstall it first."
        ]
    workers = ", ".join(f"DaemonSet {qualified_name(item)}" for item in foreign(found.nfd_workers))
    if with_nfd and workers:
        return [
            f"this cluster already has Node Feature Discovery: {workers}. "
            "Set gpuOperator.values.nfd.enabled: false to use it."
        ]
    if not with_nfd and not workers:
        return ["this cluster has no Node Feature Discovery of its own. Remove gpuOperator.values.nfd.enabled."]
    return []


def obstacles_to_own_drivers(api: Api) -> list[str]:
    drivers = (policy["spec"].get("driver", {}) for policy in find_installed(api).policies)
    if not any(each.get("enabled", True) and not each.get("useNvidiaDriverCRD") for each in drivers):
        return []
    return [
        "this cluster's operator runs one driver for all pools, and would take it off every node to give each pool its "
        "own. Keep it with gpuOperator.values.driver.nvidiaDriverCRD.enabled: false and no version on any pool; or, "
        "when the GPUs are idle, agree with true."
    ]


def obstacles_to_reuse(api: Api) -> list[str]:
    if find_installed(api).policies:
        return []
    return ["this cluster has no GPU Operator (no ClusterPolicy). Install one, or set gpuOperator.mode: install."]


def _runs_nfd_worker(daemons: Object) -> bool:
    containers = daemons["spec"]["template"]["spec"]["containers"]
    return any(word.endswith("nfd-worker") for container in containers for word in container.get("command") or ())
