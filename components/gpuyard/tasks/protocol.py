"""What passes between a Command and its task. All of it is stored in the stack's state."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import ClassVar

from pydantic import ValidationError

from gpuyard.kube.api import Api
from gpuyard.site.fields import Model
from gpuyard.waiting import Report

TASK = "GPUYARD_TASK"
REQUEST = "GPUYARD_REQUEST"
# Results of earlier steps. They are unknown in a preview, so they stay apart from the readable request.
UPSTREAM = "GPUYARD_UPSTREAM"
# Goes up to run a task again although its request is the same.
ATTEMPT = "GPUYARD_ATTEMPT"
KUBECONFIG_SECRET = "cluster/kubeconfig"
# Linux starts no program that has a variable of over 128 KiB.
VARIABLE_BYTES = 120_000


def request_variables(request: str) -> dict[str, str]:
    """A longer one, such as the logins of a thousand hosts, goes on in GPUYARD_REQUEST_2 and so on. It is ASCII."""
    parts = (request[start : start + VARIABLE_BYTES] for start in range(0, len(request), VARIABLE_BYTES))
    return dict(zip(_request_names(), parts, strict=False))


def request_in(environment: Mapping[str, str]) -> str:
    return "".join(environment[name] for name in takewhile(environment.__contains__, _request_names()))


def _request_names() -> Iterator[str]:
    yield REQUEST
    yield from (f"{REQUEST}_{number}" for number in count(2))


class Outcome(Model):
    ok: bool
    error: str | None = None
    # The cluster that the task worked on, where it matters that this stays the same.
    cluster: str | None = None
    # Which life of its host a node's outcome is about.
    life: int | None = None
    # The release of a node that was adopted at an older one than the site's.
    version: str | None = None

    @classmethod
    def read(cls, stdout: str | None) -> "Outcome":
        try:
            return cls.model_validate_json(stdout or "")
        except ValidationError:
            return cls(ok=False)

    def encode(self) -> str:
        return self.model_dump_json(exclude_none=True)


@dataclass(frozen=True)
class Context:
    secrets: Mapping[str, str]
    upstream: list[str]
    previous: Outcome
    report: Report


class Access(Model):
    """How a task finds the cluster: in the kubeconfig among its secrets, else in a file."""

    context: str | None = None
    path: str | None = None

    def open(self, context: Context, servers: Iterable[str] = ()) -> Api:
        kubeconfig = context.secrets.get(KUBECONFIG_SECRET)
        return Api(kubeconfig=kubeconfig, path=self.path, context=self.context, servers=servers)


class Task(Model):
    kind: ClassVar[str]
    # Whether what it prints is a secret, and so is never logged.
    prints_secret: ClassVar[bool] = False

    @abstractmethod
    def perform(self, context: Context) -> str | None:
        """Does the work or raises a Failure. Returns what to print, if that is not just an Outcome."""

    @property
    def subject(self) -> str:
        return ""

    def defers_failure(self, context: Context) -> bool:
        """The engine starts nothing after a non-zero exit, so some failures wait for the run's verdict."""
        return False

    def encode(self) -> str:
        return json.dumps(self.model_dump(mode="json", by_alias=True, exclude_defaults=True), sort_keys=True)
