"""What a command asks of one run, beyond the site. The ledger keeps it, so a plain `pulumi up` can finish it."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal

from gpuyard.change.ledger import Asked, Restored
from gpuyard.render.nodes import Rotations, WantedNode
from gpuyard.site import Finding

JOB_VARIABLE = "GPUYARD_JOB"
# Two rotations; making the VMs that a restore needs, and nothing else; the word that a snapshot has been restored.
Job = Literal["certificates", "tokens", "machines", "restored"]


def rotations_after(job: Job | None, before: Rotations, staying: Collection[WantedNode]) -> Rotations:
    """Asking again for a rotation that is under way only finishes it."""
    if job not in ("certificates", "tokens") or _under_way(job, before, staying):
        return before
    return before.model_copy(update={job: getattr(before, job) + 1})


def refuse_rotation(
    job: Job | None, before: Rotations, staying: Collection[WantedNode], held: Collection[str]
) -> Iterator[Finding]:
    if job in ("certificates", "tokens") and not (staying or held):
        yield Finding(("hosts",), f"no host has joined, so there are no {job} to rotate", "Run `pulumi up` first")
    if job == "tokens" and _under_way(job, before, staying):
        yield Finding(("rke2",), "the last rotation of the tokens is under way", "Finish it with `pulumi up` first")


def refuse_holds(held: Collection[str]) -> Iterator[Finding]:
    """For as long as new tokens have not reached every host."""
    for name in sorted(held):
        reason = "a held host would keep the old token, and could not start again"
        yield Finding(("hosts", name, "hold"), reason, "Remove hold, or use state: lost")


def _under_way(job: Job, asked: Rotations, staying: Collection[WantedNode]) -> bool:
    """Someone else's servers may have yet another token by now, so their guests can always begin anew."""
    return any(getattr(member.rotations, job) != getattr(asked, job) and not member.guest for member in staying)


def note_restore(
    asked: Mapping[str, Asked], members: Mapping[str, WantedNode], versions: Mapping[str, str | None]
) -> dict[str, Asked]:
    """A new edition has each node's step run again: the snapshot may hold older labels, taints or cordons."""
    return dict(asked) | {
        name: asked[name].model_copy(
            update={
                "edition": asked[name].edition + 1,
                "restored": Restored(edition=members[name].edition, version=version),
            }
        )
        for name, version in versions.items()
    }


def as_restored(members: Mapping[str, WantedNode], asked: Mapping[str, Asked]) -> dict[str, WantedNode]:
    """The members as they really are, where the state still has them from before a restore."""
    real = {}
    for name, member in members.items():
        restored = asked[name].restored
        if restored is None or restored.edition != member.edition:
            real[name] = member
        elif restored.version:
            real[name] = member.model_copy(update={"version": restored.version})
    return real
