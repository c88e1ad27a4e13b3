"""VMs on hypervisors that are reached by SSH."""

import pulumi

from gpuyard.resources.machines.platform import Boot, Platform
from gpuyard.resources.secrets import named_by
from gpuyard.site import Machine
from gpuyard.tasks.machines import USER_DATA, MakeDomain, on_its_hypervisor


class LibvirtPlatform(Platform):
    """Servers are kept apart when their hypervisors are chosen, and a domain goes in its machine's release."""

    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        libvirt = on_its_hypervisor(machine, self.args.site)
        assert libvirt and boot.public_host_key  # a machine whose hypervisor has gone is refused, or released
        task = MakeDomain(machine=machine, libvirt=libvirt, settled=boot.settled)
        secrets = named_by(task, self.args.secrets) | {USER_DATA: boot.user_data, task.host_key: boot.public_host_key}
        return self.args.run.command(f"{machine.name}/vm", task, None, secrets=secrets, opts=opts)
