"""Gives a team's manifests to the lab's cluster."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpuyard.kube.api import Object
from gpuyard.lab.twin import Lab

WORKLOADS = ("Pod", "Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job", "CronJob")
_FIRST = ("CustomResourceDefinition", "Namespace")


@dataclass(frozen=True)
class Submitted:
    # As KIND NAMESPACE/NAME.
    name: str
    # None if the API server did not take it.
    stored: Object | None
    refusal: str = ""

    @property
    def unknown_kind(self) -> bool:
        return "no matches for kind" in self.refusal


def submit(lab: Lab, manifests: Sequence[Mapping[str, Any]]) -> list[Submitted]:
    """What workloads refer to goes before them. A CronJob is run once."""
    ordered = sorted(manifests, key=lambda each: (each["kind"] not in _FIRST, each["kind"] in WORKLOADS))
    first = [each for each in ordered if each["kind"] in _FIRST]
    results = [_store(lab, each) for each in first]
    for each in _surroundings(ordered):
        _kubectl(lab, "create", each)  # it may be there
    for manifest in ordered[len(first) :]:
        results.append(result := _store(lab, manifest))
        if result.stored and result.stored["kind"] == "ResourceQuota":
            _await_count(lab, result.stored)
    scheduled = (each.stored["metadata"] for each in results if each.stored and each.stored["kind"] == "CronJob")
    for name, namespace in sorted({(each["name"], each["namespace"]) for each in scheduled}):
        lab.run("kubectl", "create", "job", f"--from=cronjob/{name}", f"--namespace={namespace}", f"{name}-now")
    return results


def provide_volumes(lab: Lab) -> None:
    """In place of the site's storage, which the lab has not."""
    for claim in lab.get("persistentvolumeclaims", "--all-namespaces")["items"]:
        metadata, asked = claim["metadata"], claim["spec"]
        if claim["status"]["phase"] == "Pending":
            spec = {key: asked[key] for key in ("accessModes", "storageClassName", "volumeMode") if key in asked} | {
                "capacity": asked["resources"]["requests"],
                "claimRef": {key: metadata[key] for key in ("name", "namespace", "uid")},
                "csi": {"driver": "lab.gpuyard.io", "volumeHandle": metadata["uid"]},
            }
            name = asked.get("volumeName") or f"lab-{metadata['uid']}"
            _kubectl(
                lab,
                "create",
                {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec},
            )


def _await_count(lab: Lab, quota: Object) -> None:
    """Until its controller has counted, a quota lets everything in."""
    name, namespace = quota["metadata"]["name"], quota["metadata"]["namespace"]
    if quota["spec"].get("hard"):
        lab.run("kubectl", "wait", "--for=jsonpath={.status.hard}", f"--namespace={namespace}", f"quota/{name}")


def _surroundings(manifests: Sequence[Mapping[str, Any]]) -> Iterator[Object]:
    """The namespaces that they name, and the RuntimeClass that the real operator makes."""
    yield {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "nvidia"}, "handler": "nvidia"}
    for name in sorted({str(_metadata(each).get("namespace") or "default") for each in manifests}):
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
        yield {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}}


def _store(lab: Lab, manifest: Mapping[str, Any]) -> Submitted:
    metadata = _metadata(manifest)
    path = [metadata.get("namespace"), metadata.get("name") or metadata.get("generateName")]
    name = f"{manifest['kind']} {'/'.join(map(str, filter(None, path)))}"
    stored, said = _kubectl(lab, "apply" if metadata.get("name") else "create", manifest)
    return Submitted(
        name, stored, "" if stored else " ".join(said.replace('error when creating "STDIN": ', "").split())
    )


def _kubectl(lab: Lab, verb: str, manifest: Mapping[str, Any]) -> tuple[Object | None, str]:
    result = lab.run("kubectl", verb, "--output=json", "--filename=-", stdin=json.dumps(manifest), check=False)
    return (None if result.returncode else json.loads(result.stdout)), result.stderr


def _metadata(manifest: Mapping[str, Any]) -> Mapping[str, Any]:
    return metadata if isinstance(metadata := manifest.get("metadata"), dict) else {}
