"""What a run really does to each node, beside what its plan has named."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gpuyard.kube.api import labels_of
from gpuyard.lab.twin import Lab
from gpuyard.lab.workloads import NAMESPACE, nodes_by_name, own_namespace, pod

Actions = dict[str, set[str]]

_UNIT_IS_STARTING = "7d4958e842da4a758f6c1cdc7b36dcc5"
_VISIBLE = ("join", "drain", "restart", "reboot", "leave")


@dataclass(frozen=True)
class Comparison:
    node: str
    planned: tuple[str, ...]
    # The plan says that these may happen.
    possible: tuple[str, ...]
    seen: tuple[str, ...]

    @property
    def agrees(self) -> bool:
        return set(self.planned) <= set(self.seen) <= {*self.planned, *self.possible}


def starts(lab: Lab, host: str) -> int:
    """How often RKE2 has been started on a host."""
    entries = lab.on_host(host, "journalctl", "--output=json", "--unit=rke2-*", f"MESSAGE_ID={_UNIT_IS_STARTING}")
    return len(entries.splitlines())


def boots(lab: Lab, host: str) -> int:
    return len(json.loads(lab.on_host(host, "journalctl", "--list-boots", "--output=json")))


def seen_during(lab: Lab, run: Callable[[], object], dead: Collection[str] = ()) -> Actions:
    """By node. A drain shows in a pod that was there. Karpenter's nodes come and go by themselves."""
    before = _fixed_nodes(lab)
    alive = before - set(dead)
    own_namespace(lab)
    for node in sorted(alive):
        witness = pod(f"on-{node}", {"nodeName": node, "tolerations": [{"operator": "Exists"}]})
        lab.run("kubectl", "apply", f"--namespace={NAMESPACE}", "--filename=-", stdin=json.dumps(witness))
    counts = _counts(lab, alive)
    run()
    after, now = _fixed_nodes(lab), _counts(lab, alive)
    witnessed = {each["spec"]["nodeName"] for each in lab.get("pods", f"--namespace={NAMESPACE}")["items"]}
    lab.run("kubectl", "delete", "pods", "--all", f"--namespace={NAMESPACE}", "--wait=false")
    nodes = {
        "join": after - before,
        "drain": alive - witnessed,
        "restart": {name for name in now if now[name][0] > counts[name][0]},
        "reboot": {name for name in now if now[name][1] > counts[name][1]},
        "leave": before - after,
    }
    return {name: its for name in before | after if (its := {action for action in nodes if name in nodes[action]})}


def compared(disruption: Mapping[str, Any], seen: Actions) -> list[Comparison]:
    """`disruption` is that of `gpuyard plan --json`."""
    planned, possible = Actions(), Actions()
    for change in (each for wave in disruption["waves"] for each in wave):
        (planned if change["certain"] else possible).setdefault(change["name"], set()).update(change["actions"])
        if "may-reboot" in change["actions"]:
            possible.setdefault(change["name"], set()).add("reboot")
    for effect in disruption["sideEffects"]:
        for name in effect["nodes"] or ():
            possible.setdefault(name, set()).add({"evict": "drain"}.get(effect["action"], effect["action"]))

    def of(actions: Actions, name: str) -> tuple[str, ...]:
        return tuple(action for action in _VISIBLE if action in actions.get(name, ()))

    rows = (
        Comparison(name, of(planned, name), of(possible, name), of(seen, name)) for name in planned | possible | seen
    )
    return sorted((row for row in rows if row.planned or row.possible or row.seen), key=lambda row: row.node)


def _fixed_nodes(lab: Lab) -> set[str]:
    return {name for name, node in nodes_by_name(lab).items() if "karpenter.sh/nodepool" not in labels_of(node)}


def _counts(lab: Lab, nodes: Collection[str]) -> dict[str, tuple[int, int]]:
    hosts = set(lab.run("ls", "/run/lab/hosts", check=False).stdout.split())
    return {name: (starts(lab, name), boots(lab, name)) for name in hosts.intersection(nodes)}
