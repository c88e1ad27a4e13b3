"""What has been asked of each node. It is stored before any host is touched.

The state keeps the old inputs of a failed update, so without it a revert would show no diff and mend nothing.
"""

from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.node_files import settings, startup_settings
from gpuyard.render.nodes import Rotations, WantedNode
from gpuyard.site.fields import Model
from gpuyard.site.rke2 import Role

LEAVING = "leaving"


class Restored(Model):
    """What a restore made of a member. It holds until the member has finished a later edition than this."""

    edition: int
    # None for one that took no part, and is to leave.
    version: str | None = None


class Asked(Model):
    digest: str
    revision: int = 0
    live_digest: str = ""
    edition: int = 0
    life: int = 0
    # With this, a host whose join never finished can still be told to leave.
    role: Role = "agent"
    restored: Restored | None = None

    @classmethod
    def of(cls, node: WantedNode) -> "Asked":
        numbers = {key: getattr(node, key) for key in ("revision", "edition", "life", "role")}
        return cls(digest=_restart_digest(node), live_digest=_live_digest(node), **numbers)

    def as_finished_by(self, member: WantedNode) -> "Asked":
        """A member that has caught up is the better record: it may have been adopted at an older release."""
        actual = Asked.of(member)
        if self.digest != LEAVING and (self.revision, self.edition) == (actual.revision, actual.edition):
            return self.model_copy(update={"digest": actual.digest, "live_digest": actual.live_digest})
        return self

    def then(self, node: WantedNode, leaves: bool) -> "Asked":
        digest, live_digest = (LEAVING, self.live_digest) if leaves else (_restart_digest(node), _live_digest(node))
        return self.model_copy(
            update={
                "digest": digest,
                "revision": self.revision + (digest != self.digest),
                "live_digest": live_digest,
                "edition": self.edition + (live_digest != self.live_digest),
                "role": node.role,
            }
        )


class Ledger(Model):
    asked: dict[str, Asked] = {}
    # The nodes of the latest roll, in their order.
    order: tuple[str, ...] = ()
    # Those of them that may be rebooted.
    prepared: tuple[str, ...] = ()
    # How many rolls have begun; each begins with a snapshot.
    rolls: int = 0
    version: str | None = None
    # Only a count that has been lowered makes a member leave.
    replicas: dict[str, int] = {}
    rotations: Rotations = Rotations()
    restores: int = 0


def _restart_digest(node: WantedNode) -> str:
    """Covers what only a restart can apply."""
    rotations, setup = node.rotations, [node.setup.record] if node.setup.record else []
    always = [node.version, settings(node), node.repairs, rotations.certificates, rotations.tokens]
    return fingerprint([*always, *setup, *filter(None, [startup_settings(node)])])


def _live_digest(node: WantedNode) -> str:
    """Covers what is applied to a running node."""
    live = {"labels", "taints", "chart_values", "endpoint", "vip", "sharing"}
    firewall = {"firewall": node.hardening.rules.sets} if node.hardening.rules else {}
    return fingerprint(node.model_dump(mode="json", include=live, exclude_defaults=True) | firewall)
