"""A cluster's tokens: those that its servers use, and how they are replaced."""

import csv
import io
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from gpuyard.host.claim import read_claim, record, tokens_digest
from gpuyard.host.files import data_dir_of, effective_config, read_config_files, read_file, write_file
from gpuyard.host.shell import Shell
from gpuyard.render.node_files import CONFIG_FILE, with_settings
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.rke2 import token_password
from gpuyard.waiting import Failure, Report


def tokens_in_use(shell: Shell, config: Mapping[str, Any]) -> dict[str, str]:
    """From the files that a server writes, wherever its config took them from."""
    files = {SERVER_TOKEN: "token", AGENT_TOKEN: "agent-token"}
    found = {
        key: token_password(read_file(shell, f"{data_dir_of(config)}/server/{name}")) for key, name in files.items()
    }
    return found | {AGENT_TOKEN: found[AGENT_TOKEN] or found[SERVER_TOKEN]}


def tokens_of_our_server(shell: Shell, cluster: str) -> dict[str, str] | None:
    """Those that an earlier state gave this host."""
    shell.require_root()
    claim = read_claim(shell)
    if not (claim and (claim.cluster, claim.role) == (cluster, "server")):
        return None
    config = effective_config(read_config_files(shell))
    if not (config.get("token") and config.get("agent-token")):
        return None
    return {SERVER_TOKEN: config["token"], AGENT_TOKEN: config["agent-token"]}


def rotate_in_cluster(servers: Mapping[str, Shell], secrets: Mapping[str, str], report: Report) -> None:
    """No server's claim has the new tokens before etcd has them, and a request that is sent twice does no harm."""
    claims = (read_claim(shell) for shell in servers.values())
    if any(claim and claim.tokens == tokens_digest("server", secrets) for claim in claims):
        return
    name = min(servers)
    report(f"rotating the tokens on {name}")
    config, entry = effective_config(read_config_files(servers[name])), io.StringIO()
    csv.writer(entry, lineterminator="").writerow([secrets[AGENT_TOKEN], "node", "node", "rke2:agent"])

    def send(password: str) -> None:
        request = {"user": f"server:{password}", "data": json.dumps({"newToken": secrets[SERVER_TOKEN]})}
        lines = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in request.items())
        payload = io.BytesIO(lines.encode())
        servers[name].run(
            "rotate_token.sh", payload=payload, data_dir=data_dir_of(config), agent_entry=entry.getvalue()
        )

    try:
        send(str(config.get("token")))
    except Failure as failure:
        if "error: 401" not in str(failure):
            raise Failure(f"{name} did not rotate the token: {failure}") from None
        send(secrets[SERVER_TOKEN])  # it has taken the new one in a run that was cut short


def hand_over(shell: Shell, cluster: str, secrets: Mapping[str, str]) -> None:
    """Long before its turn in the roll, so that the node can start if it is rebooted meanwhile."""
    claim = read_claim(shell)
    if claim is None or claim.cluster != cluster or claim.tokens == tokens_digest(claim.role, secrets):
        return
    server = {"token": secrets.get(SERVER_TOKEN), "agent-token": secrets[AGENT_TOKEN]}
    tokens = server if claim.role == "server" else {"token": secrets[AGENT_TOKEN]}
    text = read_file(shell, CONFIG_FILE)
    old = effective_config({CONFIG_FILE: text})
    if claim.role == "server" and old.get("token") != tokens["token"]:
        # Older snapshots can be restored only with the tokens of their time.
        folder = f"{data_dir_of(old)}/server/tokens-until-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
        for key in tokens:
            write_file(shell, f"{folder}/{key}", f"{old.get(key)}\n")
    write_file(shell, CONFIG_FILE, with_settings(text, tokens))
    record(shell, claim, tokens=tokens_digest(claim.role, secrets), outdated=True)
