"""etcd snapshots on a server."""

from collections.abc import Mapping
from dataclasses import dataclass

from gpuyard.host.files import data_dir_of, effective_config, read_config_files
from gpuyard.host.shell import Shell, open_shell
from gpuyard.site import HostSsh
from gpuyard.waiting import Failure, Report


@dataclass(frozen=True, order=True)
class Snapshot:
    taken: int
    server: str
    name: str
    path: str
    size: int


def take_snapshot(name: str, servers: Mapping[str, HostSsh], secrets: Mapping[str, str], report: Report) -> str:
    """On the first of the servers that can, which it returns."""
    failures = []
    for server, login in sorted(servers.items()):
        report(f"saving {name} on {server}")
        try:
            with open_shell(login, secrets) as shell:
                shell.require_root()
                shell.run("snapshot.sh", seconds=900, name=name)
            return server
        except Failure as failure:
            failures.append(f"- {server}: {failure}")
    raise Failure("\n".join(["no server could take an etcd snapshot:", *failures]))


def snapshots_on(shell: Shell, server: str) -> list[Snapshot]:
    """From its disk, so RKE2 need not run."""
    config = effective_config(read_config_files(shell))
    folder = config.get("etcd-snapshot-dir") or f"{data_dir_of(config)}/server/db/snapshots"
    rows = (line.split(" ", 2) for line in shell.run("list_snapshots.sh", folder=str(folder)).splitlines())
    return sorted(Snapshot(int(taken), server, name, f"{folder}/{name}", int(size)) for taken, size, name in rows)
