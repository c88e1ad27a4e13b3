"""gpuyard render."""

import json
import sys
from typing import Any

import yaml

from gpuyard.cli.review import review_site
from gpuyard.render.merging import with_secrets
from gpuyard.render.node_files import node_files, policy_paths, registration
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rendering import Rendering
from gpuyard.site.checks.secrets import looks_secret


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


def run(name: str, as_json: bool) -> int:
    review = review_site(name)
    for line in review.lines():
        print(line, file=sys.stderr)
    if review.rendering is None:
        return 1
    document = with_secrets(_masked(_document(review.rendering)), lambda secret: f"[secret {secret}]")
    for host, node in review.rendering.nodes.items():
        document["nodes"][host] |= _policy_files(node)
    print(json.dumps(document, indent=2) if as_json else yaml.dump(document, Dumper=_Dumper, sort_keys=False).rstrip())
    return 0


def _masked(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        # A variable's value goes by the variable's name.
        return {
            name: _masked(item, str(value.get("name")) if name == "value" else name) for name, item in value.items()
        }
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return "[hidden]" if looks_secret(key, value) else value


def _policy_files(node: WantedNode) -> dict[str, Any]:
    # Brackets would be escaped in the proxy's URL.
    files = node_files(node, lambda secret: f"SECRET-{secret}")
    shown = {path: files[path].splitlines()[1:] for path in policy_paths(node.role) if path in files}
    return {"files": shown} if shown else {}


def _document(rendering: Rendering) -> dict[str, Any]:
    nodes = {
        name: {
            "role": node.role,
            "pool": node.pool,
            "config": node.config | registration(node),
            "labels": node.labels,
        }
        for name, node in rendering.nodes.items()
    }
    return {
        "nodes": nodes,
        "rke2ChartValues": next((node.chart_values for node in rendering.nodes.values()), {}),
        "releases": {
            release.name: {key: value for key, value in vars(release).items() if key != "origin"}
            for release in rendering.releases
        },
        "manifests": rendering.manifests,
    }
