"""What a host remembers of the node that gpuyard made it."""

import hashlib
from collections.abc import Mapping

from pydantic import ValidationError

from gpuyard.host.files import read_file, write_file
from gpuyard.host.shell import Shell
from gpuyard.render.nodes import WantedNode
from gpuyard.render.rke2_config import AGENT_TOKEN, SERVER_TOKEN
from gpuyard.site.fields import Model

# RKE2's uninstall script removes this folder, so a host that was wiped by hand is free again.
CLAIM_FILE = "/etc/rancher/rke2/gpuyard.json"


class Claim(Model):
    cluster: str
    node: str
    role: str
    joined: bool = False
    life: int = 0
    # The last revision that was carried through.
    revision: int = 0
    # From the end of a drain until the node is healthy again.
    restarting: bool = False
    # Its config has new tokens, which its process has yet to read.
    outdated: bool = False
    # Tells a changed token, which no restart can apply, from other changes to the config.
    tokens: str = ""
    # From a restore until the stack has caught up with it.
    restored: bool = False
    certificates: int = 0
    endpoint: str = ""

    @classmethod
    def fulfilled(cls, node: WantedNode, secrets: Mapping[str, str]) -> "Claim":
        return cls(
            cluster=node.cluster,
            node=node.name,
            role=node.role,
            joined=True,
            life=node.life,
            revision=node.revision,
            tokens=tokens_digest(node.role, secrets),
            certificates=node.rotations.certificates,
            endpoint=node.endpoint,
        )

    @classmethod
    def parse(cls, text: str) -> "Claim | None":
        try:
            return cls.model_validate_json(text)
        except ValidationError:
            return None  # then whatever RKE2 is there counts as someone else's, and is left alone

    def is_of(self, node: WantedNode) -> bool:
        return (self.cluster, self.node, self.role) == (node.cluster, node.name, node.role)


def read_claim(shell: Shell) -> Claim | None:
    return Claim.parse(read_file(shell, CLAIM_FILE))


def record(shell: Shell, claim: Claim, **changes: object) -> None:
    write_file(shell, CLAIM_FILE, claim.model_copy(update=changes).model_dump_json() + "\n")


def tokens_digest(role: str, secrets: Mapping[str, str]) -> str:
    return digest((secrets[SERVER_TOKEN] if role == "server" else "") + secrets[AGENT_TOKEN])


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
