"""Inference services, from the site to their objects."""

import json

import pytest

from gpuyard.kube.services import rollout_obstacle
from gpuyard.site.source import read_site
from gpuyard.waiting import Failure
from support.checking import check, printed, written
from support.fake_api import FakeApi
from support.sites import REMOVE, SHARED, edited, findings, local, needs_shared, rendered

S, GPU = "inferenceServices.llm", "nodePools.training.gpu"
TARGETS, UTIL, ACTIVE = f"{S}.autoscaling.targets", "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
SITE = local({"monitoring": {}, S: {"image": "example.com/llm:1.0", "pool": "training"}})
SCALES = {f"{S}.autoscaling": {"min": 2, "max": 4, "targets": {"gpuUtilization": 70}}}
MIG = {f"{GPU}.mig": [{"devices": [0], "profiles": {"1g.10gb": 7}}]}
SINGLE = {f"{GPU}.mig": "all-1g.10gb", "gpuOperator.values.mig.strategy": "single"}
SLICED, MPS = {f"{GPU}.timeSlicing.replicas": 4}, {f"{GPU}.mps.replicas": 4}
DRA = {f"{GPU}.allocation": "dra", "gpuClasses.big": {"namespaces": ["inference"]}, f"{S}.gpu.class": "big"}
BURST = {f"{S}.pool": "burst"}


def objects(edits):
    found = rendered(edited(SITE, edits)).manifests
    return {each["kind"]: each for each in found if each["metadata"].get("namespace") == "inference"}


def pod(edits):
    return objects(edits)["Deployment"]["spec"]["template"]["spec"]


def metrics(autoscaler):
    return {
        each["pods"]["metric"]["name"]: each["pods"]["target"]["averageValue"] for each in autoscaler["spec"]["metrics"]
    }


@pytest.mark.parametrize(
    ("edits", "limits", "metric"),
    [
        ({f"{S}.gpu.count": 2}, {"nvidia.com/gpu": "2"}, {UTIL: "70"}),
        (MIG, {"nvidia.com/gpu": "1"}, {UTIL: "70"}),
        (MIG | {f"{S}.gpu.profile": "1g.10gb"}, {"nvidia.com/mig-1g.10gb": "1"}, {ACTIVE: "700m"}),
        (SINGLE | {f"{S}.gpu.profile": "1g.10gb"}, {"nvidia.com/gpu": "1"}, {ACTIVE: "700m"}),
        (SINGLE, {"nvidia.com/gpu": "1"}, {ACTIVE: "700m"}),
    ],
)
def test_the_resource_and_the_metric_follow_the_pool(edits, limits, metric):
    assert pod(SCALES | edits)["containers"][0]["resources"] == {"limits": limits}
    assert metrics(objects(SCALES | edits)["HorizontalPodAutoscaler"]) == metric


def test_on_dra_each_gpu_is_a_claim_that_the_container_uses():
    spec = pod(DRA | {f"{S}.gpu.count": 2})
    assert spec["resourceClaims"] == [{"name": f"gpu-{n}", "resourceClaimTemplateName": "big"} for n in range(2)]
    assert spec["containers"][0]["resources"] == {"claims": [{"name": "gpu-0"}, {"name": "gpu-1"}]}


def test_targets_work_together_and_the_replicas_are_left_out():
    own = {"requestRate": {"metric": "requests_total", "perPod": 0.5}, "queueDepth": {"metric": "a:b", "perPod": 3}}
    found = objects(SCALES | {f"{TARGETS}.{key}": value for key, value in own.items()} | {f"{S}.metrics.port": 9000})
    assert metrics(found["HorizontalPodAutoscaler"]) == {UTIL: "70", "requests_total_per_second": "500m", "a:b": "3"}
    assert "replicas" not in found["Deployment"]["spec"]
    ports = found["Deployment"]["spec"]["template"]["spec"]["containers"][0]["ports"]
    assert {"name": found["PodMonitor"]["spec"]["podMetricsEndpoints"][0]["port"], "containerPort": 9000} in ports


