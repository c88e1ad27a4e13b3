"""Container images: their names, and where the site's nodes pull them from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from gpuyard.site import Registry
from gpuyard.site.offline import EVERY_OTHER

# One tag for amd64 and arm64.
SMOKE_IMAGE = "nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubi8"
DOCKER_HUB = "docker.io"

# A login for one of these does not make it the site's own.
_PUBLIC = re.compile(
    r"(.+\.)?(docker\.io|gcr\.io|ghcr\.io|github\.io|k8s\.io|nvcr\.io|nvidia\.com|quay\.io|rancher\.com|redhat\.(com|io))"
    r"|public\.ecr\.aws|mcr\.microsoft\.com|registry\.(gitlab|suse)\.com"
)


@dataclass(frozen=True, order=True)
class Image:
    registry: str
    repository: str
    # With its : or @. Empty where it is not known.
    tag: str = ""

    @classmethod
    def named(cls, reference: str) -> "Image":
        """As containerd reads it."""
        first, slash, rest = reference.partition("/")
        has_registry = slash and (first == "localhost" or "." in first or ":" in first)
        registry, name = (first.lower(), rest) if has_registry else (DOCKER_HUB, reference)
        registry = DOCKER_HUB if registry == "index.docker.io" else registry
        repository = re.split("[:@]", name)[0]
        official = registry == DOCKER_HUB and "/" not in repository
        return cls(registry, f"library/{repository}" if official else repository, name.removeprefix(repository))

    @classmethod
    def pulled(cls, reference: str) -> "Image":
        """Of a whole reference, in which no tag means the latest."""
        return image if (image := cls.named(reference)).tag else cls.named(f"{reference}:latest")

    def __str__(self) -> str:
        return f"{self.registry}/{self.repository}{self.tag}"


def is_own(host: str, registries: Mapping[str, Registry]) -> bool:
    """One that the site lists without a mirror, or has as a mirror."""
    as_mirrors = {urlsplit(mirror).netloc.lower() for each in registries.values() for mirror in each.mirrors}
    listed = host in registries and not registries[host].mirrors
    return (listed or host in as_mirrors) and not _PUBLIC.fullmatch(host.partition(":")[0])


def entry_for(registry: str, registries: Mapping[str, Registry]) -> Registry | None:
    return registries.get(registry) or registries.get(EVERY_OTHER)


def rewritten(image: Image, registries: Mapping[str, Registry]) -> tuple[str, str]:
    """Its repository's name in a mirror, and why that may be wrong. The rules are Go's, which Python mostly reads."""
    entry = entry_for(image.registry, registries)
    for pattern, replacement in entry.rewrite.items() if entry else ():
        template = re.sub(r"\$(?:\{(\w+)\}|(\w+))", lambda group: rf"\g<{group[1] or group[2]}>", replacement)
        try:
            if (renamed := re.sub(pattern, template, image.repository)) != image.repository:
                return renamed, ""
        except (re.error, IndexError):
            return image.repository, f"its name in the mirror follows from the rewrite of {pattern}"
    return image.repository, ""


def pulled_from(registry: str, registries: Mapping[str, Registry]) -> str | None:
    """What takes the registry's place in an image's name, for pushing it. None if the pull would leave the site."""
    if (entry := entry_for(registry, registries)) and entry.mirrors:
        mirror = urlsplit(entry.mirrors[0])
        # A mirror's path is where the registry's API starts, and /v2 is no part of a name.
        return mirror.netloc + re.sub(r"^/v2(?=/|$)", "", mirror.path)
    return registry if is_own(registry, registries) else None
