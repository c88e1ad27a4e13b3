"""All that a site downloads: from where, and where the site expects it instead."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from urllib.parse import quote, urlsplit

from gpuyard.render.chart_images import ChartContents, images_of
from gpuyard.render.downloads import NVIDIA_REPOSITORIES, SELINUX_REPOSITORY, release_files, repository_files
from gpuyard.render.drivers import driver_version, uses_operators_driver
from gpuyard.render.images import DOCKER_HUB, SMOKE_IMAGE, Image, entry_for, is_own, pulled_from, rewritten
from gpuyard.render.karpenter_nodes import CLOUD_INIT, architectures, booting_pools
from gpuyard.render.nodes import RKE2_RELEASES, WantedNode
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.release_sections import SECTION_OF
from gpuyard.render.releases import Release
from gpuyard.render.values import given_value
from gpuyard.site import Mirror, Rke2, Site
from gpuyard.site.findings import Place
from gpuyard.site.offline import EVERY_OTHER
from gpuyard.site.rke2 import release_of
from gpuyard.site.systems import PACKAGING, TOOLKIT_PACKAGES

Kind = Literal["file", "image-list", "image", "chart", "packages", "plugin"]
Nodes = Mapping[str, WantedNode]

_HOSTS_OWN = "the hosts' repositories"
# The operator adds the node's system to these images' tags.
_BUILT_FOR_A_SYSTEM = (("driver",), ("gds",), ("gdrcopy",))
_SYSTEM_TAGS = {"ubuntu-22.04": "ubuntu22.04", "ubuntu-24.04": "ubuntu24.04", "rocky-9": "rocky9"}
# From this release on, RKE2's core images have Traefik in place of ingress-nginx.
_TRAEFIK_IN_CORE = (1, 36)


@dataclass(frozen=True)
class Artifact:
    kind: Kind
    name: str
    # A URL, or an image's name. None where only the site's owner knows it.
    source: str | None
    # Where the site expects it. None if it has no mirror.
    target: str | None
    version: str = ""
    # What cannot be told from here, and how to find it out. With it, `source` is not enough to fetch it by.
    unknown: str = ""
    note: str = ""
    # What in the site calls for it, and how to give it a mirror. Without a remedy, no key of the site can.
    place: Place = field(default=(), compare=False)
    remedy: str = field(default="", compare=False)
    # Of its images.
    registry: str = ""

    @property
    def host(self) -> str:
        """Where it comes from without a mirror; empty if that is not known."""
        return self.registry or urlsplit(self.source or "").netloc


def artifacts(
    site: Site, nodes: Nodes, releases: Sequence[Release], charts: Mapping[str, ChartContents] | None = None
) -> list[Artifact]:
    """`charts` are those at hand, by release. One that is needed in several places is listed for each."""
    found = list(_rke2(site, site.rke2, nodes)) if site.rke2 else []
    for release in releases:
        found += [*_chart(site, release), *_chart_images(site, nodes, release, (charts or {}).get(release.name))]
    return [*found, *_own_images(site, nodes), *_packages(site, nodes), *_driver_downloads(site)]


def _in(mirror: Mirror | None, name: str) -> str | None:
    if mirror is None:
        return None
    return f"{mirror.url}/{quote(name)}" if mirror.url else f"{str(mirror.path).rstrip('/')}/{name}"


def _give_mirror(registry: str) -> str:
    return f'Give {registry}, or "{EVERY_OTHER}", mirrors under registries'


def _rke2(site: Site, rke2: Rke2, nodes: Nodes) -> Iterator[Artifact]:
    mirror, joining = site.mirrors.rke2, site.karpenter.cloud_init
    if arches := sorted({node.arch for node in nodes.values()}):
        remedy = "Set mirrors.rke2 to a path or a url"
        yield from _rke2_release(site, rke2, nodes, arches, mirror, ("mirrors", "rke2"), remedy)
    sources = [pool.karpenter for pool in booting_pools(site).values() if pool.karpenter]
    if not joining.preinstalled and (
        arches := sorted({arch for each in sources for arch in architectures(site, each)})
    ):
        served = Mirror(url=joining.rke2_url) if joining.rke2_url else mirror if mirror and mirror.url else None
        remedy = "Karpenter's nodes cannot read a path: set rke2Url here, or preinstalled if their image has RKE2"
        # Where there is no mirror at all, one url serves both.
        place = CLOUD_INIT if mirror or served else ("mirrors", "rke2")
        yield from _rke2_release(site, rke2, nodes, arches, served, place, remedy)
    for node in nodes.values():
        for key, value in node.config.items():
            if key.endswith("-image") and isinstance(value, str):
                yield _image(site, Image.pulled(value), ("rke2", "config"))


def _rke2_release(
    site: Site, rke2: Rke2, nodes: Nodes, arches: Sequence[str], mirror: Mirror | None, place: Place, remedy: str
) -> Iterator[Artifact]:
    def file(name: str) -> Artifact:
        source, target = (_in(each, f"{rke2.version}/{name}") for each in (RKE2_RELEASES, mirror))
        return Artifact("file", name, source, target, rke2.version, place=place, remedy=remedy)

    otherwise = "set preinstalled here" if place == CLOUD_INIT else "make mirrors.rke2 a path with RKE2's archives"
    given = {node.config.get("system-default-registry") for node in nodes.values()}
    for arch in arches:
        yield from map(file, release_files(arch))
        for home in sorted({each if isinstance(each, str) and each else DOCKER_HUB for each in given}):
            registry, _, folder = home.partition("/")
            target, entry = pulled_from(registry, site.registries), entry_for(registry, site.registries)
            for group in _image_groups(site, rke2, nodes, arch):
                name = f"rke2-images-{group}.linux-{arch}"
                # RKE2 loads an archive's images under the default registry's name too.
                if mirror and mirror.path and not target:
                    yield file(f"{name}.tar.zst")
                    continue
                yield replace(
                    file(f"{name}.txt"),
                    kind="image-list",
                    target=target and f"{target}/{folder}".rstrip("/"),
                    registry=registry,
                    note="the mirror's `rewrite` applies to each name" if entry and entry.rewrite else "",
                    place=place if place == CLOUD_INIT else ("rke2",),
                    remedy=f"{_give_mirror(registry)}; or {otherwise}",
                )


def _image_groups(site: Site, rke2: Rke2, nodes: Nodes, arch: str) -> list[str]:
    """As RKE2's release names its archives and lists of images."""

    def chosen(key: str) -> set[str]:
        given: list[Any] = [node.config.get(key) or [] for node in nodes.values()]
        items = (item for each in given for item in (each if isinstance(each, list) else [each]))
        return {part.strip() for item in items for part in str(item).split(",")}

    apart = "ingress-nginx" if release_of(rke2.version) >= _TRAEFIK_IN_CORE else "traefik"
    clouds = {name.removeprefix("rancher-") for name in chosen("cloud-provider-name")}
    groups = ({site.cni, *chosen("cni")} - {"other", "none"}) | (chosen("ingress-controller") & {apart})
    return ["core", *sorted(groups | (clouds & {"harvester", "vsphere" if arch == "amd64" else ""}))]


