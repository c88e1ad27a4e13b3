"""What a plan says of a change to a site of which all is live."""

import pytest

from gpuyard.change.disruption import Live, foresee
from gpuyard.render.gpu_plan import LiveGpus
from gpuyard.render.merging import with_secrets
from gpuyard.render.rendering import render_site
from gpuyard.site.findings import errors_in
from support.sites import edited, local, rendered, stack
from support.stack_model import Stack

TRAINING, BURST, VALUES = "nodePools.training", "nodePools.burst.karpenter", "gpuOperator.values"
RUNNING = ["gpu-01", "gpu-02", "gpu-03"]
# With one system on all hosts, the operator has one driver for all pools.
SITE = stack("production", {f"hosts.{host}.os": "ubuntu-24.04" for host in stack("production")["hosts"]})
SITE = {key: value for key, value in SITE.items() if key not in ("inferenceServices", "monitoring")}
PACKAGES = {f"{TRAINING}.gpu.driver": {"source": "packages", "version": "580"}}
RESERVED = {"reserved": ["a100-1", "a100-2"], "burst": ["b-1", "b-2", "b-3"]}


def foreseen(edits, before=SITE, model=None, **live):
    old, model, after = rendered(before), model or Stack(before), edited(before, edits)
    release, secrets = old.releases[0], {"login": "old"}
    inputs = {"chart": release.chart, "version": release.version, "values": with_secrets(release.values, secrets.get)}
    given = {
        "members": model.members,
        "gpus": LiveGpus(old.sharing.configs, old.gpus.modes, old.sharing.layouts, old.site.operator.version),
        "operator": inputs,
        "specs": {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in old.manifests},
        "sources": {name: pool.sources[0] for name, pool in old.site.node_pools.items() if not pool.hosts},
        "nodes": RESERVED,
        "secrets": secrets,
    }
    state, plan = Live(**given | live), model.plan(after)
    assert errors_in(plan.findings) == []
    return foresee(state, render_site(rendered(after).site, model.members, live=state.gpus), plan)


def waves(disruption):
    return [" + ".join(each.name for each in wave) for wave in disruption.waves]


def effects(disruption):
    return [(each.by, each.action, each.pool, each.at_once) for each in disruption.side_effects]


def gpus(disruption):
    return {each.name: (each.before.gpus, each.most_gpus_offline, each.after.gpus) for each in disruption.pools}


@pytest.mark.parametrize("name", ["production", "local", "edge", "managed"])
def test_no_edit_is_no_disruption(name):
    found = foreseen({}, stack(name))
    assert (found.waves, found.in_place, found.side_effects) == ([], [], [])
    assert {each.most_gpus_offline for each in found.pools} == {0}


def test_an_upgrade_goes_servers_first_and_within_each_pools_rollout():
    found = foreseen({"rke2.version": "v1.35.8+rke2r1", f"{TRAINING}.rollout.maxUnavailable": 2})
    assert waves(found) == ["cp-1", "cp-2", "cp-3", "app-1", "app-2", "gpu-11", "gpu-12", "gpu-01 + gpu-02", "gpu-03"]
    assert found.waves[0][0].why == ("RKE2 v1.35.7+rke2r1 to v1.35.8+rke2r1",)
    assert (gpus(found), found.quorum.holds) == ({"inference": (8, 4, 8), "training": (24, 16, 24)}, True)


def test_a_spare_joins_before_the_host_that_it_replaces_leaves():
    found = foreseen({"hosts.gpu-01.state": "absent"})
    assert [(each.name, each.actions) for [each] in found.waves] == [
        ("gpu-04", ("join",)),
        ("gpu-01", ("drain", "leave")),
    ]
    assert gpus(found)["training"] == (24, 8, 24)


@pytest.mark.parametrize("edits", [{f"{TRAINING}.state": "absent"}, {TRAINING: {"state": "absent"}}])
def test_a_pool_that_leaves_shows_the_gpus_that_it_had(edits):
    assert gpus(foreseen(edits))["training"] == (24, 8, 0)


def test_a_lost_host_goes_first_and_is_not_drained():
    found = foreseen({"hosts.gpu-11.state": "lost", "hosts.gpu-12.revision": 1})
    assert [(each.actions, each.certain) for [each] in found.waves] == [
        (("leave",), True),
        (("drain", "restart"), False),
    ]
    assert gpus(found)["inference"] == (8, 4, 4)


