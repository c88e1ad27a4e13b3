"""What has been asked of each node. It is stored before any host is touched.

The state keeps the old inputs of a failed update, so without it a revert would show no diff and mend nothing.
"""

from gpuyard.change.warnings import fingerprint
from gpuyard.render.nodes import WantedNode
from gpuyard.site.fields import Model

LEAVING = "leaving"


class Asked(Model):
    digest: str
    revision: int = 0
    life: int = 0

    def then(self, digest: str) -> "Asked":
        return Asked(digest=digest, revision=self.revision + (digest != self.digest), life=self.life)


class Ledger(Model):
    asked: dict[str, Asked] = {}
    # The nodes of the latest roll, in their order.
    order: tuple[str, ...] = ()
    # How many rolls have begun; each begins with a snapshot.
    rolls: int = 0


def restart_digest(node: WantedNode) -> str:
    """Covers what only a restart can apply."""
    return fingerprint([node.version, node.config, node.repairs])
