"""A support archive. It holds states and logs, and no config file, Secret or pod spec."""

import io
import json
import re
import tarfile
import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import IO

from gpuyard.doctor.examination import Cluster, Examination
from gpuyard.kube.api import Object, labels_of, qualified_name
from gpuyard.kube.pods import is_stuck, pod_evidence
from gpuyard.waiting import redacted

_LOG_LINES = 200
_NAME = r"passw(?:or)?d|token|secret|(?:api|access|secret)[-_]?key"
_VALUE = r"(?:\\?\"[^\"\n]*\"|'[^'\n]*'|[^\s,\"]+)"
# Secrets that we do not know by their value. The first group of each stays.
_SECRET_SHAPES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----[^\0]*?(?:-----END [A-Z ]*-----|\Z)",
        r"()K10[0-9a-f]{64}::[^\s\"']+",
        # Up to the last @, which a password may hold too. An image's digest is no login.
        r"(://)(?:[^/\s:@]*:[^/\s]+|[^/\s\"]+)(?=@(?!sha256:))",
        r"((?:bearer|basic) )[-\w.~+/=]{8,}",
        rf"((?:{_NAME}|(?<![a-z])auth|key-data)\\?[\"']?\s*[=:]\s*){_VALUE}",
        rf"((?<![-\w])--[-\w]*(?:{_NAME})[ \t]+)(?!--){_VALUE}",
    )
]


def write_bundle(target: IO[bytes], examination: Examination, report: object) -> None:
    known = [*examination.secrets.values(), *(secret for seen in examination.seen.values() for secret in seen.secrets)]
    secrets = {str(number): secret for number, secret in enumerate(known)}

    def clean(value: object) -> object:
        if isinstance(value, dict):
            return {key: clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple | frozenset):
            return [clean(item) for item in value]
        return scrubbed(redacted(value, secrets)) if isinstance(value, str) else value

    with tarfile.open(fileobj=target, mode="w:gz") as archive:
        for name, value in [("report.json", report), *_contents(examination)]:
            text = clean(value) if isinstance(value, str) else json.dumps(clean(value), indent=2, default=str)
            content, entry = str(text).encode(), tarfile.TarInfo(f"{examination.rendering.site.name}/{name}")
            entry.size, entry.mode, entry.mtime = len(content), 0o600, int(time.time())
            archive.addfile(entry, io.BytesIO(content))


def scrubbed(text: str) -> str:
    for shape in _SECRET_SHAPES:
        text = shape.sub(r"\1[secret]", text)
    return text


def _contents(examination: Examination) -> Iterator[tuple[str, object]]:
    for name, seen in sorted(examination.seen.items()):
        # These are digests of the tokens, or of files that hold them.
        facts = {key: value for key, value in vars(seen.facts).items() if key not in ("claim", "files", "settings")}
        found = {"host": facts, "gpus": asdict(seen.gpus), "certificates": seen.certificates}
        yield from ((f"hosts/{name}/facts.json", found), (f"hosts/{name}/logs.txt", seen.logs))
    if cluster := examination.cluster:
        yield "cluster/policies.json", [policy.get("status") for policy in cluster.installed.policies]
        for name in sorted(examination.checkups.keys() & cluster.nodes.keys()):
            node = cluster.nodes[name]
            yield f"nodes/{name}/node.json", {"labels": labels_of(node), "spec": node["spec"], "status": node["status"]}
            yield from _operands(cluster, name, examination.checkups[name].broken is not None)


def _operands(cluster: Cluster, node: str, broken: bool) -> Iterator[tuple[str, object]]:
    pods: list[Object] = cluster.operands.get(node, [])
    yield f"nodes/{node}/operands.json", {qualified_name(pod): pod["status"] for pod in pods}
    for pod in (pod for pod in pods if broken or is_stuck(pod)):
        yield f"nodes/{node}/{pod['metadata']['name']}.txt", "\n".join(pod_evidence(cluster.api, pod, _LOG_LINES))
