"""The tasks of one machine. Its VM is made after its identity, and its node joins after its lock."""

import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from gpuyard.host.first_boot import await_first_boot, require_free_address
from gpuyard.host.libvirt import Domain
from gpuyard.host.shell import open_shell
from gpuyard.site import HostSsh, Libvirt, Machine, Site
from gpuyard.site.fields import seconds
from gpuyard.site.machine_plan import HOST_KEYS
from gpuyard.tasks.protocol import Context, Task
from gpuyard.waiting import Failure

IDENTITY = "machine/identity"
USER_DATA = "machine/user-data"


class MachineTask(Task):
    machine: Machine

    @property
    def subject(self) -> str:
        return self.machine.name

    @property
    def host_key(self) -> str:
        """The name of the secret that holds the public one."""
        return HOST_KEYS + self.machine.name


class MakeIdentity(MachineTask):
    """Prints the host key, and records what is about to be made. A machine that is made again keeps its key."""

    kind = "machine-identity"
    prints_secret = True

    ssh: HostSsh

    def perform(self, context: Context) -> str:
        identity = context.secrets.get(IDENTITY) or new_identity()
        require_free_address(self.ssh, {**context.secrets, self.host_key: json.loads(identity)["public"]})
        return identity


def new_identity() -> str:
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return json.dumps({"private": private.decode(), "public": public.decode()})


class MakeDomain(MachineTask):
    kind = "libvirt-domain"

    libvirt: Libvirt
    # Then its inputs are ignored, and only --replace runs it.
    settled: bool = False

    def perform(self, context: Context) -> None:
        if self.settled:
            raise Failure("a VM that has booted is not made again. Give the machine state: absent, for a successor.")
        with open_shell(self.libvirt.hypervisors[str(self.machine.hypervisor)], context.secrets) as shell:
            domain = Domain(shell, self.machine, context.secrets[self.host_key], context.report)
            domain.make(self.libvirt, context.secrets[USER_DATA])


class LockMachine(MachineTask):
    """Waits for the first boot. From then on its Command is protected, and so the VM that it depends on."""

    kind = "machine-lock"

    ssh: HostSsh
    timeout: str

    def perform(self, context: Context) -> None:
        await_first_boot(self.ssh, context.secrets, seconds(self.timeout), context.report)


class ReleaseMachine(MachineTask):
    """Takes the lock's place once the node has left. Pulumi then deletes the VM; but a Command deletes nothing."""

    kind = "machine-release"

    libvirt: Libvirt | None = None

    def perform(self, context: Context) -> None:
        if self.libvirt:
            with open_shell(self.libvirt.hypervisors[str(self.machine.hypervisor)], context.secrets) as shell:
                context.report(f"deleting its VM on {self.machine.hypervisor}")
                Domain(shell, self.machine, context.secrets[self.host_key], context.report).remove()


def on_its_hypervisor(machine: Machine, site: Site) -> Libvirt | None:
    """With that one hypervisor, and its whole login."""
    provider = site.machine_providers.get(machine.provider)
    libvirt = provider.libvirt if provider else None
    login = libvirt.hypervisors.get(str(machine.hypervisor)) if libvirt else None
    if libvirt is None or login is None:
        return None
    return libvirt.model_copy(update={"hypervisors": {machine.hypervisor: login.over(site.ssh)}})
