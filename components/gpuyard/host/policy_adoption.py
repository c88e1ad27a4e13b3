"""Whether a running RKE2 has the site's private network and hardening already, since adoption restarts nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from gpuyard.faults import Fault
from gpuyard.host.claim import digest
from gpuyard.host.facts import Facts
from gpuyard.host.files import read_file
from gpuyard.host.policy_checks import obstacles, shortfalls
from gpuyard.host.shell import Shell
from gpuyard.render.firewall import RULE_FILES
from gpuyard.render.networks import contains, networks_in
from gpuyard.render.node_files import environment_file
from gpuyard.render.nodes import WantedNode
from gpuyard.render.private_network import REGISTRIES_FILE
from gpuyard.site import Proxy
from gpuyard.site.findings import some_of

_LATER = "Adopt it without that key, and add it afterwards, which restarts the node"


def policy_differences(shell: Shell, node: WantedNode, facts: Facts, files: Mapping[str, str]) -> Iterator[Fault]:
    """What the site does not mention stays the host's own."""
    yield from obstacles(node, facts)
    # A CA can be added under a running node.
    yield from (fault for fault in shortfalls(node, facts, _LATER) if fault.code != "trust-drift")
    if REGISTRIES_FILE in files:
        theirs, ours = (_registries(text, node) for text in (read_file(shell, REGISTRIES_FILE), files[REGISTRIES_FILE]))
        if other := sorted(key for key in {*theirs, *ours} if theirs.get(key) != ours.get(key)):
            reason = f"{REGISTRIES_FILE} and the site's registries differ in {some_of(other)}"
            yield Fault("adopt-config", reason, f"Say in registries what it runs with. Or: {_LATER.lower()}")
    if proxy := node.network.proxy:
        path = environment_file(node.role)
        yield from _proxy(_variables(read_file(shell, path)), _variables(files[path]), proxy)
    if facts.firewalld and any(facts.files.get(path) != digest(files[path]) for path in RULE_FILES if path in files):
        reason = "firewalld would have to be reloaded under its pods"
        yield Fault("adopt-config", reason, "Adopt it with hardening.firewall: keep, and write manage afterwards")


def _registries(text: str, node: WantedNode) -> dict[str, Any]:
    """Each setting by its place. With caFiles, a CA's file may have any name."""
    try:
        document = yaml.load(text, yaml.BaseLoader) or {}
        entries = [(part, name, its or {}) for part, named in document.items() for name, its in (named or {}).items()]
        found = {f"{part}.{name}.{key}": value for part, name, its in entries for key, value in its.items()}
        for place in [place for place in found if place.endswith(".tls") and node.network.authorities]:
            found[place] = {key: its for key, its in found[place].items() if key != "ca_file" and its != "false"}
    except (yaml.YAMLError, AttributeError):
        return {"its form": text}
    for place in [place for place in found if place.endswith(".endpoint")]:
        found[place] = [str(url).rstrip("/").removesuffix("/v2") for url in found[place]]
    return {place.replace("registry-1.docker.io", "docker.io"): value for place, value in found.items() if value}


def _variables(text: str) -> dict[str, str]:
    lines = (line.strip().partition("=") for line in text.splitlines())
    return {name.upper(): value.strip("\"' ") for name, _, value in lines if name.isidentifier()}


def _proxy(theirs: Mapping[str, str], ours: Mapping[str, str], proxy: Proxy) -> Iterator[Fault]:
    if theirs.get("HTTPS_PROXY", "").rstrip("/") != ours["HTTPS_PROXY"]:
        yield Fault("adopt-config", "it does not run with the site's proxy and login", _LATER)
        return
    ranges = networks_in(proxy.bypass)

    def is_covered(entry: str) -> bool:
        return entry.lstrip("*") in proxy.bypass or any(contains(ranges, each) for each in networks_in([entry]))

    entries = (entry.strip().lower() for entry in theirs.get("NO_PROXY", "").split(","))
    if lost := [entry for entry in entries if entry and not is_covered(entry)]:
        reason = f"it reaches {some_of(lost)} directly, and would go through the proxy after its next restart"
        yield Fault("adopt-config", reason, "Add those to proxy.bypass")
