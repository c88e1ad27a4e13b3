"""The site and its secrets, from the stack's config."""

import json
from pathlib import Path

import pulumi
from pulumi.runtime.config import get_config_env, is_config_secret

from gpuyard.render.validation import check_document
from gpuyard.resources.run import Secrets, refuse
from gpuyard.site import Finding, Site, SiteError
from gpuyard.site.extends import SITE_KEY
from gpuyard.site.parse import parse_site
from gpuyard.site.source import SECRETS_KEY, inline_secret, is_stray, site_from_config, stray_key
from gpuyard.startup import collect_less


def read_stack_config() -> tuple[Site, Secrets]:
    collect_less()
    config = pulumi.Config("gpuyard")
    secrets = _secrets(config)
    try:
        document, findings = _document(config)
    except SiteError as error:
        document, findings = None, list(error.findings)
        refuse(findings)
    parsed = parse_site(document)
    if findings or parsed.findings:
        refuse([*findings, *check_document(document, secrets)[1]])
    assert parsed.site is not None
    return parsed.site, secrets


def _document(config: pulumi.Config) -> tuple[object, list[Finding]]:
    text = config.get("site")
    if not text:
        # Never an empty site by default: that would look as if every node had been removed.
        remedy = "Describe one in the stack's file, or give the path of a site file"
        raise SiteError([Finding((SITE_KEY,), f"the stack {pulumi.get_stack()} has no site", remedy)])
    if is_config_secret(SITE_KEY):
        raise SiteError([inline_secret((SITE_KEY,))])
    source = site_from_config(text, Path.cwd(), pulumi.get_stack())
    return source.document, source.findings + _strays()


def _strays() -> list[Finding]:
    """Pulumi files a key that stands directly under `config` under the project's name."""
    project = f"{pulumi.get_project()}:"
    keys = (key if key.startswith("gpuyard:") else key.removeprefix(project) for key in get_config_env())
    return [stray_key(key) for key in keys if is_stray(key)]


def _secrets(config: pulumi.Config) -> Secrets:
    """Pulumi hands over an object's secrets as plain text, so each is wrapped again at once."""
    try:
        values = json.loads(config.get("secrets") or "{}")
    except ValueError:
        values = None
    if not isinstance(values, dict) or any(isinstance(value, dict | list | None) for value in values.values()):
        remedy = f"Set each with `pulumi config set --secret --path {SECRETS_KEY}.NAME`"
        refuse([Finding((SECRETS_KEY,), "it must map names to secret texts", remedy)])
    return {name: pulumi.Output.secret(str(value)) for name, value in values.items()}
