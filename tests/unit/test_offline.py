"""What `offline: true` refuses."""

import pytest

from gpuyard.lab.overlay import overlaid
from support.mirrored import HEADERS, MIRROR, MIRRORED, VERSION, refused
from support.sites import REMOVE, edited, findings, local, stack

PUBLIC = ("docker.io", "ghcr.io", "nvcr.io", "quay.io", "registry.k8s.io")
CHARTS = {
    f"{part}.chart" for part in ("gpuOperator", "gpuOperator.dra", "karpenter", "monitoring", "monitoring.adapter")
}
IMAGES = {"rke2", "rke2.endpoint.vip", "karpenter.cloudInit", "inferenceServices.chat.image"} | {
    place.removesuffix(".chart") for place in CHARTS
}


@pytest.mark.parametrize(
    ("edits", "places"),
    [
        ({}, set()),
        ({"mirrors.rke2": REMOVE}, {"mirrors.rke2"}),
        ({"mirrors.charts": REMOVE}, CHARTS),
        ({"mirrors.nvidiaPackages": REMOVE}, {"mirrors.nvidiaPackages"}),
        ({"registries": REMOVE}, IMAGES),
        ({"registries": REMOVE, "proxy.url": "http://198.51.100.3:3128"}, IMAGES),
        ({"registries": REMOVE, "mirrors": REMOVE, "offline": False}, set()),
        ({"gpuOperator.values": REMOVE}, {"gpuOperator.values.driver.repoConfig"}),
        ({"gpuOperator.values.driver": {"usePrecompiled": True}}, set()),
        ({"mirrors.rke2": {"path": "rke2"}}, {"karpenter.cloudInit"}),
        ({"mirrors.rke2": {"path": "rke2"}, "karpenter.cloudInit.rke2Url": "https://files.example.com"}, set()),
        ({"mirrors.rke2": {"path": "rke2"}, "karpenter.cloudInit.preinstalled": True}, set()),
        ({"mirrors.rke2": {"path": "rke2"}, "karpenter.cloudInit.enabled": False}, set()),
        ({"registries": dict.fromkeys(PUBLIC, MIRROR)}, {"karpenter"}),
        ({"registries": dict.fromkeys(PUBLIC, MIRROR), "karpenter.values.image.repository": "ghcr.io/k"}, set()),
        ({"mirrors.charts": {"url": "ftp://example.com"}}, {"mirrors.charts.url"}),
    ],
)
def test_an_offline_site_is_refused_wherever_a_mirror_is_lacking(edits, places):
    assert refused(edited(MIRRORED, edits)) == places


def test_a_refusal_names_what_would_come_from_where_and_the_remedy():
    [finding] = findings(edited(MIRRORED, {"mirrors.rke2": REMOVE}))
    assert str(finding) == (
        "mirrors.rke2: the site is offline, and rke2.linux-amd64.tar.gz, sha256sum-amd64.txt would come from "
        "github.com. Set mirrors.rke2 to a path or a url."
    )


def test_images_that_the_values_move_to_a_registry_of_the_sites_own_need_no_mirror():
    site = edited(MIRRORED, {"karpenter": REMOVE, "nodePools.burst": REMOVE})
    site["registries"] = dict.fromkeys(set(PUBLIC) - {"quay.io"}, MIRROR)
    assert refused(site) == {"monitoring"}
    assert refused(edited(site, {"monitoring.values.global.imageRegistry": "registry.example.com"})) == set()
    assert refused(edited(site, {"monitoring.values.global.imageRegistry": "other.example.com"})) == {"monitoring"}


def test_a_chart_of_the_sites_own_registry_or_of_a_path_needs_no_mirror():
    own = {"karpenter.chart.repository": "oci://registry.example.com/k", "gpuOperator.chart.path": "operator"}
    assert refused(edited(MIRRORED, {"mirrors.charts": REMOVE, **own})) == CHARTS - {
        "karpenter.chart",
        "gpuOperator.chart",
    }


def test_where_an_existing_clusters_nodes_pull_from_is_not_the_sites_to_say():
    assert refused(stack("managed", {"offline": True, "mirrors.charts.path": "charts", **HEADERS})) == set()


def test_a_site_can_be_offline_in_the_lab():
    assert refused(overlaid(local({"offline": True, "registries": {"*": MIRROR}, **HEADERS}))) == set()


def test_a_path_mirror_must_hold_rke2s_images_unless_a_registry_does(on_site, tmp_path):
    site = local({"offline": True, "mirrors.rke2.path": "rke2", "karpenter": REMOVE})
    site["nodePools"] = {"default": site["nodePools"]["default"]}
    assert on_site("check", site)[0] == 0  # a machine without the mirror cannot tell
    (release := tmp_path / "rke2" / VERSION).mkdir(parents=True)
    (release / "rke2-images.linux-amd64.tar.zst").touch()
    code, out, _ = on_site("check", site)
    assert code == 1
    assert "in this folder lacks rke2-images-cilium.linux-amd64.tar.zst. " in out
    assert on_site("check", site | {"registries": {"docker.io": MIRROR}})[0] == 0
    (release / "rke2-images-cilium.linux-amd64.tar.zst").touch()
    assert on_site("check", site)[0] == 0
