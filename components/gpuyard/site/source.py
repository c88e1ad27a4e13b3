"""Finds and reads a site: by stack name, stack file or site file."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpuyard.site.extends import SITE_KEY, Layer, merged, with_bases
from gpuyard.site.findings import Finding, Place, SiteError, suggest
from gpuyard.site.model import Site
from gpuyard.site.yaml_text import YamlText, as_map

SECRETS_KEY = "gpuyard:secrets"
_CONFIG_BYTES = 128 * 1024 - len("PULUMI_CONFIG=")


@dataclass(frozen=True)
class SiteSource:
    document: object
    findings: list[Finding]
    # None for a site file: its secrets are in whichever stack points to it.
    secret_names: frozenset[str] | None
    # The files that it extends, and last its own.
    layers: list[Layer]
    # By id, of the findings about one file's text: another file may have the same place.
    origins: dict[int, tuple[Path, int]]

    @classmethod
    def of(cls, layer: Layer) -> "SiteSource":
        layers = with_bases(layer)
        document = _with_ca_files_found(merged(layers), layers)
        found = [(finding, (each.file, line)) for each in layers for finding, line in each.findings]
        origins = {id(finding): origin for finding, origin in found}
        return cls(document, [finding for finding, _ in found] + _inline_secrets(document), None, layers, origins)

    @property
    def file(self) -> Path:
        return self.layers[-1].file

    def position(self, place: Place) -> tuple[Path, int]:
        """In the last file that has the most of it. Most places are inside the site; a few are beside it."""
        first = max((index for index, each in enumerate(self.layers) if each.settles(place)), default=0)
        layer = max(reversed(self.layers[first:]), key=lambda each: each.depth_of(place))
        for prefix in (layer.prefix, ("config",), ()):
            if layer.text.depth_of((*prefix, *place)) > len(prefix):
                return layer.file, layer.text.line_of((*prefix, *place))
        return layer.file, layer.text.line_of(layer.prefix)

    def position_of(self, finding: Finding) -> tuple[Path, int]:
        return self.origins.get(id(finding)) or self.position(finding.place)

    def locate(self, place: Place) -> str:
        return "{}:{}".format(*self.position(place))


def _with_ca_files_found(document: Any, layers: list[Layer]) -> Any:
    """A company's defaults may come with its CA, so it is looked for beside the file that names it."""
    if not isinstance(paths := as_map(document).get("caFiles"), list):
        return document
    folder = next(each for each in reversed(layers) if "caFiles" in as_map(each.document)).file.parent.resolve()

    def found(path: object) -> object:
        places = (folder / path, project_folder(folder) / path) if isinstance(path, str) else ()
        return next((str(each) for each in places if os.path.isfile(each)), path)  # noqa: PTH113 (it never raises)

    return document | {"caFiles": list(map(found, paths))}


def project_folder(start: Path) -> Path:
    """The folder of Pulumi.yaml, which paths in a site are relative to."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / "Pulumi.yaml").is_file()), Path.cwd())


def stack_folder(project: Path) -> Path:
    settings = Layer.of(project / "Pulumi.yaml").text.data if (project / "Pulumi.yaml").is_file() else {}
    return project / str(as_map(settings).get("stackConfigDir", "."))


def find_site(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    files = sorted(stack_folder(project_folder(Path.cwd())).glob("Pulumi.*.yaml"))
    stacks = {file.name[len("Pulumi.") : -len(".yaml")]: file for file in files}
    if file := stacks.get(name.rpartition("/")[2]):
        return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    remedy = suggest(name, stacks) if stacks else "Give a file's path, or run this inside a Pulumi project"
    raise SiteError([Finding((name,), "no such stack or file", remedy)])


def read_site(file: Path) -> SiteSource:
    layer = Layer.of(file)
    text = layer.text
    config = as_map(as_map(text.data).get("config"))
    if SITE_KEY not in config:
        if "config" in as_map(text.data) or file.name.startswith("Pulumi.") or not as_map(text.data):
            remedy = f"Describe one under config, as {SITE_KEY}"
            raise SiteError([Finding((str(file),), "there is no site in this file", remedy)])
        return SiteSource.of(layer)
    secrets = as_map(config.get(SECRETS_KEY))
    findings = [
        Finding(
            (SECRETS_KEY, name),
            "it is stored in plain text",
            f"Run `pulumi config set --secret --path {SECRETS_KEY}.{name}`",
            severity="warning",
        )
        for name, value in secrets.items()
        if "secure" not in as_map(value)
    ]
    findings += _strays(text.data, config)
    site = config[SITE_KEY]
    findings += _too_large(site)
    source = SiteSource.of(Layer.of(project_folder(file.parent) / site) if isinstance(site, str) else layer)
    return replace(source, findings=source.findings + findings, secret_names=frozenset(secrets))


def _too_large(site: object) -> Iterator[Finding]:
    """Pulumi hands over a stack's config in one variable, as JSON within JSON, and only says that it is too long."""
    size = len(json.dumps({SITE_KEY: json.dumps(site, separators=(",", ":"), default=str)}, separators=(",", ":")))
    if size >= _CONFIG_BYTES:
        reason = f"it takes {size // 1024} KiB, and Pulumi cannot start a program with over 128 KiB of config on Linux"
        yield Finding((SITE_KEY,), reason, f"Move it to a file of its own, and give that file's path as {SITE_KEY}")


