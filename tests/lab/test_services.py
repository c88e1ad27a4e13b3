"""Services under the real HPA controller, Prometheus and Karpenter. Each story starts where the last one ended."""

import base64
import json

import pytest
import yaml

from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import eventually, nodes_by_name
from gpuyard.site.source import read_site
from support.sites import EXISTING_CLUSTER, REMOVE, ROOT, SHARED, edited
from support.stacks import apply, changed, must, must_fail, output, pulumi, state, up

TOKEN, QUEUE = "hf_not-for-anyone", "vllm:num_requests_waiting"
SCALING = {"scaleUpAfter": "0s", "scaleDownAfter": "0s"}
CHAT = {
    "image": "example.com/chat:1.0",
    "pool": "training",
    "replicas": 3,
    "env": {"HF_TOKEN": {"secret": "token"}},
    "modelCache": {"storageClass": "shared"},
    "expose": {"type": "ingress", "host": "chat.example.com", "tlsSecret": "chat"},
}
LLM = {
    "image": "example.com/llm:1.0",
    "pool": "burst",
    "modelCache": {},
    "expose": {"type": "loadBalancer", "sourceRanges": ["192.0.2.0/24"]},
    "autoscaling": SCALING | {"max": 2, "targets": {"gpuUtilization": 60}},
}
BY_QUEUE = {
    "inferenceServices.chat.replicas": REMOVE,
    "inferenceServices.chat.autoscaling": SCALING
    | {"max": 6, "scaleDownAfter": "10m", "targets": {"queueDepth": {"metric": QUEUE, "perPod": 2}}},
}
SITE = edited(read_site(EXISTING_CLUSTER).document, {"monitoring": {}, "inferenceServices": {"chat": CHAT, "llm": LLM}})


@pytest.fixture(scope="module")
def lab(tools, tmp_path_factory):
    with twin_of(SITE, tmp_path_factory.mktemp("services") / "lab", ROOT, tools) as lab:
        restricted = {"name": "inference", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        crds = [yaml.safe_load(file.read_text()) for file in SHARED.glob("upstream/prometheus-operator-*/*.yaml")]
        volume = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "50Gi"}, "storageClassName": "shared"}
        volume["hostPath"] = {"path": "/models"}
        apply(
            lab,
            {"apiVersion": "v1", "kind": "Namespace", "metadata": restricted},
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "models"}, "spec": volume},
            *crds,
        )
        configure(lab, {})
        lab.set_secret("token", TOKEN)
        must(up(lab, "--policy-pack", "policies"))
        yield lab


def configure(lab, edits):
    lab.configure("services", edited(overlaid(SITE), edits))


def load(lab, **services):
    (lab.folder / "load.json").write_text(json.dumps(services))
    (lab.folder / "load.json").replace(lab.folder / "hardware/load.json")


def pods(lab, service):
    found = lab.get("pods", "--namespace=inference", f"--selector=gpuyard.io/inference-service={service}")["items"]
    return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in found if pod["status"]["phase"] == "Running"}


def launched(lab):
    return [name for name in nodes_by_name(lab) if "burst" in name]


def test_they_run_restricted_and_spread_and_their_secret_is_not_in_the_state(lab):
    assert output(lab, "services") == {"chat": "https://chat.example.com", "llm": "http://llm.inference.svc:8000"}
    assert list(pods(lab, "llm").values()) == launched(lab) != []
    encoded = base64.b64encode(TOKEN.encode()).decode()
    assert lab.get("secret", "chat-env", "--namespace=inference")["data"] == {"HF_TOKEN": encoded}
    assert [form for form in (TOKEN, encoded) if form in json.dumps(state(lab))] == []
    assert sorted(set(pods(lab, "chat").values())) == ["training-1", "training-2"]


def test_load_adds_a_pod_and_a_node_which_a_run_leaves_alone_and_which_go_again(lab):
    load(lab, llm={"gpu": 110})
    eventually(lab, "a second pod on a second node", lambda: len(set(pods(lab, "llm").values())) == 2)
    before = pods(lab, "llm"), pods(lab, "chat")

    # This updates the one Deployment, and hands the other's three replicas to an HPA whose least is one.
    configure(lab, BY_QUEUE | {"inferenceServices.llm.probes.startupTimeout": "15m1s"})
    assert "inference/llm" in changed(must(up(lab)))
    assert (len(pods(lab, "llm")), pods(lab, "chat")) == (2, before[1])

    load(lab, llm={"gpu": 10}, chat={QUEUE: 10})
    eventually(lab, "five pods for the queue", lambda: len(pods(lab, "chat")) == 5)
    eventually(lab, "one pod and one node", lambda: (len(pods(lab, "llm")), len(launched(lab))) == (1, 1))


def test_fixed_replicas_come_back_a_new_secret_restarts_and_a_deleted_service_goes(lab):
    before = pods(lab, "chat")
    configure(lab, {"inferenceServices.llm": REMOVE})
    lab.set_secret("token", TOKEN + "-2")
    must(up(lab))
    assert (len(pods(lab, "chat")), pods(lab, "chat").keys() & before.keys()) == (3, set())
    left = lab.get("deployments,services,hpa,podmonitors", "--namespace=inference")["items"]
    assert [(each["kind"], each["metadata"]["name"]) for each in left] == [("Deployment", "chat"), ("Service", "chat")]
    must(up(lab, "--expect-no-changes"))


def test_someone_elses_object_is_not_taken_over_and_monitoring_does_not_move(lab):
    lab.run("kubectl", "create", "service", "clusterip", "llm", "--tcp=80", "--namespace=inference")
    configure(lab, {})
    assert "someone else has the Service inference/llm" in must_fail(up(lab))
    configure(lab, {"monitoring.namespace": "other"})
    assert "its releases run in monitoring" in must_fail(pulumi(lab, "preview"))
