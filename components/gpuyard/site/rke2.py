"""RKE2's settings."""

import re
from typing import Annotated, Literal

from pydantic import Field

from gpuyard.site.fields import (
    CertificateName,
    Duration,
    Model,
    Name,
    Network,
    Passthrough,
    SecretRef,
    SharedAddress,
    Text,
    matching,
    read_with,
)

Cni = Literal["canal", "cilium", "calico", "flannel"]
Role = Literal["server", "agent"]

SUPERVISOR_PORT = 9345
API_PORT = 6443


class Vip(Model):
    interface: Annotated[Text, matching(r"[-\w.]{1,15}", "not an interface", "Write one such as bond0")] | None = Field(
        None, description="The servers' interface for it; by default that of the default route."
    )
    image: Annotated[Text, matching(r"\w[-\w.:/@]*", "not an image", "Write it as REGISTRY/NAME:TAG")] = Field(
        "ghcr.io/kube-vip/kube-vip:v1.2.3", description="kube-vip's image."
    )


def _vip_or_none(value: object) -> Vip | None:
    return None if value is False else Vip.model_validate({} if value is True else value)


class Endpoint(Model):
    address: SharedAddress = Field(description="Where nodes and clients reach the servers, on ports 9345 and 6443.")
    aliases: tuple[CertificateName, ...] = Field((), description="More names for the servers' certificates.")
    vip: Annotated[Vip | None, read_with(_vip_or_none)] = Field(
        None, description="`true` has kube-vip keep the address on a live server."
    )


class Ingress(Model):
    controller: Literal["traefik", "ingress-nginx", "none"] | None = Field(
        None, description="By default RKE2's: ingress-nginx, or traefik for a cluster founded on v1.36 or later."
    )
    pool: Name | None = Field(None, description="It runs only on this pool's nodes, and tolerates their taints.")


class Rke2Override(Model):
    config: Passthrough = Field({}, description="Any other key of RKE2's config.yaml; the narrowest scope wins.")


class Rke2(Rke2Override):
    version: Annotated[
        Text, matching(r"v1\.\d+\.\d+\+rke2r\d+", "not an RKE2 release", "Write it in full, as in v1.35.7+rke2r1")
    ] = Field(description="The exact release.")
    cni: Cni = Field("canal", description="The network plugin. It cannot change later.")
    pod_cidr: Network = Field("10.42.0.0/16", description="The pods' addresses. They cannot change later.")
    service_cidr: Network = Field("10.43.0.0/16", description="The services' addresses. They cannot change later.")
    endpoint: Endpoint | None = Field(None, description="Optional only where there is one server.")
    token: SecretRef | None = Field(None, description="The servers' token; generated unless given.")
    agent_token: SecretRef | None = Field(None, description="The agents' token; generated unless given.")
    ingress: Ingress | None = Field(None, description="RKE2's ingress controller, on ports 80 and 443 of its nodes.")
    chart_values: dict[Name, Passthrough] = Field({}, description="Values for RKE2's bundled charts, by chart.")
    join_timeout: Duration = Field("15m", description="How long a node may take to start and become Ready.")


def release_of(version: str) -> tuple[int, ...]:
    """The numbers of an RKE2 or chart version, for comparing."""
    return tuple(int(number) for number in re.findall(r"\d+", version.replace("rke2", "")))


def token_password(token: str) -> str:
    """RKE2's own token files put the CA's hash and a user before the password."""
    return re.sub(r"^K10[0-9a-f]*::(\w+:)?", "", token.strip())


def server_url(address: str, port: int) -> str:
    return f"https://[{address}]:{port}" if ":" in address else f"https://{address}:{port}"