@pytest.mark.parametrize(
    ("edit", "reboot"),
    [
        ({"gpu.driver.version": "590"}, "reboot"),
        ({"gpu.driver.modules": "proprietary"}, "reboot"),
        ({"prepare.kernelArgs": ["iommu=pt"]}, "reboot"),
        ({"gpu.driver.version": "580.126.20"}, "may-reboot"),
        ({"revision": 1}, "may-reboot"),
        ({"rke2.config.debug": True}, "restart"),
    ],
)
def test_a_reboot_is_promised_only_where_the_state_shows_it(edit, reboot):
    found = foreseen({f"{TRAINING}.{key}": value for key, value in edit.items()}, edited(SITE, PACKAGES))
    assert [(each.name, each.actions[-1], each.certain) for [each] in found.waves] == [
        (n, reboot, True) for n in RUNNING
    ]


def test_a_config_change_names_its_keys_and_not_their_values():
    [[change]] = foreseen({"hosts.gpu-01.rke2.config.kubelet-arg": ["hunter2=1"]}).waves
    assert change.why == ("RKE2's config: kubelet-arg",)


def test_the_revert_of_a_failed_roll_names_the_nodes_that_it_had_not_reached_as_uncertain():
    model = Stack(SITE)
    model.up(edited(SITE, {f"{TRAINING}.rke2.config.debug": True}), fails_at="gpu-02")
    found = foreseen({}, model=model)
    assert [(each.name, each.certain) for [each] in found.waves] == [
        ("gpu-02", False),
        ("gpu-03", False),
        ("gpu-01", True),
    ]


def test_layouts_go_in_batches_with_pools_side_by_side_and_spare_a_held_host():
    shared = {f"{TRAINING}.gpu.mig": "all-1g.10gb", "nodePools.inference.gpu.timeSlicing.replicas": 2}
    found = foreseen(shared | {"hosts.gpu-02.hold": True})
    assert (waves(found), found.held) == (["gpu-11 + gpu-01", "gpu-12 + gpu-03"], ["gpu-02"])
    assert [sum(each.after.resources.values()) for each in found.pools] == [16, 2 * 56 + 8]


def test_existing_nodes_get_their_layout_one_by_one():
    found = foreseen({"nodePools.reserved.gpu.timeSlicing.replicas": 2}, stack("managed"), relabelled=RESERVED)
    assert (waves(found), gpus(found)["reserved"], found.quorum) == (RESERVED["reserved"], (16, 8, 16), None)


@pytest.mark.parametrize(
    ("site", "edits", "lost_with", "relies_on", "after"),
    [
        ("edge", {"rke2.config.debug": True}, ["edge-1"], [], 1),
        ("production", {"rke2.config.debug": True, "hosts.cp-3.hold": True}, [], ["cp-3"], 3),
        ("production", {"rke2.config.debug": True, "hosts.cp-3.state": "lost"}, ["cp-1", "cp-2"], [], 2),
        ("production", {"hosts.cp-3.state": "absent"}, [], [], 2),
        ("production", {"hosts.cp-2.state": "absent", "hosts.cp-3.hold": True}, [], ["cp-3"], 2),
        ("edge", {f"{VALUES}.toolkit.version": "v1.19.0"}, ["edge-1"], [], 1),
    ],
)
def test_quorum(site, edits, lost_with, relies_on, after):
    quorum = foreseen(edits, stack(site)).quorum
    assert (quorum.holds, quorum.lost_with, quorum.relies_on) == (not lost_with, lost_with, relies_on)
    assert quorum.servers_after == after


DRIVER, TOOLKIT = ("operator", "evict", "training", 1), ("toolkit", "restart", "training", 1)
EVERYWHERE = [("toolkit", "restart", "inference", 1), TOOLKIT]
NEW_DRIVER = {f"{VALUES}.driver.version": "580.95.05"}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"gpuOperator.version": "v26.7.0"}, [DRIVER, *EVERYWHERE]),
        ({"nodePools.inference.taints": ["new:NoSchedule"]}, [DRIVER, *EVERYWHERE]),
        (NEW_DRIVER, [DRIVER, TOOLKIT]),
        (NEW_DRIVER | {f"{VALUES}.driver.upgradePolicy.autoUpgrade": False}, []),
        (
            NEW_DRIVER | {f"{VALUES}.driver.upgradePolicy": {"maxParallelUpgrades": 0, "maxUnavailable": "50%"}},
            [(*DRIVER[:3], 2), TOOLKIT],
        ),
        ({f"{VALUES}.toolkit.version": "v1.19.0"}, EVERYWHERE),
        ({f"{VALUES}.operator.runtimeClass": "gpu"}, EVERYWHERE),
        ({f"{VALUES}.cdi.nriPluginEnabled": True}, EVERYWHERE),
        (
            {f"{TRAINING}.labels": {"nvidia.com/gpu.deploy.operands": "false"}},
            [("operator", "evict", "training", None)],
        ),
        ({f"{VALUES}.toolkit.version": "v1.19.0", f"{VALUES}.daemonsets.updateStrategy": "OnDelete"}, []),
        ({f"{VALUES}.driver.upgradePolicy.maxParallelUpgrades": 2}, []),
        ({f"{VALUES}.dcgmExporter.enabled": False, "mirrors.charts.url": "https://charts.example.com"}, []),
    ],
)
def test_what_the_operator_and_its_toolkit_do(edits, expected):
    assert effects(foreseen(edits)) == expected


