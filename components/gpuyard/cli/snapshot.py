"""gpuyard snapshot."""

import json
import re
import sys
from dataclasses import asdict
from datetime import UTC, datetime

from gpuyard.cli.live_site import require_own_servers, working_on
from gpuyard.cli.table import table
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.shell import open_shell
from gpuyard.host.snapshots import Snapshot, snapshots_on, take_snapshot
from gpuyard.waiting import Failure, redacted


def run(site: str, name: str | None, as_json: bool) -> int:
    """With no `name`, it only lists."""
    if name is not None and not re.fullmatch(r"[a-z0-9][-a-z0-9]{0,39}", name):
        raise Failure(f"{name!r} cannot name a snapshot. Use up to 40 lower-case letters, digits and hyphens.")
    with working_on(site) as stack:
        require_own_servers(stack)
        logins = stack.site.logins(stack.site.servers)

        def look(server: str) -> list[Snapshot]:
            with open_shell(logins[server], stack.secrets) as shell:
                shell.require_root()
                return snapshots_on(shell, server)

        if name is not None:
            server = take_snapshot(name, logins, stack.secrets, lambda line: print(line, file=sys.stderr))
            _show([each for each in look(server) if each.name.startswith(f"{name}-{server}-")][-1:], as_json)
            return 0
        found, failures = on_each(logins, look)
        if not found:
            require_all(failures, "no server could be asked", "Mend that, and run again")
        for failure in failures:
            print(f"warning: not listed: {redacted(failure, stack.secrets).removeprefix('- ')}", file=sys.stderr)
        _show(sorted(each for its in found.values() for each in its), as_json)
    return 0


def _show(snapshots: list[Snapshot], as_json: bool) -> None:
    if as_json:
        print(json.dumps([asdict(each) for each in snapshots], indent=2))
        return
    rows = [
        (
            each.name,
            each.server,
            f"{datetime.fromtimestamp(each.taken, UTC):%Y-%m-%d %H:%M}",
            f"{each.size / 2**20:.1f}",
        )
        for each in snapshots
    ]
    print(table([("SNAPSHOT", "SERVER", "TAKEN (UTC)", "MIB"), *rows]))
