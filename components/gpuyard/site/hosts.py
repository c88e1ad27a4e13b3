"""The host catalogue, and how to log in to a host."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StrictBool, TypeAdapter

from gpuyard.site.fields import (
    FilePath,
    HostAddress,
    IpAddress,
    Model,
    Port,
    SecretRef,
    Text,
    Whole,
    matching,
    read_with,
)
from gpuyard.site.gpu_catalog import Arch
from gpuyard.site.gpus import Cards, implied_arch
from gpuyard.site.labels import Labels
from gpuyard.site.rke2 import Rke2Override
from gpuyard.site.systems import System

NodeState = Literal["present", "absent", "lost"]
User = Annotated[Text, matching(r"\w[-\w.@]*", "not a login name", "Use letters, digits, '-', '_', '.' and '@'")]
HostKey = Annotated[
    Text,
    matching(
        r"(ssh|ecdsa)-[-\w]+ [A-Za-z0-9+/]+=*( [ -~]*)?\n?",
        "not a public host key",
        "Paste the line in the host's /etc/ssh/ssh_host_ed25519_key.pub",
    ),
]


_HOST_KEY = TypeAdapter[str](HostKey, config=ConfigDict(defer_build=True))


def _key_or_secret(value: object) -> str | SecretRef:
    return SecretRef.model_validate(value) if isinstance(value, dict | SecretRef) else _HOST_KEY.validate_python(value)


class JumpHost(Model):
    address: HostAddress = Field(description="The jump host's address or name.")
    user: User | None = Field(None, description="Its login name.")
    port: Port | None = Field(None, description="Its SSH port.")


class Ssh(Model):
    """Whatever is left unset comes from ~/.ssh/config."""

    user: User | None = Field(None, description="The login name: root, or a user who may sudo.")
    port: Port | None = Field(None, description="The SSH port.")
    key_file: FilePath | None = Field(None, description="A private key. Its content never enters the state.")
    password: SecretRef | None = Field(None, description="The login password, where there is no key.")
    sudo_password: SecretRef | None = Field(None, description="The sudo password; by default the login password.")
    host_key_check: Literal["strict", "acceptNew"] = Field("strict", description="Whether a new host is trusted.")
    known_hosts_file: FilePath | None = Field(None, description="Used in place of ~/.ssh/known_hosts.")
    jump_hosts: tuple[JumpHost, ...] = Field((), description="Hosts to go through, nearest first.")


class HostSsh(Ssh):
    address: HostAddress | None = Field(None, description="Where SSH connects, if not to the node's own address.")
    host_key: Annotated[HostKey | SecretRef, read_with(_key_or_secret)] | None = Field(
        None, description="The only host key to accept."
    )

    def over(self, shared: Ssh, address: str | None = None) -> "HostSsh":
        own = {name: getattr(self, name) for name in self.model_fields_set}
        return HostSsh(**{"address": address, **dict(shared), **own})


class Host(Model):
    address: IpAddress = Field(description="The node's own address on the cluster's network.")
    kind: Literal["vm", "metal"] = Field(description="A virtual machine or a bare-metal server.")
    arch: Arch | None = Field(None, description="By default what the GPU model implies, else amd64.")
    os: System | None = Field(None, description="If given, the host must run it.")
    labels: Labels = Field({}, description="Set on the Node, and matched by pools' selectors.")
    gpus: Cards = Field((), description="Its NVIDIA cards.")
    ssh: HostSsh = Field(default_factory=HostSsh, description="Overrides the site's `ssh`, key by key.")
    rke2: Rke2Override = Field(default_factory=Rke2Override, description="RKE2 settings for this host alone.")
    state: NodeState = Field(
        "present", description="`absent` drains and uninstalls it; `lost` removes a dead host without it."
    )
    hold: StrictBool = Field(False, description="Leaves the host untouched, whatever else changes.")
    revision: Whole = Field(0, ge=0, description="Raise it to repair drift, with a drain and a restart if need be.")

    @property
    def architecture(self) -> Arch:
        return self.arch or implied_arch(self.gpus) or "amd64"

    def login(self, shared: Ssh) -> HostSsh:
        return self.ssh.over(shared, self.address)
