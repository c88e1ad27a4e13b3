"""Turns a plan into Commands. Their dependencies are the plan's order."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence

import pulumi
from pulumi_command import local

from gpuyard.change.notices import notices
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.resources.admin_login import Login
from gpuyard.resources.machines.machine_set import MachineSet
from gpuyard.resources.node import Node
from gpuyard.resources.run import After, Run, Secrets, failures_of, record
from gpuyard.resources.secrets import named_by
from gpuyard.site import HostSsh, Site
from gpuyard.tasks.cluster import TakeCensus, TakeSnapshot
from gpuyard.tasks.history import LEDGER_KIND, ledger_name, rotation_name
from gpuyard.tasks.nodes import JoinNode, LeaveCluster
from gpuyard.tasks.tokens import RotateTokens


class Fleet:
    """The nodes of one owner: a whole cluster, or a component that is used `alone`. Making it runs the guards."""

    def __init__(
        self,
        run: Run,
        name: str,
        owner: pulumi.Resource,
        site: Site,
        wanted: Mapping[str, WantedNode],
        is_ours: Callable[[WantedNode], bool],
        secrets: Secrets | None = None,
        *,
        alone: bool = False,
    ) -> None:
        self._alone = alone
        self._run, self._name, self._owner, self._site = run, name, owner, site
        self._former = {key: task for key, task in run.previous.departures.items() if is_ours(task.node)}
        self.plan = run.previous.plan(name, site, wanted, run.job, is_ours)
        run.enforce(self.plan.findings)
        run.enforce(notices(self.plan))
        self.ledger = self._ledger()
        self._machines = MachineSet(run, owner, site, secrets or {}, self.ledger)
        if run.job == "machines":
            self._machines.stop_once_booted()
        self._leaves: dict[str, pulumi.Resource] = {}
        self.nodes: dict[str, Node] = {}
        self.commands: list[pulumi.Resource] = []
        self._servers_done = False

    @property
    def host_keys(self) -> Secrets:
        return self._machines.host_keys

    def build(
        self, parent_of: Callable[[WantedNode], pulumi.Resource], secrets: Secrets, login: Login, after: After = ()
    ) -> None:
        self._parent_of, self._secrets, self._login = parent_of, secrets, login
        plan = self.plan
        last = self._chain(plan.lost, [self.ledger, *after])
        last = self._rotate_tokens(self._snapshot("snapshot", "gpuyard-roll", plan.ledger.rolls, last))
        everyone = plan.nodes | plan.leaving
        of_servers = [n for n, wave in enumerate(plan.roll, 1) if everyone[wave[0]].role == "server"]
        last = self._chain(plan.roll[: (split := max(of_servers, default=0))], last)
        # No snapshot from before can be restored with the new token.
        last = self._snapshot("snapshot-with-new-tokens", "gpuyard-tokens", plan.ledger.rotations.tokens, last)
        if plan.roll[split:]:
            self._settle(last)
            self._chain(plan.roll[split:], last)

        # etcd takes one new member at a time; workers join in parallel.
        rest = [node for name, node in plan.nodes.items() if name not in self.nodes]
        last = self._chain([[node.name] for node in rest if node.role == "server"], last)
        self._settle(last)
        self._chain([[node.name for node in rest if node.role == "agent"]], self._census(last))
        self._chain(plan.absent, [*self.commands, *self._successors_joined()])
        self._remember_departures()
        self._machines.release(self._leaves)
        self._run.guard([self.ledger, *self.commands] if plan.machines.kept else ())

    def logins(self, names: Iterable[str]) -> dict[str, HostSsh]:
        return self._site.logins(sorted(names))

    def _settle(self, after: After) -> None:
        self._servers_done = True
        self._login.secrets(after, True)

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
            secrets |= self._login.secrets(after, self._servers_done)
        task, parent = JoinNode(node=wanted, access=self._login.access), self._parent_of(wanted)
        command = self._run.command(name, task, parent, secrets=secrets, depends_on=after, frozen=held)
        self.nodes[name] = Node(wanted, command, held)
        if wanted.role == "agent":
            self._run.judge(command)
        return command

    def _leave(self, name: str, after: After) -> local.Command:
        site, machines = self._site, self.plan.machines
        machine = machines.released.get(name) or machines.kept.get(name)
        task = LeaveCluster(
            node=self.plan.leaving[name],
            access=self._login.access,
            lost=name in self.plan.dead,
            servers=tuple(sorted(site.hosts[server].address for server in site.servers)),
            generation=machine.generation if machine else None,
        )
        secrets = {**named_by(task.node.ssh, self._secrets), **self._login.secrets(after, self._servers_done)}
        command = self._run.command(f"{name}/leave", task, self._owner, secrets=secrets, depends_on=after)
        self._leaves[name] = command
        return command

    def _successors_joined(self) -> After:
        """A worker's failed join lets the run go on, and a bad image must not empty a pool."""
        if not self._site.machine_groups:
            return ()
        successors = [self.nodes[name].command for name in sorted(self.plan.successors)]
        return [self._run.verdict(f"{self._name}/successors", self._owner, failures_of(successors))]

    def _remember_departures(self) -> None:
        """They stay while their hosts are in the catalogue, and say that a host's next life is a new one."""
        machines = self.plan.machines.released.keys() | self.plan.machines.gone.keys()
        for name, task in self._former.items():
            if (name in self._site.hosts or name in machines) and name not in self.plan.leaving:
                self._run.command(f"{name}/leave", task, self._owner, frozen=True)

    def _ledger(self) -> local.Command:
        ledger = self._run.previous.ledger(self._name) if self._run.job == "machines" else self.plan.ledger
        content = json.dumps(ledger.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        return record(ledger_name(self._name), LEDGER_KIND, content, pulumi.ResourceOptions(parent=self._owner))

    def _snapshot(self, step: str, prefix: str, number: int, after: After) -> After:
        if not (number and self._site.servers):
            return after
        name = f"{self._name}/{step}"
        task = TakeSnapshot(name=f"{prefix}-{number}", servers=self.logins(self._site.servers))
        before = self._run.previous.last_request(TakeSnapshot, name)
        taken = before is not None and before.name == task.name
        secrets = named_by(task, self._secrets)
        return [self._run.command(name, task, self._owner, secrets=secrets, depends_on=after, frozen=taken)]

    def _rotate_tokens(self, after: After) -> After:
        if not (rotation := self.plan.ledger.rotations.tokens):
            return after
        name, live = rotation_name(self._name), self.plan.nodes.keys() & self._run.previous.members.keys()
        servers = live.intersection(self._site.servers)
        task = RotateTokens(
            cluster=self._site.name, rotation=rotation, servers=self.logins(servers), agents=self.logins(live - servers)
        )
        tokens = {key: self._secrets[key] for key in (AGENT_TOKEN, *([SERVER_TOKEN] if servers else ()))}
        done = self._run.previous.tokens_handed_over(self._name) == rotation
        secrets = named_by(task, self._secrets) | tokens
        return [self._run.command(name, task, self._owner, secrets=secrets, depends_on=after, frozen=done)]

    def _census(self, after: After) -> After:
        """Once, before the first worker joins. A pool that is used alone cannot tell which hosts are unused."""
        name, previous = f"{self._name}/census", self._run.previous
        unused = tuple(sorted(self._site.hosts.keys() - self.plan.nodes.keys() - self.plan.leaving.keys()))
        unused = tuple(host for host in unused if host not in self._site.servers and not self._site.hosts[host].hold)
        done = previous.last_request(TakeCensus, name) is not None
        has_workers = any(member.role == "agent" for member in previous.members.values())
        if not (done or (unused and not self._alone and not has_workers)):
            return after
        task, secrets = TakeCensus(access=self._login.access, unused=unused), self._login.secrets(after, True)
        return [*after, self._run.command(name, task, self._owner, secrets=secrets, depends_on=after, frozen=done)]
