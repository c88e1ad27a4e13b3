"""What makes a site stricter than RKE2's defaults."""

from typing import Literal

from pydantic import Field, StrictBool

from gpuyard.site.fields import Model


class Hardening(Model):
    cis: StrictBool = Field(False, description="RKE2's CIS profile, with what it needs of each host.")
    secrets_encryption: StrictBool | None = Field(None, description="Secrets are encrypted in etcd.")
    selinux: Literal["auto"] | None = Field(None, description="Whether containerd labels containers.")
    firewall: Literal["manage"] | None = Field(None, description="What is done about a host's firewall.")
