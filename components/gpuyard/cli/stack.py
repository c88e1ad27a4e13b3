"""A deployed stack, through the pulumi command."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from gpuyard.change.jobs import JOB_VARIABLE, Job
from gpuyard.change.plan import Plan
from gpuyard.cli.trust import trusting
from gpuyard.kube.api import Api
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.rendering import Rendering, render_site
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.render.validation import check_document
from gpuyard.site import ExistingCluster, SecretRef, Site, SiteError
from gpuyard.site.findings import errors_in
from gpuyard.site.parse import parse_site
from gpuyard.site.rke2 import token_password
from gpuyard.site.source import SECRETS_KEY, find_site, project_folder, read_site, stack_folder
from gpuyard.tasks.cluster import FetchKubeconfig
from gpuyard.tasks.history import History
from gpuyard.tasks.tokens import MakeTokens
from gpuyard.waiting import Failure, redacted

_NO_STATE = "It needs `pulumi login`, a stack that has been through `pulumi stack init`, and the key to its secrets"


class Stack:
    def __init__(self, site: str) -> None:
        self.name, self._file = site, Path(site).resolve() if Path(site).is_file() else None
        if self._file:
            if not (match := re.fullmatch(r"Pulumi\.(.+)\.ya?ml", self._file.name)):
                raise Failure(f"{site} does not say which stack it is deployed as. Give the stack's name.")
            self.name = match[1]
        self.project = project_folder(self._file.parent if self._file else Path.cwd())
        if self._file and self._file != (real := (stack_folder(self.project) / self._file.name).resolve()):
            raise Failure(f"Pulumi would read {real}, and not {site}. Give that file, or the stack's name.")

    @cached_property
    def site(self) -> Site:
        source = read_site(self._file or find_site(self.name))
        rendering, findings = check_document(source.document, source.secret_names)
        if (errors := errors_in([*source.findings, *findings])) or rendering is None:
            raise SiteError(errors)
        # Which machines there are depends on which there were.
        return self.history.with_machines(rendering.site) if rendering.site.machine_providers else rendering.site

    @cached_property
    def resources(self) -> list[dict[str, Any]]:
        return list(self.export("--show-secrets")["deployment"].get("resources") or ())

    @cached_property
    def history(self) -> History:
        return History({resource["urn"]: resource for resource in self.resources})

    @cached_property
    def rendering(self) -> Rendering:
        rendering = render_site(self.site, self.history.members, live=self.history.live_gpus(RELEASE_NAME))
        if errors := errors_in(rendering.findings):
            raise SiteError(errors)
        return rendering

    @cached_property
    def secrets(self) -> dict[str, str]:
        """The site's own, and the tokens where they are known."""
        entry = json.loads(self.read("config", "--json", "--show-secrets")).get(SECRETS_KEY) or {}
        try:
            secrets = {name: str(value) for name, value in json.loads(entry.get("value") or "{}").items()}
        except (ValueError, AttributeError):
            raise Failure(f"{SECRETS_KEY} must be a map. Set each with `--path {SECRETS_KEY}.NAME`.") from None
        tokens: dict[str, str] = json.loads(self.history.printed(MakeTokens, f"{self.site.name}/tokens") or "{}")
        if rke2 := self.site.rke2:
            given = {SERVER_TOKEN: rke2.token, AGENT_TOKEN: rke2.agent_token}
            tokens |= {key: token_password(secrets[ref.secret]) for key, ref in given.items() if ref}
        return secrets | tokens | self.history.host_keys

    def plan(self, job: Job) -> Plan:
        """Raises whatever would refuse the job."""
        plan = self.history.plan(self.site.name, self.site, self.rendering.nodes, job)
        if errors := errors_in(plan.findings):
            raise SiteError(errors)
        return plan

    def api(self) -> Api:
        if self.site.existing_cluster:
            return existing_api(self.site.existing_cluster, self.secrets)
        if (kubeconfig := self.history.printed(FetchKubeconfig, f"{self.site.name}/kubeconfig")) is None:
            raise Failure(f"the stack {self.name} has no cluster yet. Run `pulumi up`.")
        return Api(kubeconfig=kubeconfig)

    def report(self, line: str) -> None:
        print(redacted(line, self.secrets), flush=True)

    def export(self, *options: str) -> dict[str, Any]:
        return dict(json.loads(self.read("stack", "export", *options)))

    def edit_state(self, edit: Callable[[dict[str, Any]], None]) -> None:
        """`edit` is given each resource."""
        state = self.export()
        before = json.dumps(state)
        for resource in state["deployment"].get("resources") or ():
            edit(resource)
        if (after := json.dumps(state)) != before:
            self.read("stack", "import", stdin=after)

    def read(self, *arguments: str, stdin: str | None = None) -> str:
        result = self._pulumi(arguments, stdout=subprocess.PIPE, input=stdin)
        if result.returncode:
            raise Failure(f"`pulumi {' '.join(arguments[:2])}` failed for the stack {self.name}. {_NO_STATE}.")
        return str(result.stdout)

    def call(self, *arguments: str, job: Job | None = None) -> bool:
        with trusting(self._ca_files()) as trust:
            environment = os.environ | trust | ({JOB_VARIABLE: job} if job else {})
            return self._pulumi(arguments, env=environment).returncode == 0

    def quietly(self, *arguments: str, **variables: str) -> tuple[bool, str]:
        """Whether it passed, and its complaints."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with trusting(self._ca_files()) as trust:
            result = self._pulumi(arguments, env=os.environ | trust | variables, **streams)
        return result.returncode == 0, str(result.stderr)

    def _ca_files(self) -> tuple[str, ...]:
        """Without the state, and whatever faults the site has: the program tells those."""
        site = parse_site(read_site(self._file or find_site(self.name)).document).site
        return site.ca_files if site else ()

    def _pulumi(self, arguments: tuple[str, ...], **options: Any) -> subprocess.CompletedProcess[str]:
        """Pulumi keeps the terminal, to ask for a passphrase and to say what is wrong."""
        try:
            return subprocess.run(
                ["pulumi", *arguments, f"--stack={self.name}"], cwd=self.project, text=True, **options
            )
        except FileNotFoundError:
            raise Failure("pulumi is not on PATH. Install it: this command needs the stack's state.") from None


def existing_api(cluster: ExistingCluster, secrets: Mapping[str, str]) -> Api:
    if isinstance(cluster.kubeconfig, SecretRef):
        return Api(kubeconfig=secrets[cluster.kubeconfig.secret], context=cluster.context)
    return Api(path=cluster.kubeconfig, context=cluster.context)
