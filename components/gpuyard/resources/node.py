"""A host as a node of the cluster: one Command, named by the node."""

from dataclasses import dataclass

from pulumi_command import local

from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.nodes import WantedNode
from gpuyard.tasks.nodes import JoinNode


@dataclass(frozen=True)
class Node:
    wanted: WantedNode
    command: local.Command
    held: bool = False

    @property
    def digest(self) -> str:
        """Changes whenever the site asks something new of the node."""
        return fingerprint(JoinNode(node=self.wanted).encode())
