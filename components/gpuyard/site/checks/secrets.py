"""Checks of secrets: those that are named must exist, and none should be written out."""

import re
from collections.abc import Collection, Iterator

from gpuyard.site.fields import secrets_in
from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.model import Site

_SECRET_KEY = re.compile(r"(password|token|(api|access|secret).?key)$", re.IGNORECASE)
URL_WITH_LOGIN = re.compile(r"://[^/\s]*:[^/\s]*@")


def check_secrets(model: object, known: Collection[str], place: Place = ()) -> list[Finding]:
    return [
        Finding(
            at,
            f"there is no secret named {name!r}",
            suggest(name, known, f"Run `pulumi config set --secret --path gpuyard:secrets.{name}`"),
        )
        for at, name in secrets_in(model, place)
        if name not in known
    ]


def looks_secret(key: str | int, value: object) -> bool:
    return isinstance(value, str) and bool(value and (_SECRET_KEY.search(str(key)) or URL_WITH_LOGIN.search(value)))


def plain_secrets(site: Site) -> Iterator[Finding]:
    """Only a warning: a key's name is a guess at what it holds."""
    yield from written_out(site.operator.values, ("gpuOperator", "values"))
    yield from written_out(site.operator.dra.values, ("gpuOperator", "dra", "values"))
    yield from written_out(site.monitoring.adapter.values, ("monitoring", "adapter", "values"))
    yield from written_out(site.karpenter.values, ("karpenter", "values"))
    yield from written_out(site.karpenter.cloud_init.config, ("karpenter", "cloudInit", "config"))
    for name, provider in site.machine_providers.items():
        if provider.custom:
            yield from written_out(provider.custom.settings, ("machineProviders", name, "custom", "settings"))
    for name, node_class in site.karpenter.node_classes.items():
        yield from written_out(node_class.spec, ("karpenter", "nodeClasses", name, "spec"))
    if site.rke2:
        yield from written_out(site.rke2.chart_values, ("rke2", "chartValues"))
        yield from written_out(site.rke2.config.get("etcd-s3-proxy"), ("rke2", "config", "etcd-s3-proxy"))


def written_out(value: object, place: Place, more_keys: re.Pattern[str] | None = None) -> Iterator[Finding]:
    named = more_keys and value and isinstance(value, str) and more_keys.search(str(place[-1]))
    if named or looks_secret(place[-1], value):
        reason = "this looks like a secret, and would be stored in plain state"
        yield Finding(place, reason, "Write {secret: NAME}", severity="warning")
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from written_out(item, (*place, key), more_keys)