def _chart(site: Site, release: Release) -> Iterator[Artifact]:
    chart, mirror = release.origin, site.mirrors.charts
    if chart.path or not (chart.name and chart.version):
        return
    repository = chart.repository
    source = f"{repository}/{chart.name}" if repository and repository.startswith("oci:") else repository
    target = (mirror.url if mirror else None) or _in(mirror, f"{chart.name}-{chart.version}.tgz")
    if not mirror and repository and is_own(urlsplit(repository).netloc.lower(), site.registries):
        target = repository
    yield Artifact(
        "chart",
        chart.name,
        source,
        target,
        chart.version,
        unknown="" if source else "the site does not say where it is from",
        place=(*SECTION_OF[release.name], "chart"),
        remedy="Set mirrors.charts, or give the chart a path; a repository of your own goes under registries",
    )


def _image(site: Site, image: Image, place: Place, unknown: str = "") -> Artifact:
    home = pulled_from(image.registry, site.registries)
    renamed, unsure = rewritten(image, site.registries)
    target, unknown = home and f"{home}/{renamed}{image.tag}", unknown or unsure
    remedy = f"{_give_mirror(image.registry)}; a registry of your own needs only an entry there"
    return Artifact(
        "image",
        image.repository,
        str(image),
        target,
        image.tag[1:],
        unknown,
        place=place,
        remedy=remedy,
        registry=image.registry,
    )


def _chart_images(site: Site, nodes: Nodes, release: Release, chart: ChartContents | None) -> Iterator[Artifact]:
    place, images = SECTION_OF[release.name], images_of(release, chart)
    how = "`helm template` shows it" if chart else "put that in a path of mirrors.charts, and it is read from there"
    for keys, image in images.items():
        if release.name == RELEASE_NAME and keys in _BUILT_FOR_A_SYSTEM:
            yield from _driver_images(site, nodes, image, keys == ("driver",), how)
        else:
            yield _image(site, image, place, "" if image.tag else f"its tag is in the chart: {how}")
    # Only its chart knows the registry of a cloud's Karpenter, and a refusal never depends on a chart being at hand.
    target = pulled_from(EVERY_OTHER, site.registries)
    if not images or (site.offline and not target and not images_of(release, None)):
        remedy = f'Give "{EVERY_OTHER}" mirrors under registries, or name the image in the values'
        name = f"the images of {release.origin.name or release.name}"
        yield Artifact(
            "image", name, None, target, unknown=f"its name is in the chart: {how}", place=place, remedy=remedy
        )


