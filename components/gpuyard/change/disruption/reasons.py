"""How a node differs from what it was, in words. Settings are named without their values, which may be secret."""

import json
from collections.abc import Iterator, Mapping

from gpuyard.render.firewall import RULE_FILES
from gpuyard.render.hardening import SYSCTL_FILE
from gpuyard.render.host_setup import HostSetup
from gpuyard.render.node_files import environment_file, settings, startup_settings
from gpuyard.render.nodes import WantedNode
from gpuyard.render.private_network import CA_FILE, REGISTRIES_FILE
from gpuyard.render.sharing import Layout
from gpuyard.site.findings import some_of


def restart_reasons(old: WantedNode, new: WantedNode) -> Iterator[str]:
    if old.version != new.version:
        yield f"RKE2 {old.version} to {new.version}"
    if keys := changed_keys(settings(old), settings(new)):
        yield f"RKE2's config: {keys}"
    for rotated in ("certificates", "tokens"):
        if getattr(old.rotations, rotated) != getattr(new.rotations, rotated):
            yield f"new {rotated}"
    yield from _setup_reasons(old.setup, new.setup)
    yield from _startup_reasons(old, new)


def _startup_reasons(old: WantedNode, new: WantedNode) -> Iterator[str]:
    before, after = startup_settings(old), startup_settings(new)

    def differ(*paths: str) -> bool:
        return any(before.get(path) != after.get(path) for path in paths)

    was, now = old.network, new.network
    if differ(REGISTRIES_FILE) and was.registries != now.registries:
        dumped = ({name: each.model_dump() for name, each in side.registries.items()} for side in (was, now))
        yield f"registries: {changed_keys(*dumped)}"
    if differ(CA_FILE):
        yield "other caFiles"
    if was.proxy and now.proxy and (entries := sorted({*was.proxy.bypass} ^ {*now.proxy.bypass})):
        yield f"what bypasses the proxy: {some_of(entries, 8)}"
    elif differ(environment_file(new.role)):
        yield f"the proxy {now.proxy.url}" if now.proxy else "no proxy"
    if differ(SYSCTL_FILE):
        yield f"hardening.cis {'on' if new.hardening.cis else 'off'}"
    if differ(*RULE_FILES, "firewalld"):
        same = old.hardening.firewall == new.hardening.firewall
        yield "the firewall's ports" if same else f"hardening.firewall: {new.hardening.firewall or 'unset'}"


def _setup_reasons(old: HostSetup, new: HostSetup) -> Iterator[str]:
    before, after = old.packages, new.packages
    if before and after:
        for name, key in {"driver": "version", "kernel modules": "modules", "container toolkit": "toolkit"}.items():
            if getattr(before, key) != getattr(after, key):
                yield f"{name} {getattr(before, key)} to {getattr(after, key)}"
    elif before or after:
        yield f"driver {after.version} from packages" if after else "the driver no longer comes from packages"
    for name, part in {"kernel arguments": "kernel_args", "prepare.scripts": "scripts"}.items():
        if old.record.get(part) != new.record.get(part):
            yield f"other {name}"


def surely_reboots(old: HostSetup, new: HostSetup) -> bool:
    """Whatever else prepares a host, only the host can tell: a branch may hold the version that it has."""
    before, after = old.packages, new.packages
    if before and after:
        parts = zip(before.version.split("."), after.version.split("."), strict=False)
        if before.modules != after.modules or any(one != other for one, other in parts):
            return True
    return set(old.kernel_args) != set(new.kernel_args)


def live_reasons(old: WantedNode, new: WantedNode) -> Iterator[str]:
    if old.pool != new.pool:
        yield f"pool {old.pool or '(none)'} to {new.pool or '(none)'}"
    if keys := changed_keys(old.labels, new.labels):
        yield f"labels: {keys}"
    if taints := sorted({taint.key for taint in set(old.taints) ^ set(new.taints)}):
        yield f"taints: {some_of(taints, 8)}"
    if charts := changed_keys(old.chart_values, new.chart_values):
        yield f"the values of {charts}, whose pods may restart"
    if (old.endpoint, old.vip) != (new.endpoint, new.vip):
        yield f"the endpoint {new.endpoint}"
    if old.hardening.rules and new.hardening.rules and old.hardening.rules.sets != new.hardening.rules.sets:
        yield "the networks that its firewall lets in"


def layout_reason(old: Layout, new: Layout) -> str:
    if "?" in "".join(old.labels.values()):
        return "its GPUs' layout, which the last run did not finish"
    return f"GPUs as {listed(new.resources)}"


def listed(resources: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(resources.items()))


def changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    def text(value: object) -> str:
        return json.dumps(value, sort_keys=True)

    return some_of(sorted(key for key in {*old, *new} if text(old.get(key)) != text(new.get(key))), 8)
