"""What the components of one `pulumi up` share: the previous state, the guards, and the verdict at the end."""

import functools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

import pulumi
from pulumi_command import local

from gpuyard.change.jobs import JOB_VARIABLE, Job
from gpuyard.resources.launcher import RUN_TASK, write_launcher
from gpuyard.resources.milestone import Milestone
from gpuyard.resources.previous_state import read_previous_state
from gpuyard.resources.short_stack import short_stack
from gpuyard.site import Finding
from gpuyard.site.findings import errors_in
from gpuyard.tasks.history import GUARD_KIND
from gpuyard.tasks.protocol import ATTEMPT, REQUEST, TASK, UPSTREAM, VARIABLE_BYTES, Outcome, Task, request_variables
from gpuyard.tasks.verdict import Verdict

Secrets = Mapping[str, pulumi.Input[str]]
After = Sequence[pulumi.Resource]

_VERDICT_BYTES = VARIABLE_BYTES // 2
_INPUTS = ["addPreviousOutputInEnv", "create", "environment", "logging", "stdin"]


class Run:
    """A component makes its own unless it is given one; whoever makes it concludes it."""

    def __init__(self, name: str, owner: pulumi.Resource | None = None) -> None:
        write_launcher()
        self._name, self._owner = name, owner
        self._deferring: list[local.Command] = []
        self._guarded: list[pulumi.Resource] = []
        self._warned: set[str] = set()
        self._stdins: dict[object, pulumi.Output[str]] = {}
        self._milestone = functools.cache(Milestone)
        self.job = next((job for job in get_args(Job) if job == os.environ.get(JOB_VARIABLE)), None)
        self.previous = read_previous_state(f"{name}/anchor", owner)

    def enforce(self, findings: Iterable[Finding]) -> None:
        findings = list(findings)
        for warning in sorted({str(f) for f in findings if f.severity == "warning"} - self._warned):
            self._warned.add(warning)
            pulumi.log.warn(warning)
        refuse(findings)

    def command(
        self,
        name: str,
        task: Task,
        parent: pulumi.Resource | None,
        *,
        secrets: Secrets | None = None,
        upstream: pulumi.Input[Sequence[pulumi.Input[str]]] | None = None,
        depends_on: Sequence[pulumi.Resource] = (),
        again: bool = False,
        frozen: bool = False,
        opts: pulumi.ResourceOptions | None = None,
    ) -> local.Command:
        """It never has `delete` or `triggers`: with those, a rename or a destroy would act on a live host.

        It runs when its inputs change, after a deferred failure, or if told to run `again`. One that is `frozen`
        runs only if it is new.
        """
        before = self.previous.steps.get((task.kind, name))
        retry = before is not None and (again or not (before.ok or task.prints_secret))
        environment: dict[str, pulumi.Input[str]] = {
            TASK: task.kind,
            **request_variables(task.encode()),
            ATTEMPT: str(before.attempt + retry if before else 1),
        }
        if upstream is not None:
            environment[UPSTREAM] = pulumi.Output.json_dumps(upstream)
        own = pulumi.ResourceOptions(
            parent=parent,
            depends_on=[self._milestone(each) if isinstance(each, local.Command) else each for each in depends_on],
            additional_secret_outputs=["stdout", "stderr"] if task.prints_secret else None,
            ignore_changes=_INPUTS if frozen else None,
        )
        with short_stack():
            return local.Command(
                name,
                create=RUN_TASK,
                environment=environment,
                stdin=self._stdin(secrets) if secrets else None,
                logging=local.Logging.NONE if task.prints_secret else local.Logging.STDERR,
                add_previous_output_in_env=not task.prints_secret,
                opts=own.merge(opts) if opts else own,
            )

    def _stdin(self, secrets: Secrets) -> pulumi.Output[str]:
        """Most nodes have the same, and an Output costs much to make."""
        if (key := frozenset(secrets.items())) not in self._stdins:
            self._stdins[key] = pulumi.Output.secret(pulumi.Output.json_dumps(secrets, sort_keys=True))
        return self._stdins[key]

    def judge(self, command: local.Command) -> None:
        """Has the verdict fail the run if this command deferred a failure."""
        self._deferring.append(command)

    def guard(self, commands: Iterable[pulumi.Resource]) -> None:
        """Has a destroy refused before it reaches these."""
        self._guarded += commands

    def conclude(self, owner: pulumi.Resource | None = None, after: Sequence[pulumi.Resource] = ()) -> None:
        """Adds the verdict, if the run is `owner`'s. It waits for `after`: a failure cancels what has not begun."""
        if owner is not self._owner:
            return
        if self._deferring:
            self.verdict(f"{self._name}/verdict", owner, failures_of(self._deferring), after)
        # A destroy without a preview meets this first, and not only after it has dropped the nodes from the state.
        if self._guarded or (GUARD_KIND, f"{self._name}/guard") in self.previous.steps:
            options = pulumi.ResourceOptions(
                parent=owner, depends_on=[*self._guarded, *after], protect=bool(self._guarded)
            )
            record(f"{self._name}/guard", GUARD_KIND, "{}", options)

    def verdict(
        self,
        name: str,
        parent: pulumi.Resource | None,
        failures: pulumi.Output[list[str]],
        after: Sequence[pulumi.Resource] = (),
    ) -> local.Command:
        return self.command(name, Verdict(), parent, upstream=failures.apply(_fitted), depends_on=after)


def record(name: str, kind: str, content: str, opts: pulumi.ResourceOptions) -> local.Command:
    """It runs nothing, so its size has no limit: its inputs are the record."""
    return local.Command(name, environment={TASK: kind, REQUEST: content, ATTEMPT: "1"}, opts=opts)


def refuse(findings: Iterable[Finding]) -> None:
    """Only raising stops the engine: after a logged error it would go on, and delete what was left out."""
    if errors := errors_in(findings):
        raise pulumi.RunError("gpuyard refuses this site:\n" + "\n".join(f"- {error}" for error in errors))


def failures_of(commands: Sequence[local.Command]) -> pulumi.Output[list[str]]:
    printed = pulumi.Output.all(*(command.stdout for command in commands))
    return printed.apply(lambda texts: [error for text in texts if (error := Outcome.read(text).error)])


def _fitted(failures: list[str]) -> list[str]:
    """As many failures in full as fit, and the names of the rest."""
    size = 0
    for index, failure in enumerate(failures):
        size += len(json.dumps(failure))
        if size > _VERDICT_BYTES:
            names = ", ".join(rest.partition(":")[0] for rest in failures[index:])
            return [*failures[:index], f"{len(failures) - index} more failed: {names[:_VERDICT_BYTES]}"]
    return failures
