"""What `offline: true` refuses, and what `gpuyard artifacts` lists."""

import io
import json
import os
import subprocess
import tarfile

import pytest
import yaml

from gpuyard.cli.main import main
from gpuyard.lab.overlay import overlaid
from gpuyard.render.artifacts import NVIDIA_REPOSITORIES
from gpuyard.render.chart_images import ChartContents, images_of
from gpuyard.render.images import Image, pulled_from
from gpuyard.site import Registry
from support.docs import code_blocks
from support.sites import REMOVE, SHARED, edited, findings, local, needs_shared, rendered, stack

VERSION = "v1.35.7+rke2r1"
MIRROR = {"mirrors": ["https://registry.example.com"]}
HEADERS = {"gpuOperator.values.driver.repoConfig.configMapName": "sources"}
PROXMOX = {"apiVersion": "karpenter.proxmox.sinextra.dev/v1alpha1", "kind": "ProxmoxNodeClass"}
MIRRORED = stack(
    "production",
    {
        "offline": True,
        "mirrors.rke2": {"url": "https://files.example.com/rke2"},
        "mirrors.charts": {"url": "oci://registry.example.com/charts"},
        "mirrors.nvidiaPackages": {"url": "https://files.example.com/nvidia"},
        "registries": {"*": MIRROR},
        "nodePools.inference.gpu.driver.source": "packages",
        "nodePools.training.gpu.allocation": "dra",
        "nodePools.burst.karpenter.nodeClass": "vms",
        "karpenter.mode": "install",
        "karpenter.chart": {"name": "proxmox", "repository": "oci://ghcr.io/charts", "version": "0.7.0"},
        "karpenter.nodeClasses.vms": PROXMOX,
        **HEADERS,
    },
)
PUBLIC = ("docker.io", "ghcr.io", "nvcr.io", "quay.io", "registry.k8s.io")
CHARTS = {
    f"{part}.chart" for part in ("gpuOperator", "gpuOperator.dra", "karpenter", "monitoring", "monitoring.adapter")
}
IMAGES = {"rke2", "rke2.endpoint.vip", "karpenter.cloudInit", "inferenceServices.chat.image"} | {
    place.removesuffix(".chart") for place in CHARTS
}


def refused(document):
    return {each.dotted for each in findings(document) if each.severity == "error"}


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def command(verb, site, *options):
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
        return main([verb, "site.yaml", *options]), *capsys.readouterr()

    return command


@pytest.fixture
def listed(run):
    def entries(site, kind):
        code, out, _ = run("artifacts", site, "--json")
        assert code == 0
        return [each for each in json.loads(out)["artifacts"] if each["kind"] == kind]

    return entries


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


def test_a_path_mirror_must_hold_rke2s_images_unless_a_registry_does(run, tmp_path):
    site = local({"offline": True, "mirrors.rke2.path": "rke2", "karpenter": REMOVE})
    site["nodePools"] = {"default": site["nodePools"]["default"]}
    assert run("check", site)[0] == 0  # a machine without the mirror cannot tell
    (release := tmp_path / "rke2" / VERSION).mkdir(parents=True)
    (release / "rke2-images.linux-amd64.tar.zst").touch()
    code, out, _ = run("check", site)
    assert code == 1
    assert "in this folder lacks rke2-images-cilium.linux-amd64.tar.zst. " in out
    assert run("check", site | {"registries": {"docker.io": MIRROR}})[0] == 0
    (release / "rke2-images-cilium.linux-amd64.tar.zst").touch()
    assert run("check", site)[0] == 0


@pytest.mark.parametrize(
    ("reference", "whole"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("team/app:1", "docker.io/team/app:1"),
        ("index.docker.io/busybox:1", "docker.io/library/busybox:1"),
        ("Registry.example.com:5000/a/b@sha256:ab", "registry.example.com:5000/a/b@sha256:ab"),
        ("localhost/a:1@sha256:ab", "localhost/a:1@sha256:ab"),
    ],
)
def test_an_images_name_is_read_as_containerd_does(reference, whole):
    assert str(Image.pulled(reference)) == whole


@pytest.mark.parametrize(
    ("registries", "registry", "home"),
    [
        ({"nvcr.io": {"mirrors": ["https://a.example.com/v2/nv"]}, "*": MIRROR}, "nvcr.io", "a.example.com/nv"),
        ({"nvcr.io": MIRROR}, "quay.io", None),
        ({"nvcr.io": MIRROR}, "registry.example.com", "registry.example.com"),
        ({"a.example.com:5000": {}}, "a.example.com:5000", "a.example.com:5000"),
        ({"nvcr.io": {"user": "a", "password": {"secret": "b"}}}, "nvcr.io", None),
    ],
)
def test_where_images_are_pulled_from(registries, registry, home):
    assert pulled_from(registry, {name: Registry(**each) for name, each in registries.items()}) == home


@pytest.mark.parametrize("lacking", ["mirrors.rke2", "mirrors.charts", "mirrors.nvidiaPackages", "registries", None])
def test_the_list_shows_a_missing_mirror_exactly_when_the_site_is_refused(run, lacking):
    site = edited(MIRRORED, {lacking: REMOVE} if lacking else {})
    code, out, _ = run("artifacts", site)
    assert (code, "(no mirror)" in out, bool(refused(site))) == (0, bool(lacking), bool(lacking))


