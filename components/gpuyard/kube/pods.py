"""The pods of a node, and what they say of themselves."""

from collections.abc import Iterator

from gpuyard.kube.api import Api, Object, condition, qualified_name
from gpuyard.waiting import Failure

PODS = "/api/v1/pods"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def pods_on(api: Api, node: str, **query: str) -> list[Object]:
    return api.items(PODS, fieldSelector=f"spec.nodeName={node}", **query)


def pod_path(pod: Object) -> str:
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])


def log_lines(api: Api, pod: Object, lines: int = 8, **query: str) -> list[str]:
    try:
        log = api.text(f"{pod_path(pod)}/log", tailLines=str(lines), limitBytes=str(250 * lines), **query)
    except Failure:
        return []  # a container that never started has no log
    return [f"  {line}" for line in log.splitlines()]


def is_stuck(pod: Object) -> bool:
    """A pod that has ended for good is no operand at work."""
    return condition(pod, "Ready").get("status") != "True" and pod["status"]["phase"] not in ("Succeeded", "Failed")


def pod_evidence(api: Api, pod: Object, lines: int = 8) -> Iterator[str]:
    statuses = pod["status"].get("initContainerStatuses", []) + pod["status"].get("containerStatuses", [])
    container = next((status for status in statuses if not status["ready"]), statuses[-1] if statuses else None)
    if container is None:
        yield f"pod {qualified_name(pod)} is {pod['status']['phase']}"
        return
    state = next(iter(container["state"]), "unknown")
    detail = container["state"].get(state, {})
    why = " ".join(filter(None, (detail.get("reason"), detail.get("message"))))
    yield f"pod {qualified_name(pod)}, container {container['name']}: {state} {why}".rstrip()
    yield from log_lines(api, pod, lines, container=container["name"])
