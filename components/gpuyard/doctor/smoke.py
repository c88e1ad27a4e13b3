"""Runs a CUDA job on each GPU pool, and cleans up."""

import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gpuyard.doctor.examination import Cluster
from gpuyard.doctor.report import Checkup
from gpuyard.faults import Fault
from gpuyard.host.parallel import on_each
from gpuyard.kube.api import Api, Object, condition, labels_of
from gpuyard.kube.nodes import NODES
from gpuyard.kube.pods import pod_evidence
from gpuyard.render.dra import DRA_API
from gpuyard.render.rendering import Rendering
from gpuyard.render.scheduling import node_selector, tolerations
from gpuyard.site import NodePool
from gpuyard.site.fields import seconds
from gpuyard.site.gpus import implied_arch
from gpuyard.site.labels import ARCH_LABEL, GPU_RESOURCE
from gpuyard.waiting import Expired, Failure, Report, wait_for

_KARPENTER_MARGIN = 300
_LONGEST_WAIT_FOR_KARPENTER = 1800


@dataclass(frozen=True)
class Trial:
    pool: str
    arch: str | None
    resource: str


def run_smoke(rendering: Rendering, cluster: Cluster, image: str, patience: int, report: Report) -> list[Checkup]:
    api, namespace = cluster.api, f"gpuyard-smoke-{secrets.token_hex(3)}"
    trials = {f"job-{number}": trial for number, trial in enumerate(_trials(rendering, cluster))}
    smoke = _Smoke(rendering, cluster, namespace, image, patience, report)
    checkups = {
        job: Checkup(f"(smoke {trial.arch})" if trial.arch else "(smoke)", trial.pool) for job, trial in trials.items()
    }
    made = False
    try:
        api.post("/api/v1/namespaces", {"metadata": {"name": namespace}})
        made = True
        on_each(trials, lambda job: smoke.run(job, trials[job], checkups[job]), max(len(trials), 1))
    except Failure as failure:
        for checkup in checkups.values():
            checkup.faults.append(("smoke", _not_run(failure)))
    finally:
        try:
            api.delete(f"/api/v1/namespaces/{namespace}")
        except Failure as failure:
            if made:
                stays = Fault("smoke-namespace-stays", str(failure).rstrip("."), f"Delete {namespace}", warning=True)
                checkups[namespace] = Checkup("(cleanup)", None, [("smoke", stays)])
    return list(checkups.values())


def _not_run(failure: Failure) -> Fault:
    remedy = "Check that the API answers, and that this login and the cluster's policies allow a namespace with Jobs"
    return Fault("smoke-failed", str(failure).rstrip("."), remedy)


def _trials(rendering: Rendering, cluster: Cluster) -> Iterator[Trial]:
    """One for each architecture of a pool. Cards that are passed through run no container."""
    site = rendering.site
    for name, layouts in rendering.sharing.layouts.items():
        pool = site.node_pools[name]
        resources: dict[str | None, str] = {None: GPU_RESOURCE} if pool.karpenter and not layouts else {}
        for unit, layout in layouts.items() if pool.gpu and pool.gpu.allocation != "vfio" else ():
            if pool.has_hosts:
                architectures: set[str | None] = {site.hosts[unit].architecture}
            elif pool.nodes:
                labels = map(labels_of, cluster.nodes.values())
                architectures = {each.get(ARCH_LABEL) for each in labels if pool.nodes.selector.items() <= each.items()}
            else:
                known = site.catalog.instance_types.get(unit)
                architectures = {implied_arch(known.gpus) if known else None}
            resources = dict.fromkeys(architectures, next(iter(layout.resources), GPU_RESOURCE)) | resources
        yield from (Trial(name, arch, resource) for arch, resource in resources.items())


