"""A site's VMs, and what keeps Pulumi from replacing or deleting one under a node."""

import json
from collections.abc import Mapping
from typing import NoReturn

import pulumi
from pulumi.runtime.sync_await import _sync_await
from pulumi_command import local

from gpuyard.render.cloud_init import user_data
from gpuyard.render.resource_types import MACHINE_PROVIDER_TYPE
from gpuyard.resources.machines.keys import public_half
from gpuyard.resources.machines.loading import platform_of
from gpuyard.resources.machines.platform import Boot, Platform, PlatformArgs
from gpuyard.resources.run import Run, Secrets, refuse
from gpuyard.resources.secrets import named_by
from gpuyard.site import Finding, Machine, Site
from gpuyard.site.machine_plan import HOST_KEYS
from gpuyard.tasks.history import identity_name, lock_name
from gpuyard.tasks.machines import IDENTITY, LockMachine, MakeIdentity, ReleaseMachine, on_its_hypervisor
from gpuyard.tasks.protocol import TASK


class MachineSet:
    """Everything is `deleted_with` the `ledger`, so a destroy that gets past the locks still leaves the VMs."""

    def __init__(self, run: Run, owner: pulumi.Resource, site: Site, secrets: Secrets, ledger: pulumi.Resource) -> None:
        self._run, self._owner, self._site, self._secrets, self._ledger = run, owner, site, secrets, ledger
        plan = site.machines
        self._logins = {name: site.hosts[name].login(site.ssh) for name in plan.kept}
        self._authorized = self._authorized_keys()
        # A new machine's is known once it has booted, so whatever logs in to it waits for that.
        self.host_keys: dict[str, pulumi.Input[str]] = {
            name: pulumi.Output.secret(key) for name, key in run.previous.host_keys.items()
        }
        used = {each.provider for each in (plan.kept | plan.released).values()}
        used |= {group.source.provider for group in site.machine_groups}
        for name in sorted(used & site.machine_providers.keys()):
            self._on_provider(name)

    def release(self, leaves: Mapping[str, pulumi.Resource]) -> None:
        """The VMs that are no longer declared are deleted when the run ends, so it may end only after these."""
        site = self._site
        for name, machine in (site.machines.gone | site.machines.released).items():
            libvirt = on_its_hypervisor(machine, site)
            task = ReleaseMachine(machine=machine, libvirt=libvirt)
            done = self._run.previous.machines[name].stage in ("released", "gone")
            secrets = None if done else named_by(task, self._secrets) | {task.host_key: self.host_keys[task.host_key]}
            after = [leaves.get(name, self._ledger)]
            command = self._run.command(
                lock_name(name), task, self._owner, secrets=secrets, depends_on=after, frozen=done
            )
            if not (done or pulumi.runtime.is_dry_run()):
                _stop_unless_released(name, command)

    def stop_once_booted(self) -> NoReturn:
        """Only a run that fails deletes nothing of what it has not declared."""
        _sync_await(pulumi.Output.all(*self.host_keys.values()).future())
        raise pulumi.RunError("The VMs are there. This run was to do no more, and stops here.")

    def _on_provider(self, name: str) -> None:
        site, provider = self._site, self._site.machine_providers[name]
        kind = platform_of(name, provider)
        parent = _Part(MACHINE_PROVIDER_TYPE, name, pulumi.ResourceOptions(parent=self._owner))
        shared = pulumi.ResourceOptions(parent=parent, deleted_with=self._ledger)
        args = PlatformArgs(name=name, provider=provider, site=site, secrets=self._secrets, run=self._run)
        platform = kind(args, shared)
        machines = [each for _, each in sorted(site.machines.kept.items()) if each.provider == name]
        vms = {each.name: self._declare(platform, parent, each) for each in machines}
        # A lost one's VM may be gone, and a platform refuses a rule that names it.
        running = [each for each in machines if site.hosts[each.name].state != "lost"]
        if len(servers := [vms[each.name] for each in running if each.pool is None]) > 1:
            platform.keep_apart(servers, shared)

    def _declare(self, platform: Platform, provider: pulumi.Resource, machine: Machine) -> pulumi.CustomResource:
        name, settled = machine.name, machine.name in self._site.machines.settled
        identity = self._identity(machine)
        printed: pulumi.Output[str] = pulumi.Output.secret(identity.stdout)
        keys = printed.apply(json.loads)
        public = keys.apply(lambda pair: str(pair["public"]))
        data = keys.apply(lambda pair: user_data(machine, self._authorized[name], pair["private"], pair["public"]))
        rules = pulumi.ResourceOptions(
            deleted_with=self._ledger,
            depends_on=[identity],
            # Two VMs can share neither a name nor an address. That also stops a --replace that skips its preview.
            delete_before_replace=not settled,
        )
        guarded: list[pulumi.Resource] = []

        def guard(given: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
            if not isinstance(given.resource, pulumi.CustomResource):
                return None
            guarded.append(given.resource)
            # A Terraform provider compares the inputs with the VM as it was read back, and there ignores only what is
            # named: with `*` alone it would undo what changed on a live VM, such as a volume that CSI attached.
            ignored = ["*", *filter(str.isidentifier, given.props)] if settled else None
            options = given.opts.merge(rules).merge(pulumi.ResourceOptions(ignore_changes=ignored))
            return pulumi.ResourceTransformationResult(given.props, options)

        parent = _Part("gpuyard:index:Machine", name, pulumi.ResourceOptions(parent=provider, transformations=[guard]))
        vm = platform.create(machine, Boot(machine, data, public, settled), pulumi.ResourceOptions(parent=parent))
        if vm not in guarded:
            reason = "its `create` returns no resource that has the options it was given, so nothing would guard the VM"
            refuse([Finding(("machineProviders", machine.provider), reason, "Pass opts on, and return the VM")])
        lock = self._lock(machine, vm, guarded, public)
        self.host_keys[HOST_KEYS + name] = pulumi.Output.all(public, lock.urn).apply(lambda both: str(both[0]))
        return vm

    def _identity(self, machine: Machine) -> local.Command:
        name, previous = identity_name(machine.name), self._run.previous
        before, printed = previous.last_request(MakeIdentity, name), previous.printed(MakeIdentity, name)
        task = MakeIdentity(machine=machine, ssh=self._logins[machine.name])
        secrets = named_by(task, {**self._secrets, task.host_key: ""})
        secrets |= {IDENTITY: pulumi.Output.secret(printed)} if printed else {}
        unchanged = before is not None and before.machine == machine
        return self._run.command(name, task, self._owner, secrets=secrets, depends_on=[self._ledger], frozen=unchanged)

    def _lock(
        self, machine: Machine, vm: pulumi.CustomResource, parts: list[pulumi.Resource], public: pulumi.Output[str]
    ) -> local.Command:
        """Once settled, only a new ID of the VM changes it; that would replace it, which its protection forbids."""
        name, settled = lock_name(machine.name), machine.name in self._site.machines.settled
        before = self._run.previous.last_request(LockMachine, name) if settled else None
        task = before or LockMachine(
            machine=machine, ssh=self._logins[machine.name], timeout=self._boot_timeout(machine)
        )
        options = pulumi.ResourceOptions(protect=True)
        if before:
            options = pulumi.ResourceOptions(protect=True, ignore_changes=["stdin"], replace_on_changes=["environment"])
        return self._run.command(
            name,
            task,
            self._owner,
            secrets=named_by(task, {**self._secrets, task.host_key: public}),
            upstream=[vm.urn, vm.id],
            depends_on=parts,
            # `pulumi up --refresh` makes a vanished VM anew, and this is the way out of that.
            frozen=self._site.hosts[machine.name].state == "lost",
            opts=options,
        )

    def _boot_timeout(self, machine: Machine) -> str:
        return next(each.source.boot_timeout for each in self._site.machine_groups if each.pool == machine.pool)

    def _authorized_keys(self) -> dict[str, list[str]]:
        site, unread = self._site, dict[str, Finding]()
        new = {name: self._logins[name].key_file for name in site.machines.kept.keys() - site.machines.settled}
        halves = {file: public_half(file) for file in set(new.values()) if file}
        keys = {}
        for name, machine in site.machines.kept.items():
            listed, file = site.machine_providers[machine.provider].authorized_keys, new.get(name)
            keys[name] = sorted({*listed, *filter(None, [file and halves[file]])})
            # A pull request is previewed where there is no key.
            if file and not keys[name] and not pulumi.runtime.is_dry_run():
                remedy = "Put its .pub file beside it, or list the public key in the provider's authorizedKeys"
                unread[file] = Finding(("ssh", "keyFile"), "its public half cannot be read", remedy, file)
        refuse(unread.values())
        return keys


class _Part(pulumi.ComponentResource):
    def __init__(self, kind: str, name: str, opts: pulumi.ResourceOptions) -> None:
        super().__init__(kind, name, None, opts)
        self.register_outputs({})


def _stop_unless_released(name: str, command: local.Command) -> None:
    """With --continue-on-error or --target, the engine would skip the node's leaving and delete its VM all the same."""

    def require(environment: object) -> None:
        if not (isinstance(environment, Mapping) and environment.get(TASK) == ReleaseMachine.kind):
            reason = f"{name} has not left, so this run may not delete its VM"
            refuse([Finding(("machines",), reason, "Run `pulumi up` without --target and --continue-on-error")])

    command.environment.apply(require, run_with_unknowns=True)
