from gpuyard.kube.volumes import attached
from support.fake_api import FakeApi

CLAIMS = "/api/v1/namespaces/logs/persistentvolumeclaims"


def test_a_leaving_node_waits_for_its_own_volumes_that_no_pod_holds():
    on_nodes = {"database": "app-1", "buffer": "app-1", "scratch": "app-1", "theirs": "app-2"}
    volumes = [
        {"name": "a", "persistentVolumeClaim": {"claimName": "kept"}},
        {"name": "b", "ephemeral": {}},
        {"name": "c", "emptyDir": {}},
    ]
    attachments = [{"nodeName": node, "source": {"persistentVolumeName": name}} for name, node in on_nodes.items()]
    objects = {
        "volumeattachments": [{"spec": spec} for spec in [*attachments, {"nodeName": "app-1", "source": {}}]],
        "pods": [{"metadata": {"name": "shipper", "namespace": "logs"}, "spec": {"volumes": volumes}}],
        f"{CLAIMS}/kept": {"spec": {"volumeName": "buffer"}},
        f"{CLAIMS}/shipper-b": {"spec": {"volumeName": "scratch"}},
    }
    assert attached(FakeApi(objects), "app-1") == ["database"]
    assert attached(FakeApi(objects), "app-3") == []
