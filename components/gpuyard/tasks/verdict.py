"""The task that fails a run for the failures that earlier tasks deferred."""

from gpuyard.tasks.protocol import Context, Task
from gpuyard.waiting import Failure


class Verdict(Task):
    kind = "verdict"

    def perform(self, context: Context) -> None:
        if context.upstream:
            raise Failure("\n\n".join([*context.upstream, "Mend that and run again: only what failed is retried."]))
