"""Dependencies that stay cheap in a large site."""

import pulumi


class Milestone(pulumi.CustomResource):
    """In `depends_on`, the same as its `resource` to the engine. It registers nothing.

    For each dependency, the SDK looks for a cycle by recursing through all that comes before it: in quadratic time,
    and beyond Python's stack in a long roll. Nothing comes before a milestone.
    """

    def __init__(self, resource: pulumi.CustomResource) -> None:
        super().__init__("", "", dependency=True)
        self._resource = resource

    @property
    def urn(self) -> pulumi.Output[str]:
        return self._resource.urn
