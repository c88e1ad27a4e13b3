from gpuyard.kube.nodes import marking_patch
from gpuyard.site import Taint

THEIRS = {"key": "maintenance", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}


def marked(node, labels, *taints):
    patch = marking_patch(node, labels, [Taint.model_validate(taint) for taint in taints])
    merged = node["metadata"]["labels"] | patch["metadata"]["labels"]
    labels = {key: value for key, value in merged.items() if value is not None}
    return {"metadata": patch["metadata"] | {"labels": labels}, "spec": patch["spec"]}


def node():
    return {"metadata": {"resourceVersion": "1", "labels": {"theirs": "x"}}, "spec": {"taints": [THEIRS]}}


def test_ours_are_changed_and_removed_and_theirs_are_kept():
    first = marked(node(), {"a": "1", "b": ""}, "team=a:NoSchedule", "old:NoSchedule")
    second = marked(first, {"a": "2"}, "team=b:NoSchedule")
    assert second["metadata"]["labels"] == {"theirs": "x", "a": "2"}
    assert second["spec"]["taints"] == [THEIRS, {"key": "team", "value": "b", "effect": "NoSchedule"}]


def test_a_marked_node_needs_no_patch():
    taints = [Taint.model_validate("team:NoSchedule")]
    assert marking_patch(marked(node(), {"a": ""}, "team:NoSchedule"), {"a": ""}, taints) is None
