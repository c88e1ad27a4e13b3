"""The rows of ../shared/cases.md that concern `check --previous`."""

from support.cases import example, key, rows
from support.checking import check
from support.sites import REMOVE, needs_shared

pytestmark = needs_shared

GONE = ("live nodes are gone", "state: absent")
RENAMED = (None, "cannot be deleted, renamed", "state: absent")


@rows(
    {
        17: [
            key("hosts.cp-2.address", "192.0.2.99", ".99", "keeps its address", "join it anew"),
            key("hosts.gpu-01.address", "192.0.2.99", ".99", "keeps its address", "join it anew"),
            key("hosts.app-1.arch", "arm64", "arm64", "is amd64", "join it anew"),
            key("name", "fra2", "fra2", "belong to fra1", "Put it back"),
            ({"rke2.cni": "canal"}, "rke2", None, "cni cannot change", "Put it back"),
        ],
        18: [
            (
                {"hosts.cp-2.state": "lost", "hosts.cp-3.state": "lost"},
                "hosts.cp-2.state",
                "lost",
                "no quorum",
                "restore a snapshot",
            ),
            (
                {"hosts.cp-2.state": "absent", "hosts.cp-3.state": "lost"},
                "controlPlane.hosts",
                None,
                "quorum",
                "at least two",
            ),
        ],
        19: [
            ({"hosts.gpu-04": REMOVE, "nodePools.inference": REMOVE}, "hosts", None, *GONE),
            ({"nodePools.inference": REMOVE}, "hosts", None, *GONE),
            ({"hosts.gpu-01": REMOVE}, "hosts", None, *GONE),
        ],
    }
)
def test_an_unsafe_change_is_refused(example_stack, case):
    check(example_stack(case[0]), "--previous", example_stack(file="Pulumi.old.yaml")).assert_refused(*case[1:])


@rows({20: [("karpenter-gpu", "burst"), ("karpenter-gpu", None), ("fixed", "a100")]})
def test_a_live_pool_cannot_be_renamed_or_deleted(example_stack, case):
    old, new = case
    edits = {f"nodePools.{old}": REMOVE} | ({f"nodePools.{new}": example("managed")["nodePools"][old]} if new else {})
    outcome = check(example_stack(edits, "managed"), "--previous", example_stack(None, "managed", "Pulumi.old.yaml"))
    outcome.assert_refused(f"nodePools.{old}", *RENAMED)


def test_a_broken_rule_does_not_hide_an_unsafe_change(example_stack):
    new = example_stack({"hosts.cp-2.kind": "metal", "hosts.gpu-01.address": "192.0.2.99"})
    outcome = check(new, "--previous", example_stack(file="Pulumi.old.yaml"))
    assert [each["place"] for each in outcome.errors] == ["hosts.cp-2", "hosts.gpu-01.address"]


@rows(
    {
        21: [
            ({"hosts.gpu-01.state": "absent"}, "training"),
            ({"hosts.gpu-02.state": "lost"}, "training"),
            ({"nodePools.training.hosts.replicas": 3}, "training"),
            ({"hosts.cp-2.state": "lost"}, "free"),
            ({"hosts.cp-2.state": "absent"}, "free"),
            ({"nodePools.inference.state": "absent"}, "free"),
            ({"rke2.version": "v1.35.8+rke2r1"}, "free"),
        ]
    }
)
def test_an_ordinary_change_passes(example_stack, case):
    outcome = check(example_stack(case[0]), "--previous", example_stack(file="Pulumi.old.yaml"))
    outcome.assert_accepted()
    assert outcome.report["hosts"]["gpu-03"] == case[1]
