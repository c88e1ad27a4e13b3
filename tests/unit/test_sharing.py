import itertools
import json
import re

import pytest

from gpuyard.change.sharing import any_of, judge_sharing
from gpuyard.kube.layout import label_changes
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.rendering import render_site
from gpuyard.render.sharing import Configs, Layout, hardware_of, plan_sharing
from gpuyard.site import Gpus
from gpuyard.site.gpu_catalog import GPU_MODELS
from gpuyard.site.mig import fits, named_layouts
from support.sites import SHARED, edited, findings, needs_shared, rendered

MIG, PLUGIN = "nvidia.com/mig.config", "nvidia.com/device-plugin.config"
CARDS = {"whole": ("h100-80gb", 8), "cut": ("a100-80gb", 2), "turns": ("l4", 1)}
SITE = {
    "name": "shared",
    "rke2": {"version": "v1.35.7+rke2r1"},
    "hosts": {"cp-1": {"address": "192.0.2.11", "kind": "vm"}}
    | {
        f"{pool}-1": {"address": f"192.0.2.{number}", "kind": "metal", "gpus": {"model": model, "count": count}}
        for number, (pool, (model, count)) in enumerate(CARDS.items(), 21)
    },
    "controlPlane": {"hosts": {"names": ["cp-1"]}},
    "nodePools": {"default": {"hosts": {"names": ["cp-1"]}}}
    | {pool: {"hosts": {"names": [f"{pool}-1"]}, "gpu": {}} for pool in CARDS},
}
CUT, TURNS = "nodePools.cut.gpu", "nodePools.turns.gpu"
MIXED = [{"devices": [0], "profiles": {"1g.10gb": 7}}, {"devices": [1], "profiles": {"2g.20gb": 2, "3g.40gb": 1}}]


def first_gpu(**profiles):
    return {f"{CUT}.mig": [{"devices": [0], "profiles": profiles}]}


def resources(edits):
    layouts = rendered(edited(SITE, edits)).sharing.layouts
    return {
        pool: {name.removeprefix("nvidia.com/"): n for name, n in layouts[pool][f"{pool}-1"].resources.items()}
        for pool in CARDS
    }


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({f"{CUT}.mig": MIXED}, {"cut": {"mig-1g.10gb": 7, "mig-2g.20gb": 2, "mig-3g.40gb": 1}}),
        ({f"{CUT}.mig": MIXED[:1]}, {"cut": {"gpu": 1, "mig-1g.10gb": 7}}),
        ({f"{CUT}.mig": "all-1g.10gb.me"}, {"cut": {"mig-1g.10gb.me": 2}}),
        ({f"{CUT}.mig": "all-balanced"}, {"cut": {"mig-1g.10gb": 4, "mig-2g.20gb": 2, "mig-3g.40gb": 2}}),
        ({f"{CUT}.mig": "all-disabled"}, {}),
        ({f"{CUT}.mig": "all-3g.40gb", f"{CUT}.timeSlicing.replicas": 3}, {"cut": {"mig-3g.40gb": 12}}),
        ({f"{CUT}.mig": "all-1g.20gb", "gpuOperator.values.mig.strategy": "single"}, {"cut": {"gpu": 8}}),
        ({f"{CUT}.mig": "all-1g.10gb", f"{TURNS}.mps.replicas": 2}, {"cut": {"gpu": 14}, "turns": {"gpu": 2}}),
        ({f"{TURNS}.timeSlicing.replicas": 4}, {"turns": {"gpu": 4}}),
        (
            first_gpu(**{"1g.35gb": 1, "2g.35gb": 3}) | {"hosts.cut-1.gpus.model": "h200"},
            {"cut": {"gpu": 1, "mig-1g.35gb": 1, "mig-2g.35gb": 3}},
        ),
    ],
    ids=str,
)
def test_what_each_pool_advertises(edits, expected):
    assert resources(edits) == {pool: {"gpu": count} for pool, (_, count) in CARDS.items()} | expected


