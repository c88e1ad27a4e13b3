"""A host as a node of the cluster: one Command, named by the node."""

from collections.abc import Mapping
from dataclasses import dataclass

from pulumi_command import local

from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.nodes import WantedNode
from gpuyard.site import Gpus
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


def pools_and_cards(nodes: Mapping[str, Node]) -> dict[str, tuple[str, tuple[Gpus, ...]]]:
    return {name: (str(node.wanted.pool), node.wanted.gpus) for name, node in nodes.items()}
