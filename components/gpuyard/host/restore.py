"""Brings a cluster back to a snapshot: one server is reset to it, and the others join that one."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpuyard.host.checks import preflight, refuse
from gpuyard.host.claim import Claim, digest, record
from gpuyard.host.facts import Facts, observe
from gpuyard.host.files import read_file, upload_file, write_file
from gpuyard.host.health import Health
from gpuyard.host.install import install_faults, install_staged, stage_rke2
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.policy import Policy
from gpuyard.host.proxy import route_of
from gpuyard.host.servers import admin_kubeconfig
from gpuyard.host.shell import Shell, locked_shell
from gpuyard.host.snapshots import snapshots_on
from gpuyard.host.steps import obsolete_files, stale_files
from gpuyard.kube.api import Api
from gpuyard.kube.restored import clear_stale_nodes
from gpuyard.render.node_files import CONFIG_FILE, node_files, with_settings
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import SERVER_TOKEN
from gpuyard.site.findings import suggest
from gpuyard.site.rke2 import SUPERVISOR_PORT, server_url
from gpuyard.waiting import Failure, Report

_RESET_SECONDS = 3600
# These are about joining the cluster as it is now.
_BESIDE_THE_POINT = ("cluster-exists", "port-closed", "endpoint-silent")
_HALF_DONE = (
    "The servers are stopped, each with the data that it had. Run the restore again; "
    "or, unless you lowered rke2.version for it, start rke2-server on each to go on without one."
)


@dataclass(frozen=True)
class Source:
    """A snapshot on a server or in S3, by `name`; or a `file` of this machine."""

    name: str
    file: Path | None = None
    in_s3: bool = False


@dataclass(frozen=True)
class _Host:
    node: WantedNode
    shell: Shell
    facts: Facts
    report: Report


@dataclass(frozen=True)
class Restore:
    nodes: Mapping[str, WantedNode]
    # Hosts of the catalogue that are no nodes now.
    gone: frozenset[str]
    held: frozenset[str]
    secrets: Mapping[str, str]
    report: Report

    def run(self, source: Source, confirm: Callable[[], None]) -> list[str]:
        """Nothing is stopped before `confirm` returns. The result has a line for each worker that failed."""
        with ExitStack() as locks:
            names = [name for name, node in self.nodes.items() if node.role == "server"]
            servers, failures = on_each(
                names, lambda name: locks.enter_context(self._prepared(name)), report=self.report, done="checked"
            )
            remedy = "Mend that, or give a dead server state: lost"
            require_all(failures, "nothing was changed, because not every server is fit", remedy)
            first, path = self._locate(source, servers)
            confirm()
            api = self._restore_servers(first, [host for host in servers.values() if host is not first], path, source)
        workers = [name for name, node in self.nodes.items() if node.role == "agent" and name not in self.held]
        return on_each(workers, lambda name: self._restart_worker(name, api), report=self.report)[1]

    @contextmanager
    def _prepared(self, name: str) -> Iterator[_Host]:
        node = self.nodes[name]
        with locked_shell(node.ssh, self.secrets) as shell:
            host = _Host(node, shell, observe(shell, node, {}), lambda line: self.report(f"{name}: {line}"))
            if node.role == "server" or host.facts.claim or shell.sudo_error:
                installs = host.facts.rke2_version != node.version
                faults = [
                    *preflight(node, host.facts, {}, False),
                    *(install_faults(node, host.facts) if installs else ()),
                ]
                refuse(fault for fault in faults if fault.code not in _BESIDE_THE_POINT)
                (policy := self._policy(host)).stage()
                if installs:
                    stage_rke2(shell, node, policy.route, host.report)
            yield host

    def _locate(self, source: Source, servers: Mapping[str, _Host]) -> tuple[_Host, str]:
        host = next(iter(servers.values()))
        if source.in_s3:
            return host, source.name
        if source.file:
            path = _copies(host.node)[0]
            host.report(f"uploading {source.file}")
            upload_file(host.shell, path, source.file, _RESET_SECONDS)
        else:
            found = {each.name: each for name, its in servers.items() for each in snapshots_on(its.shell, name)}
            if source.name not in found:
                remedy = suggest(source.name, found, "`gpuyard snapshot SITE --list` shows them; for S3, add --s3")
                raise Failure(f"no server has a snapshot named {source.name}, and it is no file here. {remedy}.")
            host, path = servers[found[source.name].server], found[source.name].path
        # RKE2 keeps the cluster's keys in etcd under a name that is made from the token.
        key = f"/bootstrap/{digest(self.secrets[SERVER_TOKEN])[:12]}"
        unpacked = _copies(host.node)[1]
        said = host.shell.run("check_snapshot.sh", seconds=900, file=path, unpacked=unpacked, bootstrap_key=key)
        return host, said.removesuffix("\n")

    def _restore_servers(self, first: _Host, others: list[_Host], path: str, source: Source) -> Api:
        for host in (first, *others):
            if host.facts.rke2_version:
                host.report("stopping RKE2 and its pods")
                host.shell.run("halt.sh", seconds=600, data_dir=host.node.data_dir, vip=host.node.virtual_address)
        own_config = read_file(first.shell, CONFIG_FILE)
        self._lay_down(first, None)
        first.report(f"restoring {source.name}")
        try:
            first.shell.run(
                "reset.sh",
                seconds=_RESET_SECONDS + 60,
                seconds_allowed=str(_RESET_SECONDS),
                data_dir=first.node.data_dir,
                snapshot=path,
                from_s3=str(source.in_s3).lower(),
            )
        except Failure as failure:
            if first.facts.etcd_data:
                write_file(first.shell, CONFIG_FILE, own_config)
            else:  # with no `server` it would found a cluster
                self._point_at(first, others[0].node.address if others else first.node.endpoint)
            raise Failure(f"{first.node.name} could not restore it: {failure}\n{_HALF_DONE}") from None
        first.shell.run("remove_files.sh", files="\n".join(_copies(first.node)))
        # Before any of them can come back with the old data, and claim the endpoint.
        for host in others:
            self._lay_down(host, first.node.address)
            host.shell.run("set_etcd_aside.sh", data_dir=host.node.data_dir)
        health = self._start(first)
        kubeconfig = admin_kubeconfig(first.shell, first.node.cluster, first.node.endpoint)
        api = Api(kubeconfig=kubeconfig, servers=[first.node.address])
        self._finish(first, health, api)
        rest = {name: node for name, node in self.nodes.items() if name not in self.held}
        clear_stale_nodes(api, rest, self.gone, first.node.name, self.report)
        for host in others:
            self._finish(host, self._start(host), api)
        health.await_endpoint(Api(kubeconfig=kubeconfig))
        return api

    def _restart_worker(self, name: str, api: Api) -> None:
        """Its kubelet has seen a later cluster than the snapshot's, and would wait for that. Its pods live on."""
        with self._prepared(name) as host:
            if host.facts.claim:
                self._lay_down(host, host.node.endpoint)
                self._finish(host, self._start(host), api)

    def _lay_down(self, host: _Host, joins: str | None) -> None:
        """RKE2 refuses a reset while it has a `server`."""
        node, shell = host.node, host.shell
        if host.facts.rke2_version != node.version:
            install_staged(shell, node)
        if host.facts.claim is None:
            record(shell, Claim.fulfilled(node, self.secrets), joined=False)
        files, policy = node_files(node, self.secrets.__getitem__), self._policy(host)
        stale = {path: text for path, text in stale_files(node, host.facts, files).items() if path != CONFIG_FILE}
        policy.write(stale, obsolete := obsolete_files(node, host.facts, files))
        policy.apply([*stale, *obsolete])
        self._point_at(host, joins)

    def _policy(self, host: _Host) -> Policy:
        return Policy(host.shell, host.node, host.facts, route_of(host.node, self.secrets), host.report)

    def _point_at(self, host: _Host, address: str | None) -> None:
        server = {"server": address and server_url(address, SUPERVISOR_PORT)}
        write_file(host.shell, CONFIG_FILE, with_settings(self._config_of(host), server))

    def _config_of(self, host: _Host) -> str:
        return node_files(host.node, self.secrets.__getitem__)[CONFIG_FILE]

    def _start(self, host: _Host) -> Health:
        host.report(f"starting RKE2 {host.node.version}")
        host.shell.run("start.sh", unit=host.node.unit)
        health = Health(host.shell, host.node, host.report)
        health.await_service()
        return health

    def _finish(self, host: _Host, health: Health, api: Api) -> None:
        health.await_node(api)
        write_file(host.shell, CONFIG_FILE, self._config_of(host))
        done, before = Claim.fulfilled(host.node, self.secrets), host.facts.claim
        if before and before.certificates != done.certificates:
            # A rotation that was under way is still due.
            done = done.model_copy(update={"certificates": before.certificates, "revision": before.revision})
        record(host.shell, done, restored=True)


def _copies(node: WantedNode) -> tuple[str, str]:
    return f"{node.data_dir}/gpuyard-uploaded-snapshot", f"{node.data_dir}/gpuyard-unpacked-snapshot"
