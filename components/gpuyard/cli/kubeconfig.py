"""gpuyard kubeconfig."""

import os
import tempfile
from pathlib import Path
from typing import Any

import yaml

from gpuyard.cli.stack import Stack
from gpuyard.kube.kubeconfig import argocd_secret, merged, other_cluster_named_alike
from gpuyard.site import SiteError
from gpuyard.site.yaml_text import read_yaml
from gpuyard.waiting import Failure


def run(site: str, output: Path | None, force: bool) -> int:
    text = _stack_output(site)
    if output == Path("-"):
        print(text.rstrip())
        return 0
    ours, target = yaml.safe_load(text), output or _default_file()
    merge_into(target, ours, force)
    name = ours["current-context"]
    print(f"The context {name} is in {target}. Try: kubectl --context {name} get nodes")
    return 0


def print_for_argocd(site: str) -> int:
    print(yaml.safe_dump(argocd_secret(yaml.safe_load(_stack_output(site)))).rstrip())
    return 0


def merge_into(target: Path, ours: dict[str, Any], force: bool) -> None:
    target = target.resolve()  # a link must stay a link
    try:
        theirs = (read_yaml(target.read_bytes(), str(target)).data if target.exists() else None) or {}
        if theirs and not {"clusters", "contexts", "users", "current-context"} & theirs.keys():
            raise KeyError
        clash, result = other_cluster_named_alike(theirs, ours), merged(theirs, ours)
    except (SiteError, AttributeError, KeyError, TypeError):
        raise Failure(f"{target} is not a kubeconfig, and was left as it is. Mend it, or choose --output.") from None
    if clash and not force:
        name = ours["current-context"]
        raise Failure(f"{target} already uses the name {name} for another cluster. Choose --output, or use --force.")
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=target.parent, prefix=f".{target.name}.", delete=False) as partial:
        yaml.safe_dump(result, partial)
    Path(partial.name).replace(target)


def _default_file() -> Path:
    """The one that kubectl would write to."""
    files = [Path(name) for name in os.environ.get("KUBECONFIG", "").split(os.pathsep) if name]
    return next((file for file in files if file.exists()), files[-1]) if files else Path.home() / ".kube" / "config"


def _stack_output(site: str) -> str:
    stack = Stack(site)
    try:
        return stack.read("stack", "output", "kubeconfig", "--show-secrets")
    except Failure as failure:
        raise Failure(f"{failure} A cluster that gpuyard builds has a kubeconfig after `pulumi up`.") from None
