"""Images' names, and where they are pulled from."""

import pytest

from gpuyard.render.images import Image, pulled_from
from gpuyard.site import Registry
from support.mirrored import MIRROR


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
