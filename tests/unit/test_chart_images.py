"""The images that a chart names, with the chart at hand and without."""

import io
import tarfile

import pytest
import yaml

from gpuyard.render.chart_images import ChartContents, images_of
from support.mirrored import MIRRORED
from support.sites import SHARED, edited, needs_shared, rendered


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
def test_a_broken_chart_is_named_and_the_rest_is_listed(on_site, tmp_path, content):
    (tmp_path / "proxmox-0.7.0.tgz").write_bytes(content)
    code, out, errors = on_site("artifacts", edited(MIRRORED, {"mirrors.charts": {"path": "."}}))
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
