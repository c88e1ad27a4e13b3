"""Random sequences of edits and failed runs, through `change` and the runner's decide step."""

import random
from collections import Counter

from gpuyard.host.steps import decide
from gpuyard.site.findings import errors_in
from support.hosts import files_of, live
from support.sites import REMOVE, edited
from support.stack_model import Stack, waves_of

SERVERS, WORKERS = [f"cp-{n}" for n in range(1, 6)], [f"w-{n}" for n in range(1, 8)]
HOSTS = {
    name: {"address": f"192.0.2.{number}", "kind": "vm", "labels": {"use": name[0]}}
    for number, name in enumerate(SERVERS + WORKERS, 11)
}
START = {
    "name": "site",
    "rke2": {"version": "v1.35.1+rke2r1", "endpoint": {"address": "192.0.2.10"}},
    "hosts": HOSTS,
    "controlPlane": {"hosts": {"names": SERVERS[:3]}},
    "nodePools": {"work": {"hosts": {"selector": {"use": "w"}, "replicas": 4}, "rollout": {"maxUnavailable": 2}}},
}


def possible_edits(chance, site):
    host, version = chance.choice(sorted(site["hosts"])), site["rke2"]["version"]
    minor, patch = (int(number) for number in version[3:-7].split("."))
    names = site["controlPlane"]["hosts"]["names"]
    return {
        "absent": {f"hosts.{host}.state": "absent"},
        "lost": {f"hosts.{host}.state": "lost"},
        "back": {f"hosts.{(name := chance.choice(sorted(HOSTS)))}": HOSTS[name]},
        "delete": {f"hosts.{host}": REMOVE},
        "hold": {f"hosts.{host}.hold": chance.random() < 0.5},
        "repair": {f"hosts.{host}.revision": chance.randrange(5)},
        "relabel": {f"hosts.{host}.labels.use": chance.choice("wx")},
        "replicas": {"nodePools.work.hosts.replicas": chance.randrange(1, 6)},
        "servers": {"controlPlane.hosts.names": sorted(set(names) ^ {host}) or names},
        "version": {
            "rke2.version": f"v1.{minor + chance.choice([0, 0, 1, 2])}.{max(patch + chance.choice([-1, 1]), 0)}+rke2r1"
        },
        "endpoint": {
            "rke2.endpoint": {"address": f"192.0.2.{chance.choice([9, 10, 11])}", "vip": chance.random() < 0.5}
        },
        "rotate": {},
        "config": {"rke2.config.v": chance.randrange(3)},
    }


def check_run(stack, plan, site, broken):
    """Follows the run wave by wave. `broken` nodes are down from an earlier run until their turn has come."""
    servers = {name for name, member in stack.members.items() if member.role == "server"}
    dead = {name for name in servers if site["hosts"][name].get("state") == "lost"}
    assert len(servers - dead) > len(servers) // 2
    assert servers - plan.leaving.keys()
    workers = [name for name, node in plan.nodes.items() if node.role == "agent"]
    for name in plan.leaving:
        shrunk = plan.leaving[name].role == "agent" and len(workers) == site["nodePools"]["work"]["hosts"]["replicas"]
        assert site["hosts"][name].get("state", "present") != "present" or shrunk
        assert not site["hosts"][name].get("hold")

    down = broken & stack.members.keys() - plan.held
    for wave in waves_of(plan):
        disturbed = {
            name for name in wave if name in plan.leaving or restarts(stack.members.get(name), plan.nodes[name])
        }
        if disturbed and wave not in plan.lost:
            assert wave in plan.roll + plan.absent
            out = Counter((plan.leaving | plan.nodes)[name].role for name in down | disturbed)
            assert (out["server"] <= 1, out["agent"] <= 2) == (True, True)
        down -= set(wave)


def restarts(member, wanted):
    if member is None:
        return False
    remembered = {
        "revision": member.revision,
        "certificates": member.rotations.certificates,
        "outdated": member.rotations.tokens != wanted.rotations.tokens,
    }
    facts = live(member, claim=live(member).claim.model_copy(update=remembered))
    steps = decide(wanted, facts, files_of(wanted), was_member=True)
    assert (steps.drift, steps.drain) == ((), steps.start)
    return steps.start


def test_no_accepted_sequence_loses_quorum_or_removes_a_node_that_was_not_told_to_leave():
    chance, accepted, refused = random.Random(4), Counter(), Counter()
    for _ in range(40):
        site, stack, broken = START, Stack(START), set()
        for _ in range(15):
            kind, edits = chance.choice(sorted(possible_edits(chance, site).items()))
            candidate = edited(site, edits)
            job = chance.choice(["certificates", "tokens"]) if kind == "rotate" else None
            plan = stack.plan(candidate, job)
            if errors_in(plan.findings):
                refused[kind] += 1
                continue
            accepted[kind] += 1
            check_run(stack, plan, candidate, broken)
            rolled = [name for wave in plan.roll for name in wave]
            # A node that is still broken fails again, or is mended; only then can another fail.
            first = [name for name in rolled if name in broken]
            fails_at = chance.choice([None, chance.choice(first or rolled)]) if rolled else None
            stack.up(candidate, fails_at, job)
            site, broken = candidate, {fails_at} - {None}
    assert accepted.keys() == possible_edits(chance, START).keys()
    assert {"delete", "version", "servers", "lost"} <= refused.keys()
