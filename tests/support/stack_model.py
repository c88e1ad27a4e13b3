"""A stack's state without an engine: what `change` is given on the next run, after a run that may stop short."""

from gpuyard.change.plan import plan_change
from gpuyard.render.rendering import render_site
from gpuyard.site.findings import errors_in
from gpuyard.site.parse import parse_site


class Stack:
    def __init__(self, document):
        self.members, self.ledger, self.ended = {}, None, {}
        assert self.up(document).findings == []

    def plan(self, document, job=None):
        parsed = parse_site(document)
        assert parsed.findings == []
        rendering = render_site(parsed.site, self.members)
        plan = plan_change(parsed.site, self.members, rendering.nodes, self.ledger, self.ended, job)
        plan.findings[:0] = errors_in(rendering.findings)
        return plan

    def up(self, document, fails_at=None, job=None):
        plan = self.plan(document, job)
        if not errors_in(plan.findings):
            self.ledger = plan.ledger
            for wave in waves_of(plan):
                for name in wave:
                    if name != fails_at:
                        self.finish(plan, name)
                if fails_at in wave:
                    break
        return plan

    def finish(self, plan, name):
        if name in plan.leaving:
            self.ended[name] = plan.leaving[name].life
            self.members.pop(name, None)
        else:
            self.members[name] = plan.nodes[name]


def waves_of(plan):
    rolled = {name for wave in plan.roll for name in wave}
    rest = [[name] for name in plan.nodes if name not in rolled | plan.held]
    return [*plan.lost, *plan.roll, *rest, *plan.absent]