@pytest.mark.parametrize(
    ("edits", "kept"),
    [
        ({}, 0),
        ({f"{S}.replicas": 6}, 3),
        ({f"{S}.replicas": 6, "nodePools.training.hosts.replicas": 1}, 0),
        ({f"{S}.replicas": 6, "nodePools.training.rollout.maxUnavailable": 2}, 0),
        ({f"{S}.replicas": 6, f"{S}.minAvailable": 5}, 5),
        (BURST | {f"{S}.replicas": 4}, 2),
    ],
)
def test_the_budget_asks_only_for_pods_that_have_room_during_a_drain(edits, kept):
    assert objects(edits)["PodDisruptionBudget"]["spec"]["minAvailable"] == kept


def test_a_users_text_stays_text_and_a_secret_is_only_named():
    env = {
        "A": "$(TOKEN) $$ $5",
        "TOKEN": {"secret": "t"},
        "B": {"secretKeyRef": {"name": "theirs", "key": "k"}},
        "N": 5,
    }
    [container] = pod({f"{S}.env": env, f"{S}.args": ["--key=$(TOKEN)"]})["containers"]
    found = {each["name"]: each.get("value") or each["valueFrom"]["secretKeyRef"] for each in container["env"]}
    assert (found["A"], found["N"], container["args"]) == ("$$(TOKEN) $$$ $5", "5", ["--key=$$(TOKEN)"])
    assert (found["TOKEN"], found["B"]) == ({"name": "llm-env", "key": "TOKEN"}, {"name": "theirs", "key": "k"})


def test_a_slow_load_is_left_its_time():
    [container] = pod({f"{S}.probes": {"ready": "/ready", "startupTimeout": "30m"}})["containers"]
    startup = container["startupProbe"]
    assert (startup["httpGet"]["path"], startup["periodSeconds"] * startup["failureThreshold"]) == ("/ready", 1800)


def test_an_existing_prometheus_is_found_by_its_url_and_selects_by_its_labels():
    theirs = {"mode": "existing", "prometheusUrl": "https://prom.example.com/a", "labels": {"team": "x"}}
    edits = SCALES | {"monitoring": theirs, f"{S}.metrics": {}}
    adapter = rendered(edited(SITE, edits)).releases[-1]
    assert adapter.values["prometheus"] == {"url": "https://prom.example.com", "port": 443, "path": "/a"}
    assert objects(edits)["PodMonitor"]["metadata"]["labels"]["team"] == "x"


def own_metric(kind, name):
    return SCALES | {TARGETS: {kind: {"metric": name, "perPod": 1}}}


