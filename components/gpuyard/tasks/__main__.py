"""Runs the task that the environment names."""

import json
import os
import signal
import sys

from gpuyard.startup import collect_less
from gpuyard.tasks.cluster import FetchKubeconfig, IdentifyCluster, ReclaimRelease, TakeCensus, TakeSnapshot
from gpuyard.tasks.gpus import AwaitGpus, SurveyOperators, TendGpuClasses
from gpuyard.tasks.machines import LockMachine, MakeDomain, MakeIdentity, ReleaseMachine
from gpuyard.tasks.monitoring import RequireAdapter, RequirePrometheus
from gpuyard.tasks.nodes import JoinNode, LeaveCluster
from gpuyard.tasks.pools import AwaitNodePool, MarkNodes, RequireKarpenter, RetirePool
from gpuyard.tasks.progress import Progress
from gpuyard.tasks.protocol import TASK, UPSTREAM, Context, Outcome, Task, request_in
from gpuyard.tasks.services import AwaitService, HandOverReplicas
from gpuyard.tasks.tokens import MakeTokens, RotateTokens
from gpuyard.tasks.verdict import Verdict
from gpuyard.waiting import Failure, redacted

_TASKS: tuple[type[Task], ...] = (
    AwaitGpus,
    AwaitNodePool,
    AwaitService,
    FetchKubeconfig,
    HandOverReplicas,
    IdentifyCluster,
    JoinNode,
    LeaveCluster,
    LockMachine,
    MakeDomain,
    MakeIdentity,
    MakeTokens,
    MarkNodes,
    ReclaimRelease,
    ReleaseMachine,
    RequireAdapter,
    RequireKarpenter,
    RequirePrometheus,
    RetirePool,
    RotateTokens,
    SurveyOperators,
    TakeCensus,
    TakeSnapshot,
    TendGpuClasses,
    Verdict,
)
# The outcome comes back in the environment of the next run, and Linux limits a variable's size.
_LONGEST_DEFERRED_ERROR = 6000


def main() -> int:
    collect_less()
    task = next(kind for kind in _TASKS if kind.kind == os.environ[TASK]).model_validate_json(request_in(os.environ))
    secrets: dict[str, str] = json.loads(sys.stdin.read() or "{}")
    context = Context(
        secrets=secrets,
        upstream=json.loads(os.environ.get(UPSTREAM, "[]")),
        previous=Outcome.read(os.environ.get("PULUMI_COMMAND_STDOUT")),
        report=Progress(secrets),
    )
    try:
        print(task.perform(context) or Outcome(ok=True).encode())
        context.report("done")
    except (Failure, OSError) as failure:
        error = redacted(f"{task.subject}: {failure}".removeprefix(": "), secrets)
        if not task.defers_failure(context):
            print(error, file=sys.stderr)
            return 1
        context.report(error.splitlines()[0])
        print(Outcome(ok=False, error=error[:_LONGEST_DEFERRED_ERROR]).model_dump_json())
    return 0


if __name__ == "__main__":
    # Leaving through SystemExit closes the connection, frees the lock and removes temporary files.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("interrupted; run again to resume"))
    sys.exit(main())
