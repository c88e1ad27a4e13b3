"""The user's own scripts, which are files of the machine that runs Pulumi."""

import codecs
from collections.abc import Mapping
from pathlib import Path

from gpuyard.host.claim import digest
from gpuyard.host.files import write_file
from gpuyard.host.proxy import Route
from gpuyard.host.shell import Shell
from gpuyard.render.host_setup import Script
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Finding
from gpuyard.site.fields import seconds
from gpuyard.waiting import Failure, Report

_ON_THE_HOST = "/var/lib/gpuyard/script"


def with_script_digests(nodes: Mapping[str, WantedNode], findings: list[Finding]) -> dict[str, WantedNode]:
    """So that an edit to a script is a change to its nodes."""
    scripts: dict[str, Script] = {}

    def stamped(node: WantedNode) -> WantedNode:
        for index, script in enumerate(node.setup.scripts):
            if script.path not in scripts:
                try:
                    scripts[script.path] = Script(path=script.path, digest=_digest(_read(script.path)))
                except Failure as failure:
                    place, scripts[script.path] = ("nodePools", str(node.pool), "prepare", "scripts", index), script
                    findings.append(Finding(place, str(failure), "A relative path starts at Pulumi.yaml", script.path))
        setup = node.setup.model_copy(update={"scripts": tuple(scripts[each.path] for each in node.setup.scripts)})
        return node.model_copy(update={"setup": setup})

    return {name: stamped(node) if node.setup.scripts else node for name, node in nodes.items()}


def read_scripts(node: WantedNode) -> list[str]:
    texts = []
    for script in node.setup.scripts:
        texts.append(_read(script.path))
        if _digest(texts[-1]) != script.digest:
            raise Failure(f"{script.path} has changed since this run began. Run again.")
    return texts


def run_scripts(shell: Shell, node: WantedNode, texts: list[str], route: Route, report: Report) -> None:
    allowed = seconds(node.setup.script_timeout)
    for script, text in zip(node.setup.scripts, texts, strict=True):
        report(f"running {script.path}")
        write_file(shell, _ON_THE_HOST, text)
        values = {"file": _ON_THE_HOST, "name": script.path, "node": node.name, "seconds_allowed": str(allowed)}
        shell.run("user_script.sh", payload=None, seconds=allowed + 60, **values, **route)


def _read(path: str) -> str:
    """However an editor or a checkout has saved it, it is the same script."""
    try:
        content = Path(path).expanduser().read_bytes()
        wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").rstrip("\n") + "\n"
    except OSError as error:
        raise Failure(f"the script cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise Failure("the script is not UTF-8 text") from None


def _digest(text: str) -> str:
    return digest(text)[:16]