@dataclass(frozen=True)
class _Smoke:
    rendering: Rendering
    cluster: Cluster
    namespace: str
    image: str
    patience: int
    report: Report

    @property
    def _api(self) -> Api:
        return self.cluster.api

    def run(self, job: str, trial: Trial, checkup: Checkup) -> None:
        try:
            self._run(job, trial, checkup)
        except Failure as failure:
            checkup.faults.append(("smoke", _not_run(failure)))

    def _run(self, job: str, trial: Trial, checkup: Checkup) -> None:
        pool = self.rendering.site.node_pools[trial.pool]
        jobs = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"
        self._api.post(jobs, self._job(job, trial, pool))
        pod = self._await_end(job, trial)
        node = pod.get("spec", {}).get("nodeName")
        if pod.get("status", {}).get("phase") == "Succeeded":
            checkup.summary = f"CUDA ran on {node}"
        else:
            checkup.faults.append(("smoke", self._why_not(pod)))
        self._api.delete(f"{jobs}/{job}")
        if pod:
            self._api.delete(f"/api/v1/namespaces/{self.namespace}/pods/{pod['metadata']['name']}")
        if pool.karpenter and node and node not in self.cluster.nodes:
            self._see_it_go(node, pool.karpenter.disruption.consolidate_after, checkup)

    def _job(self, name: str, trial: Trial, pool: NodePool) -> Object:
        security = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
        container: dict[str, Any] = {"name": "cuda", "image": self.image, "securityContext": security}
        pod: dict[str, Any] = {
            "containers": [container],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "nodeSelector": node_selector(trial.pool, pool) | ({ARCH_LABEL: trial.arch} if trial.arch else {}),
            "tolerations": tolerations(pool.all_taints),
            "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        }
        if pool.gpu and pool.gpu.allocation == "dra":
            request = {"name": "gpu", "exactly": {"deviceClassName": trial.resource.partition("/")[0]}}
            template = {"metadata": {"name": name}, "spec": {"spec": {"devices": {"requests": [request]}}}}
            self._api.post(f"/apis/{DRA_API}/namespaces/{self.namespace}/resourceclaimtemplates", template)
            pod["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": name}]
            container["resources"] = {"claims": [{"name": "gpu"}]}
        else:
            container["resources"] = {"limits": {trial.resource: "1"}}
        # If this process is killed, the job still ends and goes.
        limits = {"backoffLimit": 0, "activeDeadlineSeconds": self.patience + 60, "ttlSecondsAfterFinished": 300}
        return {"metadata": {"name": name}, "spec": limits | {"template": {"spec": pod}}}

    def _await_end(self, job: str, trial: Trial) -> Object:
        pods: list[Object] = []

        def obstacle() -> str | None:
            pods[:] = self._api.items(f"/api/v1/namespaces/{self.namespace}/pods", labelSelector=f"job-name={job}")
            phase = pods[0]["status"]["phase"] if pods else "not made yet"
            return None if phase in ("Succeeded", "Failed") else f"its pod is {phase}"

        with suppress(Expired):
            wait_for(f"the CUDA job on {trial.pool}", obstacle, self.patience, self.report, str)
        return pods[0] if pods else {}

    def _why_not(self, pod: Object) -> Fault:
        if not pod.get("spec", {}).get("nodeName"):
            why = condition(pod, "PodScheduled").get("message", "a quota or a policy lets no pod be made").rstrip(".")
            remedy = "If every GPU is in use, try again later; a new Karpenter node may need a longer --smoke-timeout"
            return Fault("smoke-not-scheduled", why, remedy)
        said = " ".join(line.strip() for line in pod_evidence(self._api, pod))
        remedy = "If the image cannot be pulled, give a copy with --smoke-image; otherwise see the node's own layers"
        return Fault("smoke-failed", f"on {pod['spec']['nodeName']}: {said}", remedy)

    def _see_it_go(self, node: str, consolidate_after: str, checkup: Checkup) -> None:
        reason, delay = f"Karpenter launched {node}, and has not removed it", seconds(consolidate_after)
        if consolidate_after == "Never" or delay > _LONGEST_WAIT_FOR_KARPENTER:
            remedy = f"consolidateAfter is {consolidate_after}: delete the Node if you do not want it that long"
            checkup.faults.append(("smoke", Fault("smoke-node-stays", reason, remedy, warning=True)))
            return

        def obstacle() -> str | None:
            return f"{node} is still there" if self._api.get(f"{NODES}/{node}") else None

        try:
            wait_for("Karpenter", obstacle, delay + min(self.patience, _KARPENTER_MARGIN), self.report, str)
            checkup.summary += ", which Karpenter launched and removed" if checkup.summary else ""
        except Expired:
            remedy = "See whether other pods have come to it, and the pool's disruption budgets"
            checkup.faults.append(("smoke", Fault("smoke-node-stays", reason, remedy)))
