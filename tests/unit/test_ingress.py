import pytest

from gpuyard.render.node_files import node_files
from gpuyard.render.scheduling import untolerated
from support.sites import findings, local, rendered

ON_TRAINING = {"rke2.ingress": {"controller": "traefik", "pool": "training"}}


def test_the_controller_runs_on_its_pool_despite_the_taints():
    nodes = rendered(local(ON_TRAINING)).nodes
    [(chart, values)] = [each for each in nodes["cp-1"].chart_values.items() if each[0] != "rke2-cilium"]
    assert (chart, nodes["cp-1"].config["ingress-controller"]) == ("rke2-traefik", ["traefik"])
    assert "ingress-controller" not in nodes["gpu-01"].config
    chosen = [node for node in nodes.values() if values["nodeSelector"].items() <= node.labels.items()]
    assert {node.pool for node in chosen} == {"training"}
    assert chosen[0].taints
    assert untolerated(chosen[0].taints, values["tolerations"]) == []


def test_with_no_controller_named_either_is_placed():
    server = rendered(local({"rke2.ingress.pool": "default"})).nodes["cp-1"]
    assert "ingress-controller" not in server.config
    placement = {"nodeSelector": {"gpuyard.io/pool": "default"}}
    assert server.chart_values["rke2-traefik"] == server.chart_values["rke2-ingress-nginx"]["controller"] == placement


def test_the_key_takes_over_from_the_passthrough_with_no_change():
    ways = [{"rke2.config.ingress-controller": "traefik"}, {"rke2.ingress.controller": "traefik"}]
    old, new, both = (node_files(rendered(local(way)).nodes["cp-1"], str) for way in (*ways, ways[0] | ways[1]))
    assert old == new == both


@pytest.mark.parametrize(
    ("edits", "place", "said"),
    [
        ({"rke2.ingress.pool": "trainig"}, "rke2.ingress.pool", "Use training"),
        ({"rke2.ingress.controller": "nginx"}, "rke2.ingress.controller", "ingress-nginx"),
        ({"rke2.ingress.controller": "none"}, "rke2.ingress.pool", "no controller to place"),
        ({"nodePools.training.state": "absent"}, "rke2.ingress.pool", "this pool leaves"),
        ({"rke2.version": "v1.30.2+rke2r1", "gpuOperator.mode": "none"}, "rke2.ingress.controller", "before v1.30.3"),
        ({"rke2.config.ingress-controller": "ingress-nginx"}, "rke2.config.ingress-controller", "contradicts"),
        ({"controlPlane.rke2.config.disable": ["rke2-traefik"]}, "controlPlane.rke2.config.disable", "contradicts"),
        (
            {"rke2.chartValues.rke2-traefik.nodeSelector": {"gpuyard.io/pool": "default"}},
            "rke2.chartValues.rke2-traefik.nodeSelector.gpuyard.io/pool",
            "contradicts",
        ),
    ],
)
def test_what_cannot_serve_is_refused(edits, place, said):
    [error] = [each for each in findings(local(ON_TRAINING | edits)) if each.severity == "error"]
    assert error.dotted == place
    assert said in str(error)
