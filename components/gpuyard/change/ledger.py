"""What has been asked of each node. It is stored before any host is touched.

The state keeps the old inputs of a failed update, so without it a revert would show no diff and mend nothing.
"""

from gpuyard.change.warnings import fingerprint
from gpuyard.render.nodes import WantedNode
from gpuyard.site.fields import Model
from gpuyard.site.rke2 import Role

LEAVING = "leaving"


class Asked(Model):
    digest: str
    revision: int = 0
    life: int = 0
    # With this, a host whose join never finished can still be told to leave.
    role: Role = "agent"

    def then(self, digest: str, role: Role) -> "Asked":
        return Asked(digest=digest, revision=self.revision + (digest != self.digest), life=self.life, role=role)


class Ledger(Model):
    asked: dict[str, Asked] = {}
    # The nodes of the latest roll, in their order.
    order: tuple[str, ...] = ()
    # How many rolls have begun; each begins with a snapshot.
    rolls: int = 0
    version: str | None = None
    # Only a count that has been lowered makes a member leave.
    replicas: dict[str, int] = {}


def restart_digest(node: WantedNode) -> str:
    """Covers what only a restart can apply."""
    return fingerprint([node.version, node.config, node.repairs])