def test_the_operator_heeds_no_hold_and_works_while_layouts_are_applied():
    found = foreseen(NEW_DRIVER | {f"{TRAINING}.gpu.timeSlicing.replicas": 2, "hosts.gpu-01.hold": True})
    assert (found.side_effects[0].nodes, gpus(found)["training"]) == (RUNNING, (24, 16, 24))


def test_a_pools_own_driver_reaches_only_that_pool():
    own = {f"nodePools.{pool}.gpu.driver": {"version": "580.95.05"} for pool in ("training", "inference")}
    found = foreseen({f"{TRAINING}.gpu.driver.version": "580.126.20"}, edited(SITE, own))
    assert (effects(found), found.side_effects[0].why.rpartition(": ")[2]) == ([DRIVER, TOOLKIT], "version")


def test_a_secret_in_the_operators_values_counts_by_its_value():
    site = edited(SITE, {f"{VALUES}.toolkit.env": [{"name": "LOGIN", "value": {"secret": "login"}}]})
    assert (effects(foreseen({}, site)), effects(foreseen({}, site, secrets={"login": "new"}))) == ([], EVERYWHERE)


def test_only_rke2_and_k3s_are_restarted_by_the_toolkit():
    assert effects(foreseen({f"{VALUES}.toolkit.version": "v1.19.0"}, stack("managed"))) == []


def test_a_no_execute_taint_evicts_at_once():
    found = foreseen({"nodePools.default.taints": ["x:NoExecute"], "nodePools.inference.gpu.taint": False})
    assert ("kubernetes", "evict", "default", None) in effects(found)


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"nodePools.burst.labels.team": "a"}, ("replace", 1)),
        ({f"{BURST}.expireAfter": "24h", f"{BURST}.disruption.budgets": [{"nodes": "50%"}]}, ("replace", 2)),
        (
            {f"{BURST}.expireAfter": "24h", f"{BURST}.disruption.budgets": [{"nodes": "0", "reasons": ["Empty"]}]},
            ("replace", None),
        ),
        ({"karpenter.nodeClasses.default.spec.image": "new"}, ("replace", 1)),
        ({f"{BURST}.instanceTypes": ["gpu.l4", "another"]}, None),
        ({f"{BURST}.instanceTypes": ["another"]}, ("replace", 1)),
        ({"nodePools.burst.state": "absent"}, ("delete", None)),
        ({f"{BURST}.limits": {"nvidia.com/gpu": 8}, f"{BURST}.weight": 5}, None),
    ],
)
def test_what_karpenter_does(edits, expected):
    found = foreseen(edits, local())
    by_karpenter = [(each.action, each.at_once, each.nodes) for each in found.side_effects if each.by == "karpenter"]
    assert by_karpenter == ([(*expected, RESERVED["burst"])] if expected else [])
    assert gpus(found)["burst"][1] == (None if expected else 0)


def test_a_pool_without_nodes_loses_none_unless_the_cluster_did_not_say():
    edits = {"nodePools.burst.labels.team": "a"}
    assert effects(foreseen(edits, local(), nodes={})) == []
    assert [each.nodes for each in foreseen(edits, local(), nodes=None).side_effects] == [None]


def test_the_first_install_of_the_operator_restarts_every_running_gpu_node_at_once():
    assert effects(foreseen({}, operator=None)) == [(*each[:3], None) for each in EVERYWHERE]


def test_from_v26_7_a_new_toleration_leaves_the_driver_loaded():
    site = edited(SITE, {"gpuOperator.version": "v26.7.0"})
    assert effects(foreseen({"nodePools.inference.taints": ["new:NoSchedule"]}, site)) == EVERYWHERE


def test_a_no_execute_taint_reaches_existing_nodes_once():
    edits = {"nodePools.reserved.taints": ["x:NoExecute"]}
    found = foreseen(edits, stack("managed"))
    assert (effects(found), gpus(found)["reserved"]) == ([("kubernetes", "evict", "reserved", None)], (16, 16, 16))
    taints = rendered(stack("managed", edits)).site.node_pools["reserved"].all_taints
    assert effects(foreseen(edits, stack("managed"), taints={"reserved": taints})) == []


def test_a_wider_selector_drains_the_nodes_that_it_adds_to_a_shared_pool():
    site = stack("managed", {"nodePools.reserved.gpu.timeSlicing.replicas": 2})
    found = foreseen({}, site, selected={"reserved": [*RESERVED["reserved"], "new"]}, relabelled={"reserved": ["new"]})
    assert (waves(found), gpus(found)["reserved"]) == (["new"], (16, 8, 24))
