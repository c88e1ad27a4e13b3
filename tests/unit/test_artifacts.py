"""What `gpuyard artifacts` lists."""

import os
import subprocess

import pytest
import yaml

from gpuyard.render.downloads import NVIDIA_REPOSITORIES
from support.docs import code_blocks
from support.mirrored import MIRROR, MIRRORED, VERSION, refused
from support.sites import REMOVE, edited, stack


@pytest.mark.parametrize("lacking", ["mirrors.rke2", "mirrors.charts", "mirrors.nvidiaPackages", "registries", None])
def test_the_list_shows_a_missing_mirror_exactly_when_the_site_is_refused(on_site, lacking):
    site = edited(MIRRORED, {lacking: REMOVE} if lacking else {})
    code, out, _ = on_site("artifacts", site)
    assert (code, "(no mirror)" in out, bool(refused(site))) == (0, bool(lacking), bool(lacking))


def test_a_site_with_other_faults_gets_those_and_no_list(on_site):
    code, out, errors = on_site("artifacts", edited(MIRRORED, {"rke2.cni": "weave", "mirrors": REMOVE}), "--plain")
    assert (code, out, [line.split(": ")[2] for line in errors.splitlines()]) == (1, "", ['rke2.cni = "weave"'])


@pytest.mark.parametrize(
    ("edits", "groups"),
    [
        ({}, ["core", "cilium", "traefik"]),
        ({"rke2.version": "v1.36.3+rke2r1"}, ["core", "cilium"]),
        (
            {"rke2.version": "v1.36.3+rke2r1", "rke2.config": {"ingress-controller": "ingress-nginx"}},
            ["core", "cilium", "ingress-nginx"],
        ),
        ({"rke2.config": {"cni": "multus,cilium"}}, ["core", "cilium", "multus"]),
    ],
)
def test_rke2s_images_follow_its_settings(listed, edits, groups):
    names = [each["name"] for each in listed(edited(MIRRORED, edits), "image-list")]
    assert names == [f"rke2-images-{group}.linux-amd64.txt" for group in groups]


def test_each_architecture_gets_its_files_and_packages(listed):
    arm = {"hosts.gpu-11.arch": "arm64", "hosts.gpu-11.os": "rocky-9", "hosts.gpu-12.os": "debian-12"}
    site = edited(MIRRORED, arm)
    files = {each["source"]: each["target"] for each in listed(site, "file")}
    for name in ("rke2.linux-amd64.tar.gz", "rke2.linux-arm64.tar.gz", "sha256sum-arm64.txt"):
        source = f"https://github.com/rancher/rke2/releases/download/v1.35.7%2Brke2r1/{name}"
        assert files[source] == f"https://files.example.com/rke2/v1.35.7%2Brke2r1/{name}"
    folders = {each["source"]: each["target"] for each in listed(site, "packages") if not each["unknown"]}
    cuda, toolkit = NVIDIA_REPOSITORIES.values()
    assert folders == {
        f"{cuda}/rhel9/sbsa": "https://files.example.com/nvidia/cuda/rhel9/sbsa",
        f"{cuda}/debian12/x86_64": "https://files.example.com/nvidia/cuda/debian12/x86_64",
        f"{toolkit}/stable/rpm/aarch64": "https://files.example.com/nvidia/libnvidia-container/stable/rpm/aarch64",
        f"{toolkit}/stable/deb/amd64": "https://files.example.com/nvidia/libnvidia-container/stable/deb/amd64",
    }


def test_the_drivers_image_is_listed_for_each_pools_version_and_system(listed):
    systems = {"hosts.gpu-01.os": "ubuntu-24.04", "hosts.gpu-02.os": "rocky-9"}
    site = edited(MIRRORED, systems | {"nodePools.training.gpu.driver.version": "580.95.05"})
    drivers = {
        each["version"]: bool(each["unknown"]) for each in listed(site, "image") if each["name"] == "nvidia/driver"
    }
    assert drivers == {"580.95.05-ubuntu24.04": False, "580.95.05-rocky9": False, "580.95.05-SYSTEM": True}


def test_the_docs_script_fetches_every_kind_for_the_docs_site(on_site):
    site = stack("production", yaml.safe_load(code_blocks("docs/offline.md", "yaml")[0]))
    site["gpuOperator"]["chart"] = {"repository": "oci://ghcr.io/charts"}
    tools = """
        gpuyard() { printf %s "$LISTED"; }
        curl() { [[ $* == *.txt && $* != *" -o "* ]] && echo docker.io/rancher/etcd:v3 || echo curl "$@"; }
        helm() { echo helm "$@"; }
        skopeo() { echo skopeo "$@"; }
    """
    script, listed = tools + code_blocks("docs/offline.md", "sh")[1], on_site("artifacts", site, "--plain")[1]
    said = subprocess.check_output(["bash", "-ec", script], env=os.environ | {"LISTED": listed}, text=True)
    assert f"-o artifacts/rke2/{VERSION}/rke2.linux-amd64.tar.gz https://" in said
    assert "docker://docker.io/rancher/etcd:v3 docker://registry.example.com/rancher/etcd:v3" in said
    assert "helm pull oci://ghcr.io/charts/gpu-operator --version" in said
    assert "helm pull kube-prometheus-stack --repo https://" in said


def test_the_plain_form_has_only_what_can_be_fetched_and_names_the_rest(on_site):
    code, out, errors = on_site("artifacts", MIRRORED, "--plain")
    rows = [line.split("\t") for line in out.splitlines()]
    assert (code, {len(row) for row in rows}) == (0, {5})
    assert ["chart", "oci://ghcr.io/charts/proxmox", "oci://registry.example.com/charts", "proxmox", "0.7.0"] in rows
    assert ["image", "ghcr.io/kube-vip/kube-vip:v1.2.3", "registry.example.com/kube-vip/kube-vip:v1.2.3"] in [
        row[:3] for row in rows
    ]
    assert [row[3] for row in rows if row[0] == "plugin"] == ["command", "kubernetes"]
    assert "container-toolkit" not in out
    assert "left out: nvcr.io/nvidia/k8s/container-toolkit: its tag is in the chart" in errors


@pytest.mark.parametrize(
    ("rewrite", "name", "sure"),
    [
        ({"^kube-vip/(.*)": "ours/$1"}, "ours/kube-vip", True),
        ({"^other/(.*)": "a/$1", "^(?P<all>.+)$": "b/${all}"}, "b/kube-vip/kube-vip", True),
        ({"^\\pL+": "a"}, "kube-vip/kube-vip", False),
    ],
)
def test_an_image_is_expected_under_the_name_that_its_mirror_gives_it(listed, rewrite, name, sure):
    site = edited(MIRRORED, {"registries": {"*": MIRROR | {"rewrite": rewrite}}})
    [image] = [each for each in listed(site, "image") if each["name"] == "kube-vip/kube-vip"]
    assert (image["target"], not image["unknown"]) == (f"registry.example.com/{name}:v1.2.3", sure)
