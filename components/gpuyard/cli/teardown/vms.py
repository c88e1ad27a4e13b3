"""A teardown's part in the VMs."""

from typing import Any

from gpuyard.cli.stack import Stack
from gpuyard.host.parallel import on_each, require_all
from gpuyard.host.shell import open_shell
from gpuyard.render.resource_types import MACHINE_PROVIDER_TYPE
from gpuyard.site import Libvirt
from gpuyard.tasks.history import GUARD_KIND
from gpuyard.tasks.machines import LockMachine, ReleaseMachine, on_its_hypervisor
from gpuyard.tasks.protocol import TASK, Context, Outcome


class Vms:
    def __init__(self, stack: Stack) -> None:
        self._stack, self._built = stack, stack.history.machines
        self.machines = {name: each.machine for name, each in sorted(self._built.items()) if each.stage != "gone"}
        self._on_libvirt: dict[str, Libvirt] = {}
        for name, machine in self.machines.items():
            if libvirt := on_its_hypervisor(machine, stack.site):
                self._on_libvirt[name] = libvirt
        # Only a teardown that has wiped every node gets that far, and it may have deleted some VMs since.
        self._begun = not any("deletedWith" in each for each in stack.resources if _is_a_vms(each))

    def may_be_a_node(self, host: str) -> bool:
        if host in self._built:
            return self._built[host].stage == "booted" and not self._begun
        return host not in self._stack.site.machines.pool_of

    def require_hypervisors(self) -> None:
        logins = {name: login for each in self._on_libvirt.values() for name, login in each.hypervisors.items()}

        def log_in(name: str) -> None:
            with open_shell(logins[name], self._stack.secrets):
                pass

        remedy = "Mend that; or take it out of the site, which leaves its VMs where they are"
        require_all(on_each(logins, log_in)[1], "nothing was changed, because not every hypervisor answers", remedy)

    def let_go(self) -> None:
        """A destroy then deletes those that are not on libvirt."""
        stack = self._stack
        if self.machines or any(kind == GUARD_KIND for kind, _ in stack.history.steps):
            stack.edit_state(_unguard)

        def remove(name: str) -> None:
            context = Context(stack.secrets, [], Outcome(ok=False), lambda line: stack.report(f"{name}: {line}"))
            ReleaseMachine(machine=self.machines[name], libvirt=self._on_libvirt[name]).perform(context)

        _, failures = on_each(self._on_libvirt, remove, report=stack.report, done="deleted")
        require_all(failures, "these VMs were not deleted", "Mend that, and run again")


def _is_a_vms(resource: dict[str, Any]) -> bool:
    return MACHINE_PROVIDER_TYPE in resource["urn"].split("::")[2]


def _unguard(resource: dict[str, Any]) -> None:
    environment = (resource.get("inputs") or {}).get("environment")
    if isinstance(environment, dict) and environment.get(TASK) in (LockMachine.kind, GUARD_KIND):
        resource.pop("protect", None)
    if _is_a_vms(resource):
        resource.pop("deletedWith", None)
