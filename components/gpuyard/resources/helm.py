"""A rendered release as a resource. helm.v3.Release runs a chart's hooks; helm.v4.Chart would drop them."""

from importlib.metadata import version

import pulumi
from pulumi_kubernetes.helm import v3

from gpuyard.render.releases import MANAGED, Release
from gpuyard.render.resource_types import RELEASE_TYPE
from gpuyard.resources.connection import ClusterConnection
from gpuyard.resources.run import After, Run, Secrets
from gpuyard.resources.secrets import resolved
from gpuyard.site.fields import seconds
from gpuyard.site.rke2 import release_of
from gpuyard.tasks.cluster import ReclaimRelease

# Later providers keep nulls and empty lists unasked, and warn when asked.
_DROPS_BLANK_VALUES = release_of(version("pulumi-kubernetes")) < (4, 30)


def helm_release(
    name: str,
    release: Release,
    *,
    run: Run,
    parent: pulumi.Resource,
    cluster: ClusterConnection,
    secrets: Secrets,
    timeout: str,
    after: After = (),
    create_namespace: bool = False,
    wait: bool = True,
) -> v3.Release:
    """One that this site left running under an earlier state is taken back."""
    description, installed = f"{MANAGED} for {cluster.name}", run.previous.has(RELEASE_TYPE, name)
    reclaim = ReclaimRelease(
        access=cluster.access,
        namespace=release.namespace,
        release=release.name,
        description=description,
        version=release.version,
        # A release that the state has is never touched, even by a step that is new.
        needed=not installed,
    )
    reclaimed = run.command(
        f"{name}/reclaim",
        reclaim,
        parent,
        secrets=cluster.secrets,
        depends_on=[*cluster.ready, *after],
        again=not installed,
        frozen=installed,
    )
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
        skip_await=None if wait else True,
        # A refresh does not notice that a snapshot has brought older values back, so this makes for an upgrade.
        description=description + (f", after restore {count}" if (count := run.previous.restores) else ""),
        opts=cluster.options(parent, [reclaimed]),
    )
