"""A project's requirements, which install gpuyard from where this one came.

gpuyard is not on PyPI, and anyone could publish that name there. So no line ever leaves it to an index.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distribution, distributions
from typing import Any
from urllib.parse import urlsplit

from gpuyard import __version__

REQUIREMENTS = "requirements.txt"

_WHEEL = f"wheels/gpuyard-{__version__}-py3-none-any.whl"
# Each extra for users, and the package that it brings.
_EXTRAS = {"lab": "py-rattler", "openstack": "pulumi-openstack", "vcd": "pulumi-vcd", "vsphere": "pulumi-vsphere"}
_SDKS = (
    "pulumi",
    "pulumi-command",
    "pulumi-kubernetes",
    "pulumi-openstack",
    "pulumi-policy",
    "pulumi-vcd",
    "pulumi-vsphere",
)
_TEXT = """\
# python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
# gpuyard is not on PyPI: always give its URL or its file.
{gpuyard}
# An SDK's version is that of its plugin too, so everyone who runs a stack needs the same.
{sdks}
"""


@dataclass(frozen=True)
class Installation:
    # The installer's direct_url.json; empty if it took gpuyard from an index or from --find-links.
    origin: Mapping[str, Any]
    # Of every installed package.
    versions: Mapping[str, str]

    @classmethod
    def find(cls) -> "Installation":
        origin = json.loads(distribution("gpuyard").read_text("direct_url.json") or "{}")
        # Of two, Python imports the first.
        found = reversed(list(distributions()))
        return cls(origin, {re.sub(r"[-_.]+", "-", str(each.name)).lower(): each.version for each in found})

    @property
    def requirements(self) -> str:
        sdks = "\n".join(f"{name}=={self.versions[name]}" for name in _SDKS if name in self.versions)
        return _TEXT.format(gpuyard=self._line(), sdks=sdks)

    @property
    def caveats(self) -> list[str]:
        url = self.origin.get("url", "")
        if not url:
            return [f"This gpuyard does not record where it came from, so {REQUIREMENTS} expects it as {_WHEEL}."]
        if url.startswith("file:"):
            return [f"{REQUIREMENTS} takes gpuyard from a path on this machine. For other machines, put in a URL."]
        if _without_login(url) != url:
            return [f"The login or query of gpuyard's URL is left out of {REQUIREMENTS}. Give it to git or ~/.netrc."]
        return []

    def _line(self) -> str:
        wanted = ",".join(extra for extra, package in _EXTRAS.items() if package in self.versions)
        origin, extras = self.origin, wanted and f"[{wanted}]"
        if "url" not in origin:
            return f"./{_WHEEL}{extras}"
        url, fragment = _without_login(origin["url"]), []
        if vcs := origin.get("vcs_info"):
            # The pip that comes with Python 3.11 refuses such a URL if it has no host.
            url = f"{vcs['vcs']}+{re.sub('^file:///', 'file://localhost/', url)}@{vcs['commit_id']}"
        if digest := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
            fragment.append(f"sha256={digest}")
        if "subdirectory" in origin:
            fragment.append(f"subdirectory={origin['subdirectory']}")
        return f"gpuyard{extras} @ {url}#{'&'.join(fragment)}".removesuffix("#")


def _without_login(url: str) -> str:
    """A token may stand as the user too, or in the query. Only SSH's user is no secret, and needed."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]
    user = f"{parts.username}@" if parts.scheme == "ssh" and parts.username else ""
    return f"{parts.scheme}://{user}{host}{parts.path}"
