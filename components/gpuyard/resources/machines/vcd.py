"""Standalone VMs on VMware Cloud Director."""

import json
from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_vcd as vcd

from gpuyard.resources.machines.platform import Boot, PlatformArgs
from gpuyard.resources.machines.sdk_platform import BOOT_DIGEST, SdkPlatform, base64, digest, in_group
from gpuyard.site.machines import Machine

# Locally administered: Cloud Director hands out the static range of VMware's own prefix.
_MAC_PREFIX = "02:50:56"


class CloudDirectorPlatform(SdkPlatform):
    vm_arguments = vcd.VmArgs

    def __init__(self, args: PlatformArgs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(args, opts)
        assert args.provider.vcd
        self._cloud = cloud = args.provider.vcd
        self.provider = vcd.Provider(
            args.name,
            url=cloud.url,
            org=cloud.org,
            vdc=cloud.vdc,
            auth_type="api_token" if cloud.api_token else "integrated",
            api_token=self.secret(cloud.api_token) if cloud.api_token else None,
            user=cloud.user,
            password=self.password(cloud.password, "VCD_PASSWORD") if cloud.user else None,
            allow_unverified_ssl=cloud.insecure,
            # Its log would hold the user data.
            logging=False,
            opts=opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["apiToken", "password"])),
        )

    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        # The VM's advanced settings are read back, and may repeat the guest's properties.
        opts = self.for_vm(opts, boot, ["guestProperties", "extraConfigs"], has_digest="guestProperties")
        return vcd.Vm(machine.name, opts, name=machine.vm_name, **({} if boot.settled else self._new(machine, boot)))

    def keep_apart(self, servers: Sequence[pulumi.CustomResource], opts: pulumi.ResourceOptions) -> None:
        if self._cloud.anti_affinity != "none":
            vcd.VmAffinityRule(
                f"{self.args.name}/servers",
                name=f"{self.args.site.name}-servers",
                polarity="Anti-Affinity",
                vm_ids=[each.id for each in servers],
                required=self._cloud.anti_affinity == "hard",
                opts=self.through_provider(opts),
            )

    def _new(self, machine: Machine, boot: Boot) -> dict[str, Any]:
        mac_address = machine.mac_address(_MAC_PREFIX)
        interface = {"type": "org", "name": machine.network.name, "is_primary": True, "adapter_type": "VMXNET3"}
        derived = {
            **self._size(machine),
            "vapp_template_id": self._template(machine),
            "storage_profile": self._cloud.storage_profile,
            "networks": [interface | {"ip_allocation_mode": "MANUAL", "ip": machine.address, "mac": mac_address}],
            # It would set the network too, and reboot the guest in the middle of cloud-init.
            "customization": {"enabled": False},
            "guest_properties": {
                **boot.meta_data,
                "user-data": boot.user_data.apply(base64),
                "network-config": base64(json.dumps({"network": boot.network_config(mac_address)})),
                BOOT_DIGEST: digest(boot),
            },
            "power_on": True,
        }
        return self.arguments(machine, derived)

    def _size(self, machine: Machine) -> dict[str, Any]:
        if isinstance(size := machine.size, str):
            policy = self.look_up(in_group(machine, "size"), size, vcd.get_vm_sizing_policy, name=size)
            return {"sizing_policy_id": policy.id}
        disk = {"bus_type": self._cloud.disk_bus, "bus_number": 0, "unit_number": 0, "size_in_mb": size.disk_gib * 1024}
        return {"cpus": size.cpu, "cpu_cores": 1, "memory": size.memory_mib, "override_template_disks": [disk]}

    def _template(self, machine: Machine) -> str:
        name, org = self._cloud.catalog, self._cloud.catalog_org or self._cloud.org
        remedy = "Check the name and the login; a shared catalog needs catalogOrg"
        catalog = self.look_up((*self.place, "catalog"), name, vcd.get_catalog, remedy, name=name, org=org)
        place, image = in_group(machine, "image"), machine.image
        return self.look_up(place, image, vcd.get_catalog_vapp_template, name=image, catalog_id=catalog.id).id
