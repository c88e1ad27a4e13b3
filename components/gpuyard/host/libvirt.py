"""Makes and removes a machine on a hypervisor, with virsh."""

import hashlib
import json
from dataclasses import dataclass
from uuid import UUID

from gpuyard.host.facts import by_key
from gpuyard.host.shell import Shell
from gpuyard.render.cloud_init import meta_data, network_config
from gpuyard.render.fingerprint import fingerprint
from gpuyard.render.libvirt import MAC_PREFIX, domain_xml
from gpuyard.site.machines import Libvirt, Machine, Size
from gpuyard.waiting import Failure, Report

_COPY_SECONDS = 3600


@dataclass(frozen=True)
class Domain:
    """Its UUID follows from its host key, so only the stack that made a domain can take it for its own."""

    shell: Shell
    machine: Machine
    public_host_key: str
    report: Report

    def make(self, settings: Libvirt, user_data: str) -> None:
        """One of ours that was made from anything else is made again, so this is never run under a node."""
        machine = self.machine
        assert isinstance(machine.size, Size)  # the checks require it
        found = self._facts("vm_state.sh", domain=machine.vm_name)
        if found.get("uuid", self._uuid) != self._uuid:
            raise Failure(
                f"[vm-exists] {machine.hypervisor} has a domain {machine.vm_name} that this stack did not make. "
                "Remove it, or give the group another namePrefix; if it is a node, list it under hosts."
            )
        made_from = [machine.model_dump(mode="json"), settings.model_dump(exclude={"hypervisors"}), user_data]
        mark, definition = f"Made by gpuyard from {fingerprint(made_from)}", ""
        if found.get("mark") != mark:
            self.remove()
            self.report(f"copying {machine.image} on {machine.hypervisor}")
            disks = self._facts(
                "vm_disks.sh",
                pool=settings.pool,
                image=machine.image,
                bytes=str(machine.size.disk_gib * 2**30),
                user_data=user_data,
                meta_data=json.dumps(meta_data(machine)),
                network_config=json.dumps(network_config(machine, machine.mac_address(MAC_PREFIX))),
                **self._volumes,
            )
            definition = domain_xml(
                machine, settings, self._uuid, mark, (disks["disk"], disks["format"]), disks["seed"]
            )
        self.report("starting its VM")
        self._facts("vm_start.sh", uuid=self._uuid, xml=definition)

    def remove(self) -> None:
        self._facts("vm_remove.sh", uuid=self._uuid, **self._volumes)

    @property
    def _uuid(self) -> str:
        return str(UUID(bytes=hashlib.sha256(self.public_host_key.encode()).digest()[:16], version=4))

    @property
    def _volumes(self) -> dict[str, str]:
        return {part: f"{self.machine.vm_name}-{self._uuid[:8]}.{part}" for part in ("disk", "seed")}

    def _facts(self, script: str, **values: str) -> dict[str, str]:
        try:
            said = by_key(self.shell.run(script, seconds=_COPY_SECONDS, payload=None, **values))
        except Failure as failure:
            raise Failure(f"on the hypervisor {self.machine.hypervisor}: {failure}") from None
        return {key: lines[0] for key, lines in said.items() if lines}
