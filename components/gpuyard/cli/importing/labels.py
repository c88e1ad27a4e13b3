"""Labels and taints, from any source."""

import re
from typing import Any

from pydantic import TypeAdapter, ValidationError

from gpuyard.cli.importing.draft import Blank, Draft, may_be_secret
from gpuyard.cli.importing.variables import Given, Variables, unreadable
from gpuyard.site.checks.pools import reserved_labels
from gpuyard.site.labels import GPU_RESOURCE, KUBECTL_TAINT, LabelKey
from gpuyard.site.pools import BARE_GPU_TAINT

_KEY: TypeAdapter[str] = TypeAdapter(LabelKey)
_GPU_WORD = re.compile(r"(?<!no[-_])(?<!non[-_])(?<![a-z])(gpu|nvidia|dgx)", re.IGNORECASE)


def speaks_of_gpus(text: str) -> bool:
    return bool(_GPU_WORD.search(text))


def host_labels(items: list[Given], variables: Variables) -> dict[str, Any]:
    """From maps, and from text such as a=1,b=2."""
    labels: dict[str, Any] = {}
    for given in items:
        if isinstance(given.value, dict):
            pairs = {str(key): variables.text(Given(given.key, value)) for key, value in given.value.items()}
        elif reason := unreadable(given.value):
            variables.skip(given.key, reason)
            continue
        else:
            split = [pair.partition("=") for pair in str(given.value).split(",")]
            pairs = {key.strip(): value.strip() for key, _, value in split}
        labels |= allowed_labels(pairs, given.key, variables.draft, variables.host)
    return labels


def allowed_labels(labels: dict[str, Any], origin: str, draft: Draft, host: str | None = None) -> dict[str, Any]:
    allowed = {}
    for key, value in labels.items():
        try:
            _KEY.validate_python(key)
        except ValidationError:
            draft.skip(f"an entry of {origin}", "its key is not that of a Kubernetes label", host)
            continue
        if finding := next(reserved_labels({key: ""}, ()), None):
            draft.skip(f"{origin}.{key}", finding.reason, host)
        elif may_be_secret(key, value):
            draft.skip(f"{origin}.{key}", "it looks like a secret, which a label cannot keep", host)
        else:
            allowed[key] = "" if value is None else value
    return allowed


def host_taints(items: list[Given], variables: Variables) -> list[Any]:
    taints: list[Any] = []
    for given in items:
        entry = given.value if isinstance(given.value, dict) else variables.text(given)
        for taint in map(_taint, entry.split(",")) if isinstance(entry, str) else [entry]:
            taints += [] if taint is None or taint in taints else [taint]
    return sorted(taints, key=str)


def _taint(text: str) -> object:
    if match := KUBECTL_TAINT.fullmatch(text.strip()):
        return {key: value for key, value in match.groupdict().items() if value}
    return Blank("a taint that could not be read, as key=value:Effect")


def is_gpu_taint(taint: object) -> bool:
    return isinstance(taint, dict) and taint.get("key") == GPU_RESOURCE


def gpu_settings(taints: list[Any], pool: str, draft: Draft) -> dict[str, Any] | None:
    """A pool's `gpu`, if it has the GPU taint."""
    if (taint := next(filter(is_gpu_taint, taints), None)) is None:
        return None
    if any(is_gpu_taint(each) and each.get("effect") != "NoSchedule" for each in taints):
        draft.note(f"nodePools.{pool}: the taint {GPU_RESOURCE} had another effect, and is now NoSchedule alone.")
    return {"taint": {"value": taint["value"]} if taint.get("value") else BARE_GPU_TAINT}
