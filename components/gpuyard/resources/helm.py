"""A rendered release as a resource. helm.v3.Release runs a chart's hooks; helm.v4.Chart would drop them."""

from importlib.metadata import version

import pulumi
from pulumi_kubernetes.helm import v3

from gpuyard.render.releases import Release
from gpuyard.resources.run import Secrets
from gpuyard.resources.secrets import resolved
from gpuyard.site.fields import seconds
from gpuyard.site.rke2 import release_of

RELEASE_TYPE = "kubernetes:helm.sh/v3:Release"
# Later providers keep nulls and empty lists unasked, and warn when asked.
_DROPS_BLANK_VALUES = release_of(version("pulumi-kubernetes")) < (4, 30)


def helm_release(
    name: str,
    release: Release,
    secrets: Secrets,
    timeout: str,
    opts: pulumi.ResourceOptions,
    create_namespace: bool = False,
) -> v3.Release:
    return v3.Release(
        name,
        name=release.name,
        namespace=release.namespace,
        create_namespace=create_namespace,
        chart=release.chart,
        version=release.version,
        repository_opts=v3.RepositoryOptsArgs(repo=release.repository) if release.repository else None,
        values=resolved(release.values, secrets),
        allow_null_values=True if _DROPS_BLANK_VALUES else None,
        # Without it, Helm keeps the old values when the last one is taken out of the site.
        reset_values=True,
        timeout=seconds(timeout),
        opts=opts,
    )
