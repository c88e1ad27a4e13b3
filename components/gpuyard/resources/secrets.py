"""Hands each resource the secrets that it names, and no others."""

from typing import Any

import pulumi

from gpuyard.render.merging import with_secrets
from gpuyard.resources.run import Secrets
from gpuyard.site.fields import secrets_in


def named_by(model: object, secrets: Secrets) -> dict[str, pulumi.Input[str]]:
    return {name: secrets[name] for _, name in secrets_in(model)}


def resolved(passthrough: Any, secrets: Secrets) -> Any:
    return with_secrets(passthrough, lambda name: pulumi.Output.secret(secrets[name]))