@pytest.mark.parametrize(
    ("edits", "place", "words"),
    [
        ({f"{S}.pool": "trainig"}, "pool", "Use training"),
        ({f"{S}.pool": "default"}, "pool", "no GPUs for pods"),
        (SLICED | {f"{S}.gpu.count": 2}, "gpu.count", "two time slices are not two GPUs"),
        (MPS | {f"{S}.gpu.count": 2}, "gpu.count", "two MPS shares"),
        ({f"{S}.gpu.count": 9}, "gpu.count", "largest node of training has 8"),
        (MIG | {f"{S}.gpu.profile": "2g.20gb"}, "gpu.profile", "one of: 1g.10gb"),
        (SINGLE | {f"{S}.gpu.profile": "2g.20gb"}, "gpu.profile", "one of: 1g.10gb"),
        ({f"{S}.gpu.profile": "1g.10gb"}, "gpu.profile", "no such MIG device"),
        ({f"{GPU}.mig": "all-1g.10gb"}, "gpu", "cut into MIG devices"),
        ({f"{S}.gpu.class": "big"}, "gpu.class", "classes are for DRA"),
        (DRA | {f"{S}.gpu": {}}, "gpu.class", "big"),
        (DRA | {f"{S}.namespace": "ml"}, "gpu.class", "no claim in ml"),
        (DRA | {"gpuClasses.big.sharing": "timeSlicing", f"{S}.gpu.count": 2}, "gpu.count", "one device"),
        (BURST | {f"{S}.resources.requests.cpu": 9}, "resources", "no instance type"),
        (SCALES | SLICED, "autoscaling.targets.gpuUtilization", "requestRate or queueDepth"),
        (SCALES | DRA, "autoscaling.targets.gpuUtilization", "with DRA"),
        (SCALES | {"monitoring": REMOVE}, "autoscaling.targets", "nothing scrapes"),
        (SCALES | {"monitoring.mode": "existing"}, "autoscaling.targets", "prometheusUrl"),
        (SCALES | {"gpuOperator.values.dcgmExporter.enabled": False}, "autoscaling.targets.gpuUtilization", "no DCGM"),
        (own_metric("requestRate", "a_bucket"), "autoscaling.targets.requestRate.metric", "ends in _count"),
        (SCALES | {"monitoring.values.prometheus.enabled": False}, "autoscaling.targets", "find no Prometheus"),
        (
            DRA | {"gpuClasses.big.sharing": "mps", f"{S}.replicas": 2, f"{S}.minAvailable": 1},
            "minAvailable",
            "at most 0",
        ),
        (own_metric("queueDepth", "a_total"), "autoscaling.targets.queueDepth.metric", "Name a gauge"),
        (own_metric("queueDepth", 'a{b="c"}'), "autoscaling.targets.queueDepth.metric", "not a metric's name"),
        (SCALES | {f"{S}.replicas": 2}, "replicas", "take the replicas back"),
        (SCALES | {f"{S}.autoscaling.min": 5}, "autoscaling", "min is above max"),
        (SCALES | {f"{S}.gpu.count": 5, f"{S}.autoscaling.min": 3}, "autoscaling.min", "training holds 2"),
        (BURST | {f"{S}.replicas": 5}, "replicas", "burst holds 4"),
        ({f"{S}.replicas": 2, f"{S}.minAvailable": 2}, "minAvailable", "Use at most 1"),
        ({f"{S}.expose.type": "ingress"}, "expose", "Give it a host"),
        ({f"{S}.resources": {"requests": {"cpu": 0.5}, "limits": {"cpu": "100m"}}}, "resources", "above its limit"),
        ({f"{S}.sharedMemory": 2}, "sharedMemory", "Give it a unit"),
        ({f"{S}.gpu.clas": "big"}, "gpu.clas", "Use class"),
        ({f"{S}.env.A": {"secretKeyRef": {"name": "a", "keys": "b"}}}, "env.A.secretKeyRef.keys", "Use key"),
    ],
)
def test_what_cannot_run_or_scale_is_refused(edits, place, words):
    errors = [each for each in findings(edited(SITE, edits)) if each.severity == "error" and S in each.dotted]
    assert [(each.dotted, words in str(each)) for each in errors] == [(f"{S}.{place}", True)], list(map(str, errors))


def test_a_max_beyond_the_pool_warns_and_services_must_fit_together():
    [warning] = findings(edited(SITE, SCALES | {f"{S}.autoscaling.max": 17}))
    assert (warning.severity, warning.dotted) == ("warning", f"{S}.autoscaling.max")
    second = SITE["inferenceServices"]["llm"] | {"replicas": 9}
    [error] = findings(edited(SITE, {f"{S}.replicas": 8, "inferenceServices.more": second}))
    assert "with llm, the fewest pods take 17 nvidia.com/gpu, and training has 16" in str(error)


@pytest.mark.parametrize(
    ("second", "warned"),
    [
        ({"replicas": 12}, []),
        ({"replicas": 13}, ["llm"]),
        ({"replicas": 7, "gpu": {"count": 2}, "minAvailable": 0}, ["llm"]),
        ({"autoscaling": {"max": 13, "targets": {"gpuUtilization": 70}}}, ["more"]),
        ({"replicas": 4, "pool": "burst"}, []),
    ],
)
def test_services_whose_peaks_do_not_fit_together_get_one_warning(second, warned):
    found = findings(edited(SITE, SCALES | {"inferenceServices.more": SITE["inferenceServices"]["llm"] | second}))
    expected = [("warning", f"inferenceServices.{name}.autoscaling.max", True) for name in warned]
    assert [(each.severity, each.dotted, "training has 16" in each.reason) for each in found] == expected


@pytest.mark.parametrize(
    ("key", "value", "rule"),
    [
        ("image", "example.com/llm:latest", "images-are-pinned"),
        ("env", {"HF_TOKEN": "hunter2"}, "no-plain-secrets"),
        ("expose", {"type": "loadBalancer"}, "load-balancers-are-closed"),
    ],
)
def test_the_rules_name_the_services_own_key(tmp_path, key, value, rule):
    file = written(tmp_path / "site.yaml", edited(SITE, {"environment": "production", f"{S}.{key}": value}))
    [error] = [each for each in check(file).errors if rule in each["reason"]]
    assert error["place"] == f"{S}.{key}"
    assert "hunter2" not in json.dumps(error)