@pytest.mark.parametrize(
    ("edits", "place", "words"),
    [
        (first_gpu(**{"1g.5gb": 1}), f"{CUT}.mig[0].profiles", "Use one of: 1g.10gb, 1g.10gb+me, 1g.20gb"),
        (
            first_gpu(**{"1g.5gb": 8}) | {"hosts.cut-1.gpus.model": "a100-40gb"},
            f"{CUT}.mig[0].profiles.1g.5gb",
            "7 fit on the a100-40gb",
        ),
        (first_gpu(**{"3g.40gb": 2, "1g.10gb": 1}), f"{CUT}.mig[0].profiles", "cannot all be placed"),
        (first_gpu(**{"1g.10gb": 10**9}), f"{CUT}.mig[0].profiles.1g.10gb", "7 fit"),
        (first_gpu(**{"1g.10gb": 0}), f"{CUT}.mig[0].profiles.1g.10gb", "greater than or equal to 1"),
        ({f"{CUT}.mig": [MIXED[0] | {"devices": [2]}]}, f"{CUT}.mig[0].devices", "only the GPUs 0 to 1"),
        ({f"{CUT}.mig": [MIXED[0], MIXED[0]]}, f"{CUT}.mig[1].devices", "listed twice"),
        ({f"{CUT}.mig": [{"device": [0], "profiles": {"1g.10gb": 1}}]}, f"{CUT}.mig[0].device", "Use devices"),
        ({f"{CUT}.mig": MIXED[0]}, f"{CUT}.mig", "expected a list"),
        ({f"{CUT}.mig": "all-1g.5gb"}, f"{CUT}.mig", "all-1g.10gb"),
        ({f"{TURNS}.mig": "all-balanced"}, f"{TURNS}.mig", "the l4 has no MIG"),
        ({f"{TURNS}.timeSlicing.replicas": 1}, f"{TURNS}.timeSlicing.replicas", "greater than or equal to 2"),
        ({f"{TURNS}.timeSlicing.replicas": 2, f"{TURNS}.mps.replicas": 2}, f"{TURNS}.mps", "Keep one"),
        ({f"{CUT}.mig": MIXED, f"{TURNS}.mps.replicas": 2}, f"{CUT}.mig", "MPS cannot start"),
        (
            {f"{CUT}.mig": MIXED, "gpuOperator.values.mig.strategy": "single"},
            "gpuOperator.values.mig.strategy",
            "cut-1 in cut mixes profiles",
        ),
        (
            {f"{TURNS}.mps.replicas": 2, "gpuOperator.values.mig.strategy": "mixed"},
            "gpuOperator.values.mig.strategy",
            "follows from the pools' sharing",
        ),
        ({f"{TURNS}.mps.replicas": 2, "gpuOperator.mode": "existing"}, f"{TURNS}.mps", "mode is existing"),
        ({f"{CUT}.mig": MIXED, "nodePools.whole.labels": {MIG: "x"}}, f"nodePools.whole.labels.{MIG}", "follows from"),
    ],
    ids=str,
)
def test_sharing_that_cannot_work_is_refused_at_its_place(edits, place, words):
    [finding] = findings(edited(SITE, edits))
    assert (finding.dotted, finding.severity, words in str(finding)) == (place, "error", True), str(finding)


def test_a_site_that_shares_nothing_leaves_the_operators_values_alone():
    rendering = rendered(edited(SITE, {"gpuOperator.values.mig.strategy": "mixed"}))
    assert (rendering.sharing.configs.chart_values(), len(rendering.manifests)) == ({}, 1)


def test_the_mig_config_covers_every_gpu_and_the_nodes_that_name_none():
    rendering = rendered(edited(SITE, {f"{CUT}.mig": MIXED[1:]}))
    layouts = json.loads(rendering.manifests[1]["data"]["config.yaml"])["mig-configs"]
    assert layouts == {
        "all-disabled": [{"devices": "all", "mig-enabled": False}],
        rendering.sharing.layouts["cut"]["cut-1"].labels[MIG]: [
            {"devices": [0], "mig-enabled": False},
            {"devices": [1], "mig-enabled": True, "mig-devices": {"2g.20gb": 2, "3g.40gb": 1}},
        ],
    }


def change(old, new):
    before = rendered(edited(SITE, old)).sharing
    after = render_site(rendered(edited(SITE, new)).site, live=LiveGpus(before.configs, layouts=before.layouts)).sharing
    return after, [(each.severity, each.reason) for each in judge_sharing(before.configs, before.layouts, after)]


def test_a_change_reaches_only_its_own_pool_and_keeps_what_waiting_nodes_still_name():
    after, said = change({f"{CUT}.mig": MIXED}, {f"{CUT}.mig": "all-balanced"})
    assert said == [("warning", "drained for a new layout of the GPUs, within maxUnavailable: cut-1")]
    assert len(after.configs.mig) == 2


def test_the_first_sharing_names_the_pools_whose_plugin_restarts():
    assert "restarts on the nodes of cut, turns, whole" in change({}, {f"{CUT}.mig": MIXED})[1][0][1]


