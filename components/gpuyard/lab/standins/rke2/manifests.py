"""Applies `server/manifests`. What a file no longer holds is deleted; what a deleted file held is not."""

import json
from pathlib import Path
from typing import Any

import yaml

from .api import Client

_RECORDS = "/api/v1/namespaces/kube-system/configmaps"
_APPLY = "?fieldManager=deploy&force=true&fieldValidation=Strict"
_ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_CHART_CONFIGS = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "helmchartconfigs.helm.cattle.io"},
    "spec": {
        "group": "helm.cattle.io",
        "names": {"kind": "HelmChartConfig", "plural": "helmchartconfigs"},
        "scope": "Namespaced",
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": _ANYTHING}],
    },
}


class Manifests:
    def __init__(self, api: Client, folder: Path) -> None:
        self._api, self._folder = api, folder
        self._applied: dict[Path, str] = {}

    def apply_changes(self) -> None:
        for file in sorted(self._folder.glob("*.yaml")):
            if self._applied.get(file) != (text := file.read_text()) and not Path(f"{file}.skip").exists():
                self._apply_file(file.stem, [each for each in yaml.safe_load_all(text) if each])
                self._applied[file] = text

    def _apply_file(self, name: str, objects: list[dict[str, Any]]) -> None:
        if any(each["kind"] == "HelmChartConfig" for each in objects):
            self._apply(_CHART_CONFIGS)
        paths = [self._apply(each) for each in objects]
        before = self._api.request("GET", f"{_RECORDS}/addon-{name}")
        for path in set(json.loads(before["data"]["objects"]) if before else ()) - set(paths):
            self._api.request("DELETE", path)
        metadata = {"name": f"addon-{name}", "namespace": "kube-system"}
        self._apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"objects": json.dumps(paths)}}
        )

    def _apply(self, manifest: dict[str, Any]) -> str:
        version, metadata = manifest["apiVersion"], manifest["metadata"]
        scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
        path = (
            f"/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{manifest['kind'].lower()}s/{metadata['name']}"
        )
        if self._api.request("PATCH", path + _APPLY, manifest) is None:
            raise OSError(f"the server does not know {version} {manifest['kind']}")
        return path
