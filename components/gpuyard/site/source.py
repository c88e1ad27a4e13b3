"""Finds and reads a site: by stack name, stack file or site file."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpuyard.site.findings import Finding, Place, SiteError, suggest
from gpuyard.site.model import Site
from gpuyard.site.yaml_text import YamlText, read_yaml

SITE_KEY = "gpuyard:site"
SECRETS_KEY = "gpuyard:secrets"


@dataclass(frozen=True)
class SiteSource:
    document: object
    file: Path
    findings: list[Finding]
    # None for a site file: its secrets are in whichever stack points to it.
    secret_names: frozenset[str] | None
    text: YamlText
    prefix: Place = ()

    def line_of(self, place: Place) -> int:
        """Most places are inside the site; a few are beside it."""
        for prefix in (self.prefix, ("config",), ()):
            if (line := self.text.line_of((*prefix, *place))) != self.text.line_of(prefix):
                return line
        return self.text.line_of(self.prefix)

    def locate(self, place: Place) -> str:
        return f"{self.file}:{self.line_of(place)}"


def project_folder(start: Path) -> Path:
    """The folder of Pulumi.yaml, which paths in a site are relative to."""
    start = start.resolve()
    return next((folder for folder in (start, *start.parents) if (folder / "Pulumi.yaml").is_file()), Path.cwd())


def find_site(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    project = project_folder(Path.cwd())
    settings = _read(project / "Pulumi.yaml").data if (project / "Pulumi.yaml").is_file() else {}
    folder = project / str(_map(settings).get("stackConfigDir", "."))
    stacks = {file.name[len("Pulumi.") : -len(".yaml")]: file for file in sorted(folder.glob("Pulumi.*.yaml"))}
    if file := stacks.get(name.rpartition("/")[2]):
        return file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
    remedy = suggest(name, stacks) if stacks else "Give a file's path, or run this inside a Pulumi project"
    raise SiteError([Finding((name,), "no such stack or file", remedy)])


def read_site(file: Path) -> SiteSource:
    text = _read(file)
    config = _map(_map(text.data).get("config"))
    if SITE_KEY not in config:
        if "config" in _map(text.data) or file.name.startswith("Pulumi.") or not _map(text.data):
            remedy = f"Describe one under config, as {SITE_KEY}"
            raise SiteError([Finding((str(file),), "there is no site in this file", remedy)])
        return SiteSource(text.data, file, text.findings + _inline_secrets(text.data), None, text)
    secrets = _map(config.get(SECRETS_KEY))
    findings = [
        Finding(
            (SECRETS_KEY, name),
            "it is stored in plain text",
            f"Run `pulumi config set --secret --path {SECRETS_KEY}.{name}`",
            severity="warning",
        )
        for name, value in secrets.items()
        if "secure" not in _map(value)
    ]
    findings += _strays(text.data, config)
    site = config[SITE_KEY]
    if isinstance(site, str):
        source = read_site_file(project_folder(file.parent) / site)
        return replace(source, findings=source.findings + findings, secret_names=frozenset(secrets))
    prefix = ("config", SITE_KEY)
    findings += [replace(f, place=f.place[2:]) if f.place[:2] == prefix else f for f in text.findings]
    return SiteSource(site, file, findings + _inline_secrets(site), frozenset(secrets), text, prefix)


def read_site_file(file: Path) -> SiteSource:
    """The file that `gpuyard:site` names."""
    text = _read(file)
    prefix: Place = ("config", SITE_KEY) if SITE_KEY in _map(_map(text.data).get("config")) else ()
    site = text.data["config"][SITE_KEY] if prefix else text.data
    return SiteSource(site, file, text.findings + _inline_secrets(site), None, text, prefix)


def _read(file: Path) -> YamlText:
    try:
        return read_yaml(file.read_bytes(), str(file))
    except OSError as error:
        raise SiteError([Finding((str(file),), f"cannot be read: {error.strerror}", "Check the path")]) from None


def _map(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _strays(top: dict[str, Any], config: dict[str, Any]) -> list[Finding]:
    """A section of the site that has lost its indentation is still valid YAML, and Pulumi would ignore it."""
    return [stray_key(key) for key in (*top, *config) if is_stray(key)]


def is_stray(key: str) -> bool:
    return key not in (SITE_KEY, SECRETS_KEY) and (key.startswith("gpuyard:") or key in Site.spellings())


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
    if list(_map(value)) == ["secure"] and isinstance(_map(value)["secure"], str):
        return [inline_secret(place)]
    items = enumerate(value) if isinstance(value, list) else _map(value).items()
    return [finding for key, item in items for finding in _inline_secrets(item, (*place, key))]
