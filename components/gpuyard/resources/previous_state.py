"""The stack's state before this run, which the engine gives only through a call that no SDK wraps."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import pulumi
from pulumi.runtime.sync_await import _sync_await
from pulumi_command import local

from gpuyard.change.ledger import Ledger
from gpuyard.render.karpenter import NODE_POOL_TYPE
from gpuyard.render.nodes import WantedNode
from gpuyard.tasks.nodes import JoinNode, LeaveCluster
from gpuyard.tasks.pools import MarkNodes, RequireKarpenter
from gpuyard.tasks.protocol import ATTEMPT, REQUEST, TASK, Outcome, Task

LEDGER_KIND = "ledger"
TaskT = TypeVar("TaskT", bound=Task)


@dataclass(frozen=True)
class Step:
    """A task as it was last run."""

    request: str
    attempt: int
    ok: bool


class PreviousState:
    def __init__(self, resources: dict[str, Any]) -> None:
        self._present = {(resource["type"], urn.split("::", 3)[3]) for urn, resource in resources.items()}
        self.steps: dict[tuple[str, str], Step] = {}
        for urn, resource in resources.items():
            outputs = resource.get("outputs") or {}
            environment = outputs.get("environment") if resource["type"] == "command:local:Command" else None
            if environment and TASK in environment:
                step = Step(environment[REQUEST], int(environment[ATTEMPT]), Outcome.read(outputs.get("stdout")).ok)
                key = environment[TASK], urn.split("::", 3)[3]
                # A host that has joined in another role has two Commands, until a run succeeds.
                twin = self.steps.get(key) if key[0] == JoinNode.kind else None
                self.steps[key] = max(step, twin, key=_life) if twin else step

    def last_request(self, kind: type[TaskT], name: str) -> TaskT | None:
        step = self.steps.get((kind.kind, name))
        return kind.model_validate_json(step.request) if step else None

    def has(self, type_token: str, name: str) -> bool:
        return (type_token, name) in self._present

    @cached_property
    def members(self) -> dict[str, WantedNode]:
        """The nodes that have joined and not left, as they last finished a change."""
        nodes = (JoinNode.model_validate_json(request).node for request in self._done(JoinNode.kind))
        # A run that fails deletes nothing, so the Command of a node that has left may still be there.
        return {node.name: node for node in nodes if node.life > self.ended_lives.get(node.name, -1)}

    @cached_property
    def departures(self) -> dict[str, LeaveCluster]:
        tasks = (LeaveCluster.model_validate_json(request) for request in self._done(LeaveCluster.kind))
        return {task.node.name: task for task in tasks}

    @cached_property
    def ended_lives(self) -> dict[str, int]:
        return {name: task.node.life for name, task in self.departures.items()}

    def ledger(self, name: str) -> Ledger:
        step = self.steps.get((LEDGER_KIND, name))
        return Ledger.model_validate_json(step.request) if step else Ledger()

    @cached_property
    def pool_sources(self) -> dict[str, str]:
        """The live pools whose nodes are not our hosts."""
        marked = (MarkNodes.model_validate_json(request) for request in self._done(MarkNodes.kind))
        launched = (RequireKarpenter.model_validate_json(request) for request in self._done(RequireKarpenter.kind))
        return {task.pool: "nodes" for task in marked} | {
            task.pool: "karpenter" for task in launched if self.has(NODE_POOL_TYPE, task.pool)
        }

    def _done(self, kind: str) -> list[str]:
        return [step.request for (its_kind, _), step in self.steps.items() if its_kind == kind and step.ok]


def _life(step: Step) -> int:
    return JoinNode.model_validate_json(step.request).node.life


def read_previous_state(anchor_name: str, parent: pulumi.Resource | None) -> PreviousState:
    # The call can crash the engine on an empty stack. A Command's output is known only once it is in the state;
    # its ID is no such sign, since the plugin makes one up in a preview.
    anchor = local.Command(anchor_name, create="echo anchor", opts=pulumi.ResourceOptions(parent=parent))
    if not _sync_await(anchor.stdout.is_known()):
        return PreviousState({})
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    result = pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", {"stackName": stack}).value
    return PreviousState((result or {}).get("outputs") or {})
