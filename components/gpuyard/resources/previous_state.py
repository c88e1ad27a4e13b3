"""The stack's state before this run, which the engine gives only through a call that no SDK wraps."""

import pulumi
from pulumi.runtime.sync_await import _sync_await
from pulumi_command import local

from gpuyard.tasks.history import History


def read_previous_state(anchor_name: str, parent: pulumi.Resource | None) -> History:
    # The call can crash the engine on an empty stack. A Command's output is known only once it is in the state;
    # its ID is no such sign, since the plugin makes one up in a preview.
    anchor = local.Command(anchor_name, create="echo anchor", opts=pulumi.ResourceOptions(parent=parent))
    if not _sync_await(anchor.stdout.is_known()):
        return History({})
    stack = f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}"
    result = pulumi.runtime.invoke("pulumi:pulumi:readStackResourceOutputs", {"stackName": stack}).value
    return History((result or {}).get("outputs") or {})
