"""What makes a site stricter than RKE2's defaults."""

from typing import Literal

from pydantic import Field, StrictBool

from gpuyard.site.fields import Model, Network

Selinux = Literal["auto", "enforcing"]
FirewallMode = Literal["manage", "keep", "disable"]


class Hardening(Model):
    cis: StrictBool = Field(False, description="RKE2's CIS profile, with what it needs of each host.")
    secrets_encryption: StrictBool | None = Field(
        None, description="RKE2 always encrypts Secrets in etcd; `true` has the servers' config say so."
    )
    selinux: Selinux | None = Field(
        None, description="`auto` confines containers where SELinux is on; `enforcing` refuses any other host too."
    )
    firewall: FirewallMode | None = Field(
        None, description="`manage` opens the cluster's ports in firewalld; `keep` leaves that to you; or `disable` it."
    )
    node_networks: tuple[Network, ...] = Field(
        (), description="For `manage`: where nodes are that the site has no address of, such as Karpenter's."
    )
