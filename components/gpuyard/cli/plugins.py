"""The Pulumi plugins that a site needs on the machine that runs it."""

import json
import platform
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from gpuyard.render.artifacts import Artifact
from gpuyard.site import Site

_WITH_A_PLUGIN = ("openstack", "vcd", "vsphere")
_GITHUB = "github://api.github.com/"


def plugins(site: Site) -> Iterator[Artifact]:
    platforms = sorted({provider.platform for provider in site.machine_providers.values()})
    for name in ("command", "kubernetes", *(each for each in platforms if each in _WITH_A_PLUGIN)):
        yield _plugin(name)
    for name, provider in sorted(site.machine_providers.items()):
        if provider.custom:
            unknown = "`pulumi plugin ls` shows them, after a run with a network"
            yield Artifact("plugin", f"those of the provider {name}", None, None, unknown=unknown)


def _plugin(name: str) -> Artifact:
    """Each SDK names its own. It is not imported, which would take seconds."""
    sdk = find_spec(f"pulumi_{name}")
    if sdk is None or sdk.origin is None:
        return Artifact("plugin", name, None, None, unknown=f"its version is that of pulumi-{name}: install that first")
    plugin = json.loads(Path(sdk.origin).with_name("pulumi-plugin.json").read_text())
    version, server = plugin["version"], plugin.get("server", "https://get.pulumi.com/releases/plugins")
    if server.startswith(_GITHUB):
        server = f"https://github.com/{server.removeprefix(_GITHUB)}/releases/download/v{version}"
    arch = "arm64" if platform.machine() in ("aarch64", "arm64") else "amd64"
    file = f"pulumi-resource-{name}-v{version}-{platform.system().lower()}-{arch}.tar.gz"
    note = f"pulumi plugin install resource {name} {version} --file {file}"
    return Artifact("plugin", name, f"{server}/{file}", None, version, note=note)
