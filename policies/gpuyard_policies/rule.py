"""What a rule is, and what it is judged against."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

from gpuyard.render.rendering import Rendering
from gpuyard.site.findings import Place
from gpuyard.site.labels import HOSTNAME_LABEL
from gpuyard.site.waivers import Environment, Strictness
from gpuyard_policies.machines import Machine, machines_of
from gpuyard_policies.resource import Resource

Severity = Literal["error", "warning"]
_STRICTNESS = {environment: rank for rank, environment in enumerate(get_args(Environment))}


@dataclass(frozen=True)
class Breach:
    reason: str
    # Inside the resource, for a file's line.
    path: Place = ()
    # In the place of the resource's own.
    target: Place | None = None
    # What stands at `path`; never a secret.
    value: str | None = None


@dataclass(frozen=True)
class World:
    strictness: Strictness = field(default_factory=Strictness)
    # None in a program without a site.
    rendering: Rendering | None = None
    # All of the stack's; only a rule that is `of_the_stack` may count on it.
    resources: Sequence[Resource] = ()

    @cached_property
    def machines(self) -> list[Machine]:
        return machines_of(self.rendering, self.resources)

    @cached_property
    def distinct_machines(self) -> list[Machine]:
        """One of those that differ only in name: a site may have thousands."""
        by_likeness = {repr(replace(each, labels={**each.labels, HOSTNAME_LABEL: ""})): each for each in self.machines}
        return list(by_likeness.values())

    @cached_property
    def label_keys(self) -> set[str]:
        return {key for machine in self.machines for key in machine.labels}


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    remedy: str
    check: Callable[[Resource, World], Iterable[Breach]]
    # The mildest environment in which it is an error; it warns in the one before. None is for mere advice.
    error_from: Environment | None = "development"
    # It needs the other resources, so the engine runs it after them all.
    of_the_stack: bool = False

    def severity(self, environment: Environment) -> Severity | None:
        if self.error_from is None:
            return "warning"
        milder_by = _STRICTNESS[self.error_from] - _STRICTNESS[environment]
        return "error" if milder_by <= 0 else "warning" if milder_by == 1 else None
