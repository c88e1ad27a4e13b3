"""What a stack's state says of the tasks that have run."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from gpuyard.change.jobs import Job, refuse_holds
from gpuyard.change.ledger import Ledger
from gpuyard.change.plan import Plan, plan_change
from gpuyard.change.sharing import any_of
from gpuyard.host.user_scripts import with_script_digests
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.modes import Modes
from gpuyard.render.nodes import WantedNode
from gpuyard.render.resource_types import COMMAND_TYPE, NODE_POOL_TYPE, RELEASE_TYPE
from gpuyard.render.services import Footprint
from gpuyard.render.sharing import EACH_NODE, Configs, Layout
from gpuyard.site import Finding, Machine, Site
from gpuyard.site.authorities import missing_authorities
from gpuyard.site.labels import DRIVER_LABEL
from gpuyard.site.machine_hosts import with_machines
from gpuyard.site.machine_plan import HOST_KEYS, Built
from gpuyard.tasks.cluster import IDENTIFY_NAME, IdentifyCluster, ReclaimRelease
from gpuyard.tasks.gpus import AwaitGpus, SurveyOperators
from gpuyard.tasks.live_modes import applied_modes
from gpuyard.tasks.machines import LockMachine, MachineTask, MakeIdentity, ReleaseMachine
from gpuyard.tasks.nodes import JoinNode, LeaveCluster
from gpuyard.tasks.pools import MarkNodes, RequireKarpenter
from gpuyard.tasks.protocol import ATTEMPT, TASK, UPSTREAM, Outcome, Task, request_in
from gpuyard.tasks.services import AwaitService
from gpuyard.tasks.state_secrets import revealed
from gpuyard.tasks.tokens import RotateTokens

LEDGER_KIND, GUARD_KIND = "ledger", "guard"
_PROVIDER_TYPE = "pulumi:providers:kubernetes"
TaskT = TypeVar("TaskT", bound=Task)


@dataclass(frozen=True)
class Step:
    """A task as it was last run."""

    request: str
    attempt: int
    ok: bool
    # Either may be a secret.
    stdin: str = field(repr=False)
    stdout: str = field(repr=False)
    upstream: str = field(default="", repr=False)


class History:
    def __init__(self, resources: dict[str, Any]) -> None:
        self._urns = resources.keys()
        self._present = {(resource["type"], urn.split("::", 3)[3]): resource for urn, resource in resources.items()}
        self._releases = {
            urn.split("::", 3)[3]: resource.get("outputs") or {}
            for urn, resource in resources.items()
            if resource["type"] == RELEASE_TYPE
        }
        self.chart_versions = {name: str(outputs.get("version", "")) for name, outputs in self._releases.items()}
        self.steps: dict[tuple[str, str], Step] = {}
        for urn, resource in resources.items():
            outputs = resource.get("outputs") or {}
            environment = outputs.get("environment") if resource["type"] == COMMAND_TYPE else None
            if environment and TASK in environment:
                stdin, stdout = _text(outputs.get("stdin")), _text(outputs.get("stdout"))
                ok, upstream = Outcome.read(stdout).ok, _text(environment.get(UPSTREAM))
                step = Step(request_in(environment), int(environment[ATTEMPT]), ok, stdin, stdout, upstream)
                key = environment[TASK], urn.split("::", 3)[3]
                # A host that has joined in another role has two Commands, until a run succeeds.
                twin = self.steps.get(key) if key[0] == JoinNode.kind else None
                self.steps[key] = max(step, twin, key=_life) if twin else step

    def last_request(self, kind: type[TaskT], name: str) -> TaskT | None:
        step = self.steps.get((kind.kind, name))
        return kind.model_validate_json(step.request) if step else None

    def _steps_of(self, kind: str) -> list[Step]:
        return [step for (its_kind, _), step in self.steps.items() if its_kind == kind]

    def _requests(self, kind: type[TaskT]) -> list[TaskT]:
        return [kind.model_validate_json(step.request) for step in self._steps_of(kind.kind)]

    def _finished(self, kind: type[TaskT]) -> list[TaskT]:
        return [kind.model_validate_json(step.request) for step in self._steps_of(kind.kind) if step.ok]

    def printed(self, kind: type[Task], name: str) -> str | None:
        step = self.steps.get((kind.kind, name))
        return step.stdout if step else None

    def secrets_of(self, member: str) -> dict[str, str]:
        """As it was last given them."""
        return dict(json.loads(self.steps[JoinNode.kind, member].stdin))

    def has(self, type_token: str, name: str) -> bool:
        return (type_token, name) in self._present

    def existing_cluster(self, likely: str) -> str | None:
        """The name under which a whole site has reached someone else's cluster. A program may reach others too."""
        if (IdentifyCluster.kind, IDENTIFY_NAME) not in self.steps:
            return None
        names = [name for kind, name in self._present if kind == _PROVIDER_TYPE]
        ours = [name for name in names if self.outputs_of(_PROVIDER_TYPE, name).get("clusterIdentifier") == name]
        return likely if likely in ours else min(ours, default=None)

    def outputs_of(self, type_token: str, name: str) -> dict[str, Any]:
        return dict(self._present.get((type_token, name), {}).get("outputs") or {})

    @cached_property
    def members(self) -> dict[str, WantedNode]:
        """The nodes that have joined and not left, as they last finished a change."""
        nodes = (_as_it_runs(step) for step in self._steps_of(JoinNode.kind) if step.ok)
        # A run that fails deletes nothing, so the Command of a node that has left may still be there.
        return {node.name: node for node in nodes if node.life > self.ended_lives.get(node.name, -1)}

    @cached_property
    def departures(self) -> dict[str, LeaveCluster]:
        return {task.node.name: task for task in self._finished(LeaveCluster)}

    @cached_property
    def ended_lives(self) -> dict[str, int]:
        return {name: task.node.life for name, task in self.departures.items()}

    @cached_property
    def machines(self) -> dict[str, Built]:
        identities, releases = self._machines_of(MakeIdentity), self._machines_of(ReleaseMachine)
        built = {name: Built(machine, "gone") for name, machine in releases.items()}
        locks = self._machines_of(LockMachine)
        for name, machine in identities.items():
            if releases.get(name) == machine:
                built[name] = Built(machine, "released")
            elif locks.get(name) == machine:
                urn, _ = json.loads(self.steps[LockMachine.kind, lock_name(name)].upstream)
                spent = name in self.departures and self.departures[name].generation == machine.generation
                built[name] = Built(machine, "booted" if urn in self._urns else "vanished", spent)
            else:
                built[name] = Built(machine, "asked")
        return built

    def _machines_of(self, task: type[MachineTask]) -> dict[str, Machine]:
        return {each.machine.name: each.machine for each in self._requests(task)}

    @cached_property
    def host_keys(self) -> dict[str, str]:
        """The machines' public ones, as the secrets that their logins name."""
        identities = {name: self.printed(MakeIdentity, identity_name(name)) for name in self.machines}
        return {HOST_KEYS + name: json.loads(text)["public"] for name, text in identities.items() if text}

    def with_machines(self, site: Site, is_ours: Callable[[Machine], bool] = lambda _: True) -> Site:
        built = {name: each for name, each in self.machines.items() if is_ours(each.machine)}
        return with_machines(site, built, self.members)

    def ledger(self, owner: str) -> Ledger:
        step = self.steps.get((LEDGER_KIND, ledger_name(owner)))
        return Ledger.model_validate_json(step.request) if step else Ledger()

    def plan(
        self,
        owner: str,
        site: Site,
        wanted: Mapping[str, WantedNode],
        job: Job | None,
        is_ours: Callable[[WantedNode], bool] = lambda _: True,
    ) -> Plan:
        members = {name: node for name, node in self.members.items() if name in wanted or is_ours(node)}
        unread: list[Finding] = []
        plan = plan_change(
            site, members, with_script_digests(wanted, unread), self.ledger(owner), self.ended_lives, job
        )
        plan.findings.extend([*unread, *missing_authorities(site.ca_files)])
        if plan.ledger.rotations.tokens != self.tokens_handed_over(owner):
            plan.findings.extend(refuse_holds(plan.held))
        return plan

    @cached_property
    def restores(self) -> int:
        return sum(Ledger.model_validate_json(step.request).restores for step in self._steps_of(LEDGER_KIND))

    def tokens_handed_over(self, owner: str) -> int:
        """The last rotation whose tokens have reached every host."""
        done = self.last_request(RotateTokens, rotation_name(owner))
        return done.rotation if done else 0

    @cached_property
    def pool_sources(self) -> dict[str, str]:
        """The live pools whose nodes are not our hosts."""
        marked = [task.pool for task in self._finished(MarkNodes)]
        launched = [task.pool for task in self._finished(RequireKarpenter) if self.has(NODE_POOL_TYPE, task.pool)]
        return dict.fromkeys(marked, "nodes") | dict.fromkeys(launched, "karpenter")

    @cached_property
    def services(self) -> dict[str, Footprint]:
        return {f"{task.namespace}/{task.name}": task.footprint for task in self._requests(AwaitService)}

    @cached_property
    def releases(self) -> dict[str, str]:
        """The namespace of each of our Helm releases, by the name that Helm knows."""
        tasks = (self.last_request(ReclaimRelease, f"{name}/reclaim") for name in self._releases)
        return {task.release: task.namespace for task in tasks if task}

    def live_gpus(self, operator: str) -> LiveGpus:
        survey = self.last_request(SurveyOperators, f"{operator}/survey")
        configs, asked = (survey.sharing, survey.modes) if survey else (Configs(), Modes())
        marked = self._finished(MarkNodes)
        sources = {task.pool: "preinstalled" if DRIVER_LABEL in task.labels else "operator" for task in marked}
        modes = applied_modes(asked, self._releases.get(operator))
        layouts: dict[str, dict[str, Layout]] = {}
        formers, failed = dict[tuple[str, str], str](), set[tuple[str, str]]()
        for step in self._steps_of(AwaitGpus.kind):
            task = AwaitGpus.model_validate_json(step.request)
            if task.node in self.ended_lives and task.node not in self.members:
                continue  # a run that fails deletes nothing, not even the step of a node that has left
            layout, unit = task.layout or Layout(), task.node or EACH_NODE
            if task.layout is not None and not step.ok:
                layout = any_of(configs, layout.allocation)
                failed.add((task.pool, unit))
            if task.former:
                formers[task.pool, unit] = task.former
            layouts.setdefault(task.pool, {}).update(task.launched or {unit: layout})
        modes = modes.model_copy(update={"node_sources": sources})
        return LiveGpus(configs, modes, layouts, self.chart_versions.get(operator, ""), formers, frozenset(failed))


def _as_it_runs(step: Step) -> WantedNode:
    node, version = JoinNode.model_validate_json(step.request).node, Outcome.read(step.stdout).version
    return node.model_copy(update={"version": version}) if version else node


def _life(step: Step) -> int:
    return JoinNode.model_validate_json(step.request).node.life


def ledger_name(owner: str) -> str:
    return f"{owner}/ledger"


def rotation_name(owner: str) -> str:
    return f"{owner}/rotate-tokens"


def identity_name(machine: str) -> str:
    return f"{machine}/identity"


def lock_name(machine: str) -> str:
    return f"{machine}/lock"


def _text(value: object) -> str:
    return str(revealed(value) or "")