def site_from_config(value: str, project: Path, stack: str) -> SiteSource:
    """From the value that Pulumi gives a program. Pulumi has changed numbers and dates, so the file counts instead."""
    if not value.startswith(("{", "[")):
        return SiteSource.of(Layer.of(project / value))
    try:
        given = json.loads(value)
    except ValueError:
        remedy = "Write it as a map without quotes around it, or give the path of a site file"
        raise SiteError([Finding((SITE_KEY,), "it is text, and neither a site nor a path", remedy)]) from None
    file = stack_folder(project) / f"Pulumi.{stack}.yaml"
    if file.is_file() and (layer := Layer.of(file)).prefix and _becomes(layer.document, given):
        return SiteSource.of(layer)
    # It is from --config-file, or from an environment.
    return SiteSource.of(Layer(file, YamlText(given, None, []), ()))


def _becomes(written: object, given: object) -> bool:
    if isinstance(written, dict) and isinstance(given, dict):
        return written.keys() == given.keys() and all(_becomes(written[key], given[key]) for key in written)
    if isinstance(written, list) and isinstance(given, list):
        return len(written) == len(given) and all(map(_becomes, written, given))
    if type(given) in (int, float) and type(written) in (int, float, str):
        return any(math.isclose(number, float(str(given)), rel_tol=1e-15) for number in _readings(str(written)))
    if isinstance(written, str) and (day := re.match(r"(\d{4})-(\d\d?)-(\d\d?)", written)) and written != given:
        return bool(re.match("{}-{:0>2}-{:0>2}[ T]\\d\\d:".format(*day.groups()), str(given)))
    return written == given


def _readings(text: str) -> Iterator[float]:
    """The numbers that a YAML parser may take it for."""
    digits = text.replace("_", "")
    for base in (None, 0, 8):
        with suppress(ValueError, OverflowError):
            yield float(digits if base is None else int(digits, base))


def _strays(top: dict[str, Any], config: dict[str, Any]) -> list[Finding]:
    """A section of the site that has lost its indentation is still valid YAML, and Pulumi would ignore it."""
    # A list or a map of that name is Pulumi's own, for its environments.
    own = [key for key in top if not (key == "environment" and isinstance(top[key], list | dict))]
    return [stray_key(key) for key in (*own, *config) if is_stray(key)]


def is_stray(key: str) -> bool:
    return key not in (SITE_KEY, SECRETS_KEY) and (key.startswith("gpuyard:") or key in (*Site.spellings(), "extends"))


def stray_key(key: str) -> Finding:
    remedy = suggest(key, [SECRETS_KEY]) if "secret" in key else f"Indent it to stand inside {SITE_KEY}"
    return Finding((key,), "it is outside the site, where nothing reads it", remedy)


def inline_secret(place: Place) -> Finding:
    return Finding(
        place,
        "a value that is encrypted inside the site would reach the state in plain text",
        f"Move it under {SECRETS_KEY}, and write {{secret: NAME}} in its place",
    )


def _inline_secrets(value: object, place: Place = ()) -> list[Finding]:
    if list(as_map(value)) == ["secure"] and isinstance(as_map(value)["secure"], str):
        return [inline_secret(place)]
    items = enumerate(value) if isinstance(value, list) else as_map(value).items()
    return [finding for key, item in items for finding in _inline_secrets(item, (*place, key))]
