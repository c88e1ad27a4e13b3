"""How the nodes' tasks get into their cluster."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Protocol

import pulumi

from gpuyard.kube.kubeconfig import expiry, for_site
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.resources.secrets import named_by
from gpuyard.site import Finding
from gpuyard.site.rke2 import API_PORT, server_url
from gpuyard.tasks.cluster import FetchKubeconfig
from gpuyard.tasks.protocol import KUBECONFIG_SECRET, Access

# From then on, each start of RKE2 renews its certificates.
_RENEWABLE = timedelta(days=120)


class Login(Protocol):
    @property
    def access(self) -> Access: ...

    def secrets(self, after: After, servers_done: bool) -> Secrets:
        """For a task that comes `after` these, and so perhaps after all of the live servers' changes."""


@dataclass(frozen=True)
class GivenLogin:
    access: Access
    given: Secrets

    def secrets(self, after: After, servers_done: bool) -> Secrets:
        return self.given


class AdminLogin:
    """The stored kubeconfig. It is fetched again only for a reason: while it is unknown, all in the cluster shows as
    changing."""

    access = Access()
    kubeconfig: pulumi.Output[str]

    def __init__(self, run: Run, owner: pulumi.Resource, fetch: FetchKubeconfig, secrets: Secrets) -> None:
        self._run, self._owner, self._fetch, self._secrets = run, owner, fetch, secrets
        self._name = f"{fetch.cluster}/kubeconfig"
        self._stored = run.previous.printed(FetchKubeconfig, self._name)
        before = run.previous.last_request(FetchKubeconfig, self._name)
        self._outdated = before is None or (before.endpoint, before.rotation) != (fetch.endpoint, fetch.rotation)

    def secrets(self, after: After, servers_done: bool) -> Secrets:
        if self._stored and self._outdated and not servers_done:
            moved = for_site(self._stored, self._fetch.cluster, server_url(self._fetch.endpoint, API_PORT))
            return {KUBECONFIG_SECRET: pulumi.Output.secret(moved)}
        if not hasattr(self, "kubeconfig"):
            due = not self._outdated and self._is_due()
            command = self._run.command(
                self._name,
                self._fetch,
                self._owner,
                secrets=named_by(self._fetch, self._secrets),
                depends_on=after if self._outdated else (),
                again=due,
                frozen=not (self._outdated or due),
            )
            self.kubeconfig = pulumi.Output.secret(command.stdout)
        return {KUBECONFIG_SECRET: self.kubeconfig}

    def _is_due(self) -> bool:
        ends = expiry(str(self._stored))
        if due := ends - datetime.now(UTC) < _RENEWABLE:
            reason = f"the stored kubeconfig expires on {ends:%Y-%m-%d}, so this run looks for a newer one"
            remedy = "If this warning stays, the servers' certificates end then too: `gpuyard rotate SITE certificates`"
            if ends < datetime.now(UTC):
                remedy = (
                    "If this warning stays, restart rke2-server by hand on each server: that renews its certificates"
                )
            self._run.enforce([Finding(("rke2",), reason, remedy, severity="warning")])
        return due