def test_render_hides_a_secret_that_is_written_out(tmp_path):
    code, said = printed("render", written(tmp_path / "site.yaml", edited(SITE, {f"{S}.env.HF_TOKEN": "hunter2"})))
    assert (code, "HF_TOKEN" in said, "hunter2" in said) == (0, True, False)


def test_a_stuck_rollout_says_why():
    stuck = {"type": "Progressing", "reason": "ProgressDeadlineExceeded"}
    deployment = {"metadata": {"generation": 1}, "status": {"observedGeneration": 1, "conditions": [stuck]}}
    killed = {"containerStatuses": [{"lastState": {"terminated": {"reason": "OOMKilled"}}}]}
    api = FakeApi(
        {
            "/apis/apps/v1/namespaces/a/deployments/b": deployment,
            "/pods": [{"metadata": {"name": "b-1"}, "status": killed}],
        }
    )
    with pytest.raises(Failure, match=r"0 of 2 pods are ready.\n- b-1: it ran out of the host's memory"):
        rollout_obstacle(api, "a", "b", 2)


@needs_shared
def test_rows_13_and_16_of_the_field_cases(tmp_path):
    reference = SHARED / "sites/reference.yaml"
    check(reference).assert_accepted()
    found = {each["kind"]: each for each in json.loads(printed("render", reference, "--json")[1])["manifests"]}
    assert metrics(found["HorizontalPodAutoscaler"]) == {ACTIVE: "700m"}
    assert found["Deployment"]["spec"]["strategy"]["rollingUpdate"]["maxSurge"] == 0

    service = {"image": "example.com/a:1", "pool": "notebooks", "gpu": {"count": 2}}
    file = written(tmp_path / "site.yaml", edited(read_site(reference).document, {"inferenceServices.two": service}))
    check(file).assert_refused("inferenceServices.two.gpu.count", "2", "two time slices are not two GPUs", "Ask for 1")


@needs_shared
def test_a_pool_that_vanishes_under_its_service_is_refused_for_both(tmp_path):
    reference = SHARED / "sites/reference.yaml"
    without = edited(read_site(reference).document, {"hosts.gpu-04": REMOVE, "nodePools.inference": REMOVE})
    errors = check(written(tmp_path / "site.yaml", without), "--previous", reference).errors
    assert [each["place"] for each in errors] == ["inferenceServices.embeddings.pool", "hosts"]
    assert "state: absent" in errors[1]["remedy"]


def test_services_cannot_share_a_host_or_promise_more_than_a_drain_leaves():
    each = SITE["inferenceServices"]["llm"] | {"replicas": 8, "minAvailable": 7}
    each["expose"] = {"type": "ingress", "host": "a.example.com"}
    found = findings(edited(SITE, {"inferenceServices": {"a": each, "b": each}}))
    assert [f.dotted for f in found] == ["inferenceServices.b.expose.host", "inferenceServices.b.minAvailable"]


def test_the_adapter_follows_prometheus_route_prefix():
    site = edited(SITE, SCALES | {"monitoring.values.prometheus.prometheusSpec.routePrefix": "/prom"})
    assert rendered(site).releases[-1].values["prometheus"]["path"] == "/prom"


BUSY = SITE["inferenceServices"]["llm"] | {"replicas": 10}


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"inferenceServices": {"chat": BUSY}}, "deleted only at the end"),
        ({f"{S}.namespace": "ml"}, "deleted only at the end"),
        (BURST | {f"{S}.replicas": 2, "nodePools.training.state": "absent"}, "training is drained first"),
        ({f"{GPU}.mig": "all-1g.10gb", f"{S}.gpu.profile": "1g.10gb"}, "training is drained first"),
        ({"nodePools.training.hosts.replicas": 1, f"{S}.replicas": 8}, "training is drained first"),
        ({"inferenceServices": {"chat": BUSY | {"replicas": 6}}}, None),
        (BURST | {f"{S}.replicas": 2}, None),
        ({"rke2.version": "v1.35.8+rke2r1"}, None),
    ],
)
def test_an_edit_that_would_wait_for_itself_takes_two_runs(tmp_path, edits, words):
    before = edited(SITE, {S: BUSY})
    outcome = check(
        written(tmp_path / "new.yaml", edited(before, edits)), "--previous", written(tmp_path / "old.yaml", before)
    )
    if words:
        outcome.assert_refused(S, None, words, "a run of its own")
    else:
        outcome.assert_accepted()
