"""Helm's own record of a release, which it keeps in Secrets."""

import base64
import gzip
import json

from gpuyard.kube.api import Api, Object
from gpuyard.waiting import Failure, Report


def make_way_for(api: Api, namespace: str, name: str, description: str, version: str | None, report: Report) -> None:
    """Lets Helm install over a release that an earlier state left running.

    Helm refuses a name that has a history. Without one it takes over the release's objects as they are.
    """
    path = f"/api/v1/namespaces/{namespace}/secrets"
    history = api.items(path, labelSelector=f"owner=helm,name={name}")
    history.sort(key=lambda secret: int(secret["metadata"]["labels"]["version"]))
    if not history:
        return
    releases = [_release_in(secret) for secret in history]
    # Only a revision that has succeeded has its description.
    cut_short = [release["info"]["status"] for release in releases] in (["pending-install"], ["failed"])
    if not cut_short and all(
        release["info"].get("description", "").partition(",")[0] != description for release in releases
    ):
        raise Failure(
            f"the Helm release {namespace}/{name} is not this site's. Set its mode to existing, or uninstall it."
        )
    running = releases[-1]["chart"]["metadata"]["version"]
    if version and not cut_short and running.removeprefix("v") != version.removeprefix("v"):
        raise Failure(
            f"the release {namespace}/{name} runs {running}, and the site says {version}. Run once with {running}: "
            "only an upgrade updates the chart's CRDs."
        )
    report(f"taking back the release {namespace}/{name}")
    for secret in history:
        api.delete(f"{path}/{secret['metadata']['name']}")


def _release_in(secret: Object) -> Object:
    return dict(json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"])))))


def release_owning(item: Object) -> tuple[str | None, str | None]:
    """Its namespace and its name."""
    notes = item["metadata"].get("annotations") or {}
    return notes.get("meta.helm.sh/release-namespace"), notes.get("meta.helm.sh/release-name")
