"""A stack's state without an engine: what `change` is given on the next run, after a run that may stop short."""

from gpuyard.change.plan import plan_change
from gpuyard.render.rendering import render_site
from gpuyard.site.findings import errors_in
from gpuyard.site.machine_hosts import with_machines
from gpuyard.site.machine_plan import Built
from gpuyard.site.parse import parse_site


class Stack:
    def __init__(self, document):
        self.members, self.ledger, self.ended, self.built = {}, None, {}, {}
        assert self.up(document).findings == []

    def plan(self, document, job=None):
        parsed = parse_site(document)
        assert parsed.findings == []
        site = with_machines(parsed.site, self.built, self.members)
        rendering = render_site(site, self.members)
        plan = plan_change(site, self.members, rendering.nodes, self.ledger, self.ended, job)
        warned = [each for each in site.machines.findings if each.severity == "warning"]
        plan.findings[:0] = [*errors_in(rendering.findings), *warned]
        return plan

    def up(self, document, fails_at=None, job=None):
        plan = self.plan(document, job)
        if not errors_in(plan.findings):
            self.ledger = plan.ledger
            for name, machine in plan.machines.kept.items():
                if name not in plan.machines.settled:
                    self.built[name] = Built(machine, "booted")
            for wave in waves_of(plan):
                for name in wave:
                    if name != fails_at:
                        self.finish(plan, name)
                if fails_at in wave:
                    return plan
            gone = plan.machines.gone | plan.machines.released
            self.built = {name: each for name, each in self.built.items() if name in plan.machines.kept}
            self.built |= {name: Built(machine, "gone") for name, machine in gone.items()}
        return plan

    def finish(self, plan, name):
        if name in plan.leaving:
            self.ended[name] = plan.leaving[name].life
            self.members.pop(name, None)
            if machine := plan.machines.released.get(name):
                self.built[name] = Built(machine, "released")
            elif machine := plan.machines.kept.get(name):
                self.built[name] = Built(machine, "booted", spent=True)
        else:
            self.members[name] = plan.nodes[name]


def waves_of(plan):
    rolled = {name for wave in plan.roll for name in wave}
    rest = [[name] for name in plan.nodes if name not in rolled | plan.held]
    return [*plan.lost, *plan.roll, *rest, *plan.absent]
