"""The rows of ../shared/cases.md that concern `check --manifests`."""

from support.cases import rows
from support.checking import check, written
from support.manifests import (
    GPU,
    GPU_TOLERATION,
    affinity,
    autoscaler,
    container,
    deployment,
    manifest,
    pod,
    pod_spec,
    requirement,
    utilization,
)
from support.sites import needs_shared

pytestmark = needs_shared

ASKED = f"Pod/it.spec.containers[0].resources.limits.{GPU}"
FIT, PENDING = "select another pool", "Copy the pool's tolerations"
TOLERATIONS, METRIC = "Pod/it.spec.tolerations", "HorizontalPodAutoscaler/it.spec.metrics[0]"
CRON_JOB = manifest("batch/v1", "CronJob", {"jobTemplate": {"spec": {"template": {"spec": pod_spec({GPU: "9"})}}}})
SLICE = "nvidia.com/mig-3g.40gb"


def selecting(pool):
    return {"nodeSelector": {"gpuyard.io/pool": pool}}


@rows(
    {
        13: [
            (pod({GPU: 2}, **selecting("notebooks")), ASKED, "2", "two shares of a GPU are not two GPUs", FIT),
            (pod({GPU: 1}, **selecting("inference")), ASKED, "1", "they have nvidia.com/mig-1g.10gb", FIT),
            (pod({GPU: 1}, **selecting("default")), ASKED, "1", "no GPUs", FIT),
        ],
        22: [
            (pod({GPU: 16}), ASKED, "16", "the largest node that it may run on has 8", FIT),
            (pod(containers=[container({GPU: 5})] * 2), ASKED, "5", "asks for 10", FIT),
            (pod({SLICE: 2}), ASKED.replace(GPU, SLICE), "2", "has 1", FIT),
            (CRON_JOB, ASKED.replace("Pod/it.", "CronJob/it.spec.jobTemplate.spec.template."), "9", "has 8", FIT),
            (
                pod({GPU: 1}, nodeSelector={"rack": "c"}),
                "Pod/it.spec.nodeSelector",
                None,
                "no pool has the labels",
                FIT,
            ),
        ],
        23: [
            (
                pod({GPU: 1}, **selecting("training"), tolerations=[GPU_TOLERATION]),
                TOLERATIONS,
                None,
                "must tolerate team",
                PENDING,
            ),
            (pod(**selecting("defualt")), "Pod/it.spec.nodeSelector", None, "no pool has the labels", FIT),
            (pod({GPU: 4}, tolerations=[GPU_TOLERATION]), TOLERATIONS, None, "must tolerate team", PENDING),
            (pod({GPU: 1}, tolerations=[]), TOLERATIONS, None, f"must tolerate {GPU}", PENDING),
            (
                pod(affinity=affinity(requirement("workload-type", "Exists")), tolerations=[]),
                TOLERATIONS,
                None,
                "team",
                PENDING,
            ),
            (pod(nodeSelector={"kubernetes.io/hostname": "gpu-05"}, tolerations=[]), TOLERATIONS, None, GPU, PENDING),
        ],
        24: [
            (autoscaler(utilization(GPU)), f"{METRIC}.resource.name", GPU, "only cpu and memory are served", "DCGM"),
            (
                autoscaler({"containerResource": {"name": SLICE}}),
                f"{METRIC}.containerResource.name",
                SLICE,
                "only cpu",
                "DCGM",
            ),
            (
                [autoscaler(utilization("cpu")), deployment({GPU: 1})],
                METRIC[:-3],
                None,
                "main has none",
                "that request",
            ),
        ],
    }
)
def test_a_faulty_manifest_is_refused(example_stack, tmp_path, case):
    check(example_stack(), "--manifests", written(tmp_path / "team.yaml", case[0])).assert_refused(*case[1:])


def test_a_fault_of_the_site_that_leaves_its_pools_alone_hides_none_of_a_manifest(example_stack, tmp_path):
    outcome = check(
        example_stack({"snapshots.keep": "all"}), "--manifests", written(tmp_path / "team.yaml", pod({GPU: 16}))
    )
    assert [each["place"] for each in outcome.errors] == ["snapshots.keep", ASKED]
