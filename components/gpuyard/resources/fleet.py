"""Turns a plan into Commands. Their dependencies are the plan's order."""

import json
from collections.abc import Callable, Mapping, Sequence

import pulumi
from pulumi_command import local

from gpuyard.change.notices import notices
from gpuyard.change.plan import Plan, plan_change
from gpuyard.render.nodes import WantedNode
from gpuyard.resources.node import Node
from gpuyard.resources.previous_state import LEDGER_KIND
from gpuyard.resources.run import Run, Secrets
from gpuyard.resources.secrets import named_by
from gpuyard.site import Site
from gpuyard.tasks.cluster import TakeSnapshot
from gpuyard.tasks.nodes import JoinNode, LeaveCluster
from gpuyard.tasks.protocol import ATTEMPT, KUBECONFIG_SECRET, REQUEST, TASK

After = Sequence[pulumi.Resource]


class Fleet:
    """The nodes of one owner: a whole cluster, or a component that is used alone. Making it runs the guards."""

    def __init__(
        self,
        run: Run,
        name: str,
        owner: pulumi.Resource,
        site: Site,
        wanted: Mapping[str, WantedNode],
        is_ours: Callable[[WantedNode], bool],
    ) -> None:
        self._run, self._name, self._owner, self._site = run, name, owner, site
        previous = run.previous
        members = {key: node for key, node in previous.members.items() if key in wanted or is_ours(node)}
        self._former = {key: task for key, task in previous.departures.items() if is_ours(task.node)}
        self.plan: Plan = plan_change(site, members, wanted, previous.ledger(f"{name}/ledger"), previous.ended_lives)
        run.enforce(self.plan.findings)
        run.enforce(notices(self.plan))
        self.nodes: dict[str, Node] = {}
        self.commands: list[pulumi.Resource] = []

    def build(
        self,
        parent_of: Callable[[WantedNode], pulumi.Resource],
        secrets: Secrets,
        kubeconfig: Callable[[After], pulumi.Output[str]],
        after: After = (),
    ) -> None:
        """`kubeconfig` is first called with what it must wait for, if it has never been fetched."""
        self._parent_of, self._secrets, self._kubeconfig = parent_of, secrets, kubeconfig
        plan = self.plan
        last = self._chain(plan.lost, [self._ledger(), *after])
        last = servers_done = self._snapshot(last)
        for wave in plan.roll:
            last = self._chain([wave], last)
            if (plan.nodes | plan.leaving)[wave[0]].role == "server":
                servers_done = last

        # etcd takes one new member at a time; workers join in parallel.
        rest = [node for name, node in plan.nodes.items() if name not in self.nodes]
        servers_done = self._chain([[node.name] for node in rest if node.role == "server"], servers_done)
        kubeconfig(servers_done)
        self._chain([[node.name for node in rest if node.role == "agent"]], servers_done)
        self._chain(plan.absent, list(self.commands))
        self._remember_departures()

    def _chain(self, waves: Sequence[Sequence[str]], after: After) -> After:
        for wave in waves:
            after = [
                self._leave(name, after) if name in self.plan.leaving else self._join(name, after) for name in wave
            ]
            self.commands += after
        return after

    def _join(self, name: str, after: After) -> local.Command:
        wanted, held = self.plan.nodes[name], name in self.plan.held
        secrets = named_by(wanted, self._secrets)
        if wanted.role == "agent":
            secrets[KUBECONFIG_SECRET] = self._kubeconfig(after)
        parent = self._parent_of(wanted)
        command = self._run.command(name, JoinNode(node=wanted), parent, secrets=secrets, depends_on=after, frozen=held)
        self.nodes[name] = Node(wanted, command, held)
        if wanted.role == "agent":
            self._run.judge(command)
        return command

    def _leave(self, name: str, after: After) -> local.Command:
        task = LeaveCluster(node=self.plan.leaving[name], lost=self._site.hosts[name].state == "lost")
        secrets = named_by(task.node.ssh, self._secrets) | {KUBECONFIG_SECRET: self._kubeconfig(after)}
        return self._run.command(f"{name}/leave", task, self._owner, secrets=secrets, depends_on=after)

    def _remember_departures(self) -> None:
        """They stay while their hosts are in the catalogue, and say that a host's next life is a new one."""
        for name, task in self._former.items():
            if name in self._site.hosts and name not in self.plan.leaving:
                self._run.command(f"{name}/leave", task, self._owner, frozen=True)

    def _ledger(self) -> local.Command:
        """It runs nothing: its inputs are the record."""
        content = json.dumps(self.plan.ledger.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        environment = {TASK: LEDGER_KIND, REQUEST: content, ATTEMPT: "1"}
        options = pulumi.ResourceOptions(parent=self._owner)
        return local.Command(f"{self._name}/ledger", environment=environment, opts=options)

    def _snapshot(self, after: After) -> After:
        if not self.plan.ledger.rolls:
            return after
        site, name = self._site, f"{self._name}/snapshot"
        logins = {server: site.hosts[server].login(site.ssh) for server in site.servers if not site.hosts[server].hold}
        task = TakeSnapshot(name=f"gpuyard-roll-{self.plan.ledger.rolls}", servers=logins)
        before = self._run.previous.last_request(TakeSnapshot, name)
        taken = before is not None and before.name == task.name
        secrets = named_by(task, self._secrets)
        return [self._run.command(name, task, self._owner, secrets=secrets, depends_on=after, frozen=taken)]
