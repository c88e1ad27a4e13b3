"""A host as a node of the cluster: one Command, named by the node."""

from collections.abc import Sequence
from dataclasses import dataclass

import pulumi
from pulumi_command import local

from gpuyard.change.warnings import fingerprint
from gpuyard.render.nodes import WantedNode
from gpuyard.resources.run import Run, Secrets
from gpuyard.resources.secrets import named_by
from gpuyard.tasks.cluster import JoinNode


@dataclass(frozen=True)
class Node:
    wanted: WantedNode
    command: local.Command

    @property
    def digest(self) -> str:
        """Changes whenever the site asks something new of the node."""
        return fingerprint(JoinNode(node=self.wanted).encode())


def join_node(
    run: Run,
    wanted: WantedNode,
    parent: pulumi.Resource,
    secrets: Secrets,
    cluster_secrets: Secrets | None = None,
    after: Sequence[pulumi.Resource] = (),
) -> Node:
    given = named_by(wanted, secrets) | dict(cluster_secrets or {})
    return Node(wanted, run.command(wanted.name, JoinNode(node=wanted), parent, secrets=given, depends_on=after))
