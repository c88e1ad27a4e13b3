"""The images that a release's values name. Without Helm, so a few more than it would run."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpuyard.render.dra import DRA_RELEASE
from gpuyard.render.images import Image
from gpuyard.render.monitoring.access import STACK_RELEASE
from gpuyard.render.monitoring.adapter import ADAPTER_RELEASE
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.releases import Release
from gpuyard.render.values import value_at

Keys = tuple[str, ...]


@dataclass(frozen=True)
class ChartContents:
    values: dict[str, Any] = field(default_factory=dict)
    # What its templates put where the values give no tag.
    default_tag: str = ""
    # By the key of their values: each subchart, and the dotted key that switches it on.
    subcharts: Mapping[str, tuple["ChartContents", str]] = field(default_factory=dict)


def _nvidias(folder: str, image: str, **more: Any) -> dict[str, Any]:
    return {"repository": f"nvcr.io/nvidia/{folder}".rstrip("/"), "image": image, **more}


def _image(reference: str) -> dict[str, Any]:
    registry, _, repository = reference.partition("/")
    return {"image": {"registry": registry, "repository": repository}}


# Each chart's images without their tags, which change with every release. A chart that is at hand adds those.
_OUTLINES = {
    RELEASE_NAME: ChartContents(
        {
            "operator": _nvidias("", "gpu-operator"),
            "validator": _nvidias("", "gpu-operator"),
            "driver": _nvidias("", "driver", manager=_nvidias("cloud-native", "k8s-driver-manager")),
            "toolkit": _nvidias("k8s", "container-toolkit"),
            "devicePlugin": _nvidias("", "k8s-device-plugin"),
            "gfd": _nvidias("", "k8s-device-plugin"),
            "dcgm": _nvidias("cloud-native", "dcgm", enabled=False),
            "dcgmExporter": _nvidias("k8s", "dcgm-exporter"),
            "migManager": _nvidias("cloud-native", "k8s-mig-manager"),
            "gds": _nvidias("cloud-native", "nvidia-fs", enabled=False),
            "gdrcopy": _nvidias("cloud-native", "gdrdrv", enabled=False),
            "vfioManager": _nvidias("cloud-native", "k8s-driver-manager"),
            "sandboxDevicePlugin": _nvidias("", "kubevirt-gpu-device-plugin"),
        },
        subcharts={
            "node-feature-discovery": (
                ChartContents({"image": {"repository": "registry.k8s.io/nfd/node-feature-discovery"}}),
                "nfd.enabled",
            )
        },
    ),
    DRA_RELEASE: ChartContents({"image": {"repository": "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu"}}),
    STACK_RELEASE: ChartContents(
        {
            "alertmanager": {"alertmanagerSpec": _image("quay.io/prometheus/alertmanager")},
            "prometheus": {"prometheusSpec": _image("quay.io/prometheus/prometheus")},
            "prometheusOperator": {
                **_image("quay.io/prometheus-operator/prometheus-operator"),
                "prometheusConfigReloader": _image("quay.io/prometheus-operator/prometheus-config-reloader"),
                "admissionWebhooks": {"patch": _image("ghcr.io/jkroepke/kube-webhook-certgen")},
            },
        },
        subcharts={
            key: (ChartContents(values), f"{switch}.enabled")
            for key, switch, values in (
                (
                    "grafana",
                    "grafana",
                    _image("docker.io/grafana/grafana") | {"sidecar": _image("quay.io/kiwigrid/k8s-sidecar")},
                ),
                (
                    "kube-state-metrics",
                    "kubeStateMetrics",
                    _image("registry.k8s.io/kube-state-metrics/kube-state-metrics"),
                ),
                ("prometheus-node-exporter", "nodeExporter", _image("quay.io/prometheus/node-exporter")),
            )
        },
    ),
    ADAPTER_RELEASE: ChartContents({"image": {"repository": "registry.k8s.io/prometheus-adapter/prometheus-adapter"}}),
}
# Parts that a chart leaves enabled, and runs only if this other value is set.
_SANDBOX = "sandboxWorkloads.enabled"
_ONLY_WITH = {
    **dict.fromkeys(["vfioManager", "sandboxDevicePlugin"], _SANDBOX),
    **dict.fromkeys(["ccManager", "kataManager", "kataSandboxDevicePlugin"], "sandboxWorkloads.mode=kata"),
    "vgpuDeviceManager": "vgpuManager.enabled",
    "draDriver": "gpuCluster.deployCR",
    "prometheusOperator.thanosImage": "prometheus.prometheusSpec.thanos",
    "grafana.downloadDashboardsImage": "grafana.dashboards",
    "grafana.initChownData": "grafana.persistence.enabled",
    # Only `helm test` runs it.
    "grafana.testFramework": "",
}


def images_of(release: Release, chart: ChartContents | None) -> dict[Keys, Image]:
    """By their place in the values."""
    outline = _OUTLINES.get(release.name, ChartContents())
    values = _over(_over(_defaults(outline), _defaults(chart or outline)), release.values)
    # NVIDIA tags the operator's own image as it does the chart.
    released = ChartContents(default_tag=str(release.origin.version) if release.name == RELEASE_NAME else "")
    found = {}
    for keys, reference in _references(values, (), _text(value_at(values, "global", "imageRegistry"))):
        if not _runs(keys, values, outline) or not _runs(keys, values, chart or outline):
            continue
        if not Image.named(reference).tag:
            own = keys in (("operator",), ("validator",))
            tag = _owner(keys, chart or outline).default_tag or (released.default_tag if own else "")
            reference += f":{tag}" if tag else ""
        distroless = value_at(values, *keys, "distroless") is True and Image.named(reference).tag[:1] == ":"
        found[keys] = Image.named(reference + "-distroless" * (distroless and "@" not in reference))
    return found


def _defaults(chart: ChartContents) -> Any:
    return _over({key: _defaults(subchart) for key, (subchart, _) in chart.subcharts.items()}, chart.values)


def _over(lower: Any, upper: Any) -> Any:
    """As Helm lays values over others."""
    if not (isinstance(lower, dict) and isinstance(upper, dict)):
        return upper
    return lower | {key: _over(lower.get(key), value) for key, value in upper.items()}


def _owner(keys: Keys, chart: ChartContents) -> ChartContents:
    return _owner(keys[1:], chart.subcharts[keys[0]][0]) if keys and keys[0] in chart.subcharts else chart


def _runs(keys: Keys, values: Any, chart: ChartContents) -> bool:
    switch = chart.subcharts[keys[0]][1] if keys and keys[0] in chart.subcharts else ""
    if switch and value_at(values, *switch.split(".")) is False:
        return False
    for depth in range(1, len(keys) + 1):
        if (needed := _ONLY_WITH.get(".".join(keys[:depth]))) is not None:
            place, _, wanted = needed.partition("=")
            value = value_at(values, *place.split("."))
            return bool(value == wanted if wanted else value)
    return True


def _references(value: Any, keys: Keys, registry: str) -> Iterator[tuple[Keys, str]]:
    """`registry` takes the place of each image's own, where that has a key to itself."""
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict) or (keys and value.get("enabled") is False):
        return
    repository, image = _text(value.get("repository")), _text(value.get("image"))
    of_an_image = any("image" in key.lower() for key in keys[-2:])
    if "repository" in value and image:
        # NVIDIA's form. With a blank repository and version, `image` is the whole reference.
        if repository or "/" in image:
            yield keys, "/".join(filter(None, (repository, image))) + _tag(value, "version")
    elif repository and of_an_image:
        home = (registry or _text(value["registry"])) if "registry" in value else ""
        yield keys, "/".join(filter(None, (home, repository))) + _tag(value, "tag")
    elif image and "name" in value:
        yield keys, str(Image.pulled(image))  # a container of the user's own
    for key, item in value.items():
        yield from _references(item, (*keys, str(key)), registry)


def _tag(value: Mapping[str, Any], key: str) -> str:
    tag, digest = _text(value.get(key)), _text(value.get("digest") or value.get("sha"))
    # Tools that copy images take a tag or a digest, and the digest is what gets pulled.
    if digest or tag.startswith("sha256:"):
        return f"@sha256:{(digest or tag).removeprefix('sha256:')}"
    return f":{tag}" if tag else ""


def _text(value: object) -> str:
    """Not a secret, and not a template."""
    text = str(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else ""
    return text if text.isprintable() and not any(mark in text for mark in (" ", "{")) else ""