def _driver_images(site: Site, nodes: Nodes, image: Image, is_driver: bool, how: str) -> Iterator[Artifact]:
    precompiled = is_driver and given_value(site.operator, "driver", "usePrecompiled") is True
    for name, pool in site.node_pools.items():
        if not (pool.gpu and uses_operators_driver(pool) and pool.state == "present"):
            continue
        version = image.tag
        if is_driver and (
            wanted := pool.gpu.driver.version or (not version and driver_version(pool.gpu.driver, site.operator))
        ):
            version = f":{wanted}"
        for system in sorted({node.os or "" for node in nodes.values() if node.pool == name}) or [""]:
            tag, unknown = f"{version or ':VERSION'}{'-KERNEL' * precompiled}-{_SYSTEM_TAGS.get(system, 'SYSTEM')}", []
            unknown += [] if version else [f"VERSION is in the chart: {how}"]
            unknown += ["KERNEL is the node's `uname -r`"] if precompiled else []
            unknown += [] if system in _SYSTEM_TAGS else ["SYSTEM is the node's, as in ubuntu24.04 or rhel9.6"]
            if version.startswith("@"):
                tag, unknown = version, []
            yield _image(site, replace(image, tag=tag), ("gpuOperator",), "; ".join(unknown))


def _own_images(site: Site, nodes: Nodes) -> Iterator[Artifact]:
    for vip in {node.vip for node in nodes.values() if node.vip}:
        yield _image(site, Image.pulled(vip.image), ("rke2", "endpoint", "vip"))
    if site.operator.mode != "none":
        smoke = _image(site, Image.pulled(SMOKE_IMAGE), ("gpuOperator",))
        yield replace(smoke, note="for `gpuyard doctor --smoke`")
    for name, service in sorted(site.inference_services.items()):
        image = _image(site, Image.pulled(service.image), ("inferenceServices", name, "image"))
        yield replace(image, note="a model that it downloads is yours to provide")


def _packages(site: Site, nodes: Nodes) -> Iterator[Artifact]:
    mirror = site.mirrors.nvidia_packages
    needed = Artifact(
        "packages", "", None, None, place=("mirrors", "nvidiaPackages"), remedy="Set it to a path or a url"
    )
    if site.hardening.selinux and nodes:
        note = "where SELinux is on; with container-selinux, which is the system's own"
        yield Artifact("packages", "rke2-selinux", SELINUX_REPOSITORY, _HOSTS_OWN, note=note)
    for node in nodes.values():
        if (wanted := node.setup.packages) is None:
            continue
        packaging = next((each for system, each in PACKAGING.items() if system == node.os), None)
        if packaging is None:
            for folder, source in NVIDIA_REPOSITORIES.items():
                unknown = "which of its folders follows from the system: give each host its `os`"
                yield replace(needed, name=folder, source=source, target=_in(mirror, folder), unknown=unknown)
            continue
        holds = {
            "cuda_url": (wanted.version, packaging.driver_packages(wanted.version, wanted.modules)),
            "toolkit_url": (wanted.toolkit, list(TOOLKIT_PACKAGES)),
        }
        for key, name in repository_files(node.arch, packaging).items():
            if name:
                folder, _, rest = name.partition("/")
                each = replace(
                    needed, name=name, source=f"{NVIDIA_REPOSITORIES[folder]}/{rest}", target=_in(mirror, name)
                )
                version, names = holds.get(key, ("", []))
                note = f"{' '.join(names)}, and what they need"
                yield replace(each, version=version, note=note) if names else replace(each, kind="file")
        unknown = "the kernel's headers, a compiler and DKMS come from the repositories that the hosts are set up with"
        yield Artifact("packages", f"{node.os}'s own", None, _HOSTS_OWN, unknown=unknown)


def _driver_downloads(site: Site) -> Iterator[Artifact]:
    """The container builds the modules when it starts, from the repositories of the system that it is made of."""
    served = any(uses_operators_driver(pool) and pool.state == "present" for pool in site.node_pools.values())
    if (
        served
        and site.operator.mode == "install"
        and given_value(site.operator, "driver", "usePrecompiled") is not True
    ):
        config_map = given_value(site.operator, "driver", "repoConfig", "configMapName")
        yield Artifact(
            "packages",
            "the kernel headers that the driver's container builds with",
            None,
            f"the repositories in the ConfigMap {config_map}" if config_map else None,
            unknown="they are in the repositories of the nodes' system, for each node's `uname -r`",
            place=("gpuOperator", "values", "driver", "repoConfig"),
            remedy="Set its configMapName to a ConfigMap with your mirror's apt or dnf sources; or set "
            "values.driver.usePrecompiled, or another gpu.driver.source",
        )