def test_a_node_whose_change_failed_is_named_again_and_may_still_have_its_mig():
    before = rendered(edited(SITE, {f"{CUT}.mig": MIXED})).sharing.configs
    wanted = rendered(edited(SITE, {f"{TURNS}.mps.replicas": 2})).sharing
    said = [each.severity for each in judge_sharing(before, {"cut": {"cut-1": any_of(before)}}, wanted)]
    assert said == ["error", "warning"]


def test_mig_that_comes_after_mps_has_gone_is_named_as_on_a_new_cluster():
    rendering = rendered(edited(SITE, {f"{CUT}.mig": "all-1g.10gb"}))
    site, hosts = rendering.site, {name: (node.pool, node.gpus) for name, node in rendering.nodes.items()}
    after = plan_sharing(
        site.node_pools, hardware_of(site.node_pools, hosts, {}), site.operator, Configs(strategy="single")
    )
    assert after.layouts == rendering.sharing.layouts


def test_taking_the_last_mig_off_flips_nothing():
    after, said = change({f"{CUT}.mig": MIXED}, {})
    assert (after.configs.strategy, len(said)) == ("mixed", 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({f"{CUT}.mig": "all-1g.10gb"}, {f"{CUT}.mig": "all-1g.10gb", f"{TURNS}.mps.replicas": 2}),
        ({f"{TURNS}.mps.replicas": 2}, {f"{CUT}.mig": MIXED}),
    ],
    ids=str,
)
def test_the_strategy_does_not_flip_under_running_jobs(old, new):
    assert change(old, new)[1][0][0] == "error"


@pytest.mark.parametrize(
    ("present", "wanted", "changes"),
    [
        ({MIG: "all-disabled"}, {}, {}),
        ({MIG: "theirs", PLUGIN: "theirs"}, {}, {}),
        ({MIG: "gpuyard-1", PLUGIN: "gpuyard-2"}, {}, {MIG: "all-disabled", PLUGIN: None, f"{MIG}.state": None}),
        ({MIG: "gpuyard-1"}, {MIG: "gpuyard-1", PLUGIN: "gpuyard-2"}, {PLUGIN: "gpuyard-2"}),
    ],
)
def test_only_our_own_labels_are_undone(present, wanted, changes):
    assert label_changes({"metadata": {"labels": present}}, Layout(labels=wanted)) == changes


@pytest.mark.parametrize(
    ("written", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "h100-80gb"),
        ("NVIDIA H100 PCIe", "h100-80gb"),
        ("NVIDIA H100 NVL", "h100-nvl"),
        ("NVIDIA-A100-SXM4-40GB", "a100-40gb"),
        ("NVIDIA A100 80GB PCIe", "a100-80gb"),
        ("Tesla V100-SXM2-32GB", "v100-32gb"),
        ("Tesla T4", "t4"),
        ("NVIDIA H200 NVL", "h200"),
        ("NVIDIA GH200 480GB", "gh200-96gb"),
        ("NVIDIA GH200 144G HBM3e", "gh200-144gb"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000"),
        ("L40S", "l40s"),
    ],
)
def test_a_model_may_be_written_as_nvidia_smi_writes_it(written, model):
    assert Gpus(model=written).model == model


def test_the_named_layouts_fit_every_card():
    for profiles in (model.mig for model in GPU_MODELS.values() if model.mig):
        assert all(fits(profiles, layout) for layout in named_layouts(profiles).values())
    assert named_layouts(GPU_MODELS["a30"].mig)["all-balanced"] == {"1g.6gb": 2, "2g.12gb": 1}


@needs_shared
def test_the_h100_layouts_that_we_accept_are_those_that_the_real_card_can_place():
    said = (SHARED / "hosts/h100-80gb-driver-580.txt").read_text()
    rows = re.findall(r"MIG (\dg\S+) +(\d+) +\d+/(\d+)", said)
    names, most = {number: name for name, number, _ in rows}, {name: int(total) for name, _, total in rows}
    places = [
        (names[number], frozenset(range(int(start), int(start) + int(width))))
        for number, starts, width in re.findall(r"ID +(\d+) Placements? ?: \{([\d,]+)\}:(\d+)", said)
        for start in starts.split(",")
    ]

    def layouts(free, taken, chosen):
        yield tuple(chosen.count(name) for name in most)
        for index, (name, slots) in enumerate(free):
            if not slots & taken and chosen.count(name) < most[name]:
                yield from layouts(free[index + 1 :], taken | slots, [*chosen, name])

    profiles = GPU_MODELS["h100-80gb"].mig
    candidates = itertools.product(*(range(total + 2) for total in most.values()))
    accepted = {counts for counts in candidates if fits(profiles, dict(zip(most, counts, strict=True)))}
    assert (list(most), accepted) == (list(profiles), set(layouts(places, frozenset(), [])))
