"""The tasks that make a cluster's tokens, and replace them."""

import json
import secrets
from contextlib import ExitStack

from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.shell import Shell, locked_shell, open_shell
from gpuyard.host.tokens import hand_over, rotate_in_cluster, tokens_of_our_server
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site import HostSsh
from gpuyard.tasks.protocol import Context, Task
from gpuyard.waiting import Failure


class MakeTokens(Task):
    """A cluster that has outlived its state keeps its tokens, which are looked for on the `servers`."""

    kind = "tokens"
    prints_secret = True

    cluster: str = ""
    servers: dict[str, HostSsh] = {}
    rotation: int = 0

    def perform(self, context: Context) -> str:
        def look(server: str) -> dict[str, str] | None:
            with open_shell(self.servers[server], context.secrets) as shell:
                return tokens_of_our_server(shell, self.cluster)

        results, failures = on_each(sorted(self.servers), look)
        if not (found := next(filter(None, results.values()), None)):
            require_all(failures, "cannot tell whether these servers run a cluster already", "Mend that, and run again")
        return json.dumps(found or {name: secrets.token_hex(32) for name in (SERVER_TOKEN, AGENT_TOKEN)})


class RotateTokens(Task):
    """Puts the new tokens in etcd and in every node's config. The roll then restarts each node."""

    kind = "rotate-tokens"

    cluster: str
    rotation: int
    servers: dict[str, HostSsh] = {}
    agents: dict[str, HostSsh] = {}

    def perform(self, context: Context) -> None:
        if self.servers and context.secrets[SERVER_TOKEN] == context.secrets[AGENT_TOKEN]:
            raise Failure("the new tokens are the same. Give the agents their own, or leave rke2.agentToken out.")
        with ExitStack() as locks:

            def lock(server: str) -> Shell:
                shell = locks.enter_context(locked_shell(self.servers[server], context.secrets))
                shell.require_root()
                return shell

            shells, failures = on_each(self.servers, lock)
            require_all(failures, "every server must take the new tokens", "Mend that, or give it state: lost")
            if shells:
                rotate_in_cluster(shells, context.secrets, context.report)
            for server, shell in shells.items():
                hand_over(shell, self.cluster, context.secrets)
                context.report(f"{server}: has the new tokens")

        def give(agent: str) -> None:
            with locked_shell(self.agents[agent], context.secrets) as shell:
                shell.require_root()
                hand_over(shell, self.cluster, context.secrets)

        remedy = "Mend that, or give it state: lost; then `pulumi up` finishes the rotation"
        _, failures = on_each(self.agents, give, report=context.report, done="has the new token")
        require_all(failures, "these workers have not got the new token", remedy)
