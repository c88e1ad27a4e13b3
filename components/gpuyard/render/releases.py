"""A Helm release, and where its chart comes from."""

from dataclasses import dataclass
from typing import Any

from gpuyard.site import Chart, Mirror, VersionedChart

# Each of our releases has a description that starts so. The rules know ours by it.
MANAGED = "Managed by gpuyard"


@dataclass(frozen=True)
class Release:
    name: str
    namespace: str
    chart: str
    repository: str | None
    version: str | None
    values: dict[str, Any]
    # Where the chart would come from without a mirror.
    origin: VersionedChart


def release(
    name: str, namespace: str, chart: Chart, version: str | None, mirror: Mirror | None, values: dict[str, Any]
) -> Release:
    repository = mirror.url if mirror else chart.repository
    origin = VersionedChart(name=chart.name, repository=chart.repository, path=chart.path, version=version)
    if chart.path or (mirror and mirror.path):
        path = chart.path or f"{mirror and mirror.path}/{chart.name}-{version}.tgz"
        # Without the dot, Helm would take a missing folder for a repository's name.
        path = path if path.startswith(("/", ".")) else f"./{path}"
        return Release(name, namespace, path, None, None, values, origin)
    if repository and repository.startswith("oci://"):
        return Release(name, namespace, f"{repository}/{chart.name}", None, version, values, origin)
    return Release(name, namespace, str(chart.name), repository, version, values, origin)


def with_defaults(given: Chart, name: str, repository: str) -> Chart:
    return Chart(
        name=given.name or name, repository=None if given.path else given.repository or repository, path=given.path
    )