def test_a_site_with_other_faults_gets_those_and_no_list(run):
    code, out, errors = run("artifacts", edited(MIRRORED, {"rke2.cni": "weave", "mirrors": REMOVE}), "--plain")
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


def test_the_docs_script_fetches_every_kind_for_the_docs_site(run):
    site = stack("production", yaml.safe_load(code_blocks("docs/offline.md", "yaml")[0]))
    site["gpuOperator"]["chart"] = {"repository": "oci://ghcr.io/charts"}
    tools = """
        gpuyard() { printf %s "$LISTED"; }
        curl() { [[ $* == *.txt && $* != *" -o "* ]] && echo docker.io/rancher/etcd:v3 || echo curl "$@"; }
        helm() { echo helm "$@"; }
        skopeo() { echo skopeo "$@"; }
    """
    script, listed = tools + code_blocks("docs/offline.md", "sh")[1], run("artifacts", site, "--plain")[1]
    said = subprocess.check_output(["bash", "-ec", script], env=os.environ | {"LISTED": listed}, text=True)
    assert f"-o artifacts/rke2/{VERSION}/rke2.linux-amd64.tar.gz https://" in said
    assert "docker://docker.io/rancher/etcd:v3 docker://registry.example.com/rancher/etcd:v3" in said
    assert "helm pull oci://ghcr.io/charts/gpu-operator --version" in said
    assert "helm pull kube-prometheus-stack --repo https://" in said


def test_the_plain_form_has_only_what_can_be_fetched_and_names_the_rest(run):
    code, out, errors = run("artifacts", MIRRORED, "--plain")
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


def packed(name, files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for path, content in files.items():
            content = content if isinstance(content, bytes) else yaml.safe_dump(content).encode()
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def test_a_chart_that_is_at_hand_gives_its_images(listed, tmp_path):
    helper = {
        "Chart.yaml": {"name": "helper", "appVersion": "2.0"},
        "values.yaml": {"image": {"registry": "quay.io", "repository": "a/helper", "tag": ""}},
        "templates/_image.tpl": b'{{ printf "v%s" .Chart.AppVersion }}',
    }
    chart = {
        "Chart.yaml": {"name": "proxmox", "appVersion": "1.0", "dependencies": [{"name": "helper", "condition": "h"}]},
        "values.yaml": {
            "image": {"repository": "ghcr.io/a/main"},
            "off": {"enabled": False, "image": {"repository": "ghcr.io/a/off"}},
            "pinned": {"image": {"repository": "ghcr.io/a/pinned", "tag": "1", "digest": "sha256:ab"}},
        },
        "charts/helper-1.tgz": packed("helper", helper),
    }
    (tmp_path / "proxmox-0.7.0.tgz").write_bytes(packed("proxmox", chart))

    def images(values):
        site = edited(MIRRORED, {"mirrors.charts": {"path": "."}, "karpenter.values": values})
        return {each["source"] for each in listed(site, "image") if each["name"].startswith("a/")}

    assert images({}) == {"ghcr.io/a/main:1.0", "ghcr.io/a/pinned@sha256:ab", "quay.io/a/helper:v2.0"}
    own = {"h": False, "pinned": None, "image": {"tag": "9"}, "sidecars": [{"name": "s", "image": "a/side"}]}
    assert images(own) == {"ghcr.io/a/main:9", "docker.io/a/side:latest"}


@pytest.mark.parametrize(
    "content",
    [b"", b"<html>Not Found</html>", packed("a", {"Chart.yaml": b"name: ["}), packed("a", {"x": b"y" * 999})[:60]],
    ids=["empty", "a page", "bad YAML", "cut short"],
)
def test_a_broken_chart_is_named_and_the_rest_is_listed(run, tmp_path, content):
    (tmp_path / "proxmox-0.7.0.tgz").write_bytes(content)
    code, out, errors = run("artifacts", edited(MIRRORED, {"mirrors.charts": {"path": "."}}))
    assert (code, "the images of proxmox" in out, "proxmox-0.7.0.tgz is not a chart" in errors) == (0, True, True)


@needs_shared
@pytest.mark.parametrize("sandbox", [False, True])
@pytest.mark.parametrize(
    ("release", "folder"),
    [
        ("gpu-operator", "gpu-operator-v26.3.2"),
        ("gpu-operator", "gpu-operator-v26.7.0"),
        ("dra-driver-nvidia-gpu", "dra-driver-nvidia-gpu-v0.4.1"),
        ("kube-prometheus-stack", "kube-prometheus-stack-88.5.3"),
        ("prometheus-adapter", "prometheus-adapter-5.3.0"),
    ],
)
def test_without_a_chart_the_same_images_are_known_as_from_its_real_values(release, folder, sandbox):
    site = edited(MIRRORED, {"nodePools.training.gpu.allocation": "vfio"} if sandbox and "gpu-op" in release else {})
    [ours] = [each for each in rendered(site).releases if each.name == release]
    real = ChartContents(yaml.safe_load((SHARED / "upstream" / folder / "values.yaml").read_text()))
    with_chart, without = ({(i.registry, i.repository) for i in images_of(ours, c).values()} for c in (real, None))
    assert with_chart == without
