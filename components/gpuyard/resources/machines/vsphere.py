"""Clones of a template on a vCenter."""

import json
from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_vsphere as vsphere

from gpuyard.resources.machines.platform import Boot, PlatformArgs
from gpuyard.resources.machines.sdk_platform import AS_IT_IS, SdkPlatform, base64, digest, in_group
from gpuyard.resources.run import refuse
from gpuyard.site.findings import Finding
from gpuyard.site.machines import Machine, Size

# VMware's prefix for static addresses.
_MAC_PREFIX = "00:50:56"


class VspherePlatform(SdkPlatform):
    vm_arguments = vsphere.VirtualMachineArgs

    def __init__(self, args: PlatformArgs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(args, opts)
        assert args.provider.vsphere
        self._vcenter = vcenter = args.provider.vsphere
        self.provider = vsphere.Provider(
            args.name,
            vsphere_server=f"[{vcenter.server}]" if ":" in vcenter.server else vcenter.server,
            user=vcenter.user,
            password=self.password(vcenter.password, "VSPHERE_PASSWORD"),
            allow_unverified_ssl=vcenter.insecure,
            # Its trace would put the user data in files.
            client_debug=False,
            opts=opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["password"])),
        )

    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        arguments = {"resource_pool_id": AS_IT_IS} if boot.settled else self._new(machine, boot)
        opts = self.for_vm(opts, boot, ["extraConfig"], has_digest="replaceTrigger")
        return vsphere.VirtualMachine(machine.name, opts, name=machine.vm_name, **arguments)

    def keep_apart(self, servers: Sequence[pulumi.CustomResource], opts: pulumi.ResourceOptions) -> None:
        if self._vcenter.anti_affinity != "none":
            vsphere.ComputeClusterVmAntiAffinityRule(
                f"{self.args.name}/servers",
                name=f"{self.args.site.name}-servers",
                compute_cluster_id=self._cluster().id,
                virtual_machine_ids=[each.id for each in servers],
                mandatory=self._vcenter.anti_affinity == "hard",
                opts=self.through_provider(opts),
            )

    def _new(self, machine: Machine, boot: Boot) -> dict[str, Any]:
        assert isinstance(machine.size, Size)  # the checks refuse a flavour
        template, mac_address = self._template(machine, machine.size), machine.mac_address(_MAC_PREFIX)
        network = self.look_up(
            (*self.network_place, "name"),
            machine.network.name,
            vsphere.get_network,
            name=machine.network.name,
            datacenter_id=self._datacenter(),
        )
        # Any user of the guest may read guestinfo, so cloud-init blanks the host key there once it has read it.
        meta_data = boot.meta_data | {"network": boot.network_config(mac_address), "redact": ["userdata"]}
        derived = {
            **self._placement(),
            "clone": {"template_uuid": template.id},
            "guest_id": template.guest_id,
            "firmware": template.firmware,
            "efi_secure_boot_enabled": template.efi_secure_boot_enabled,
            "scsi_type": template.scsi_type,
            "num_cpus": machine.size.cpu,
            "memory": machine.size.memory_mib,
            "disks": [
                {
                    "label": "disk0",
                    "size": machine.size.disk_gib,
                    "thin_provisioned": template.disks[0].thin_provisioned,
                    "eagerly_scrub": template.disks[0].eagerly_scrub,
                }
            ],
            # vSphere's CSI driver finds its volumes by that.
            "enable_disk_uuid": True,
            # The provider refuses to clone such a template without a drive.
            "cdroms": [{"client_device": True}] if list(template.vapp_transports or ()) == ["iso"] else None,
            "network_interfaces": [{"network_id": network.id, "use_static_mac": True, "mac_address": mac_address}],
            "extra_config": {
                "guestinfo.metadata": base64(json.dumps(meta_data)),
                "guestinfo.metadata.encoding": "base64",
                "guestinfo.userdata": boot.user_data.apply(base64),
                "guestinfo.userdata.encoding": "base64",
            },
            "extra_config_reboot_required": False,
            "replace_trigger": digest(boot),
            # The wait is for SSH, by bootTimeout.
            "wait_for_guest_net_timeout": 0,
        }
        return self.arguments(machine, derived)

    def _template(self, machine: Machine, size: Size) -> vsphere.GetVirtualMachineResult:
        place, image = in_group(machine, "image"), machine.image
        template = self.look_up(
            place,
            image,
            vsphere.get_virtual_machine,
            "Give a template's name, or its path if several have it; a content library's cannot be cloned",
            name=image,
            datacenter_id=self._datacenter(),
            ide_controller_scan_count=0,
            nvme_controller_scan_count=0,
        )
        if len(disks := template.disks or ()) != 1:
            reason = f"it has {len(disks)} disks on its first SCSI controller"
            refuse([Finding(place, reason, "Use a template with one disk, which is there", image)])
        if disks[0].size > size.disk_gib:
            reason, remedy = f"the disk of {image} is larger", f"Give {disks[0].size:.0f}Gi or more"
            refuse([Finding(in_group(machine, "size", "disk"), reason, remedy, size.disk)])
        if template.vapp_transports:
            reason = "it has vApp options, and cloud-init before 25.1 reads those in place of the machine's own data"
            self.args.run.enforce([Finding(place, reason, "Turn them off in the template", image, "warning")])
        return template

    def _placement(self) -> dict[str, str | None]:
        vcenter = self._vcenter
        if vcenter.datastore:
            storage = {"datastore_id": self._within("datastore", vcenter.datastore, vsphere.get_datastore).id}
        else:
            found = self._within("datastoreCluster", vcenter.datastore_cluster, vsphere.get_datastore_cluster)
            storage = {"datastore_cluster_id": found.id}
        pool = self._cluster().resource_pool_id
        if vcenter.resource_pool:
            path = f"{vcenter.cluster}/Resources/{vcenter.resource_pool}"
            pool = self._within("resourcePool", path, vsphere.get_resource_pool).id
        return {**storage, "resource_pool_id": pool, "folder": vcenter.folder}

    def _cluster(self) -> Any:
        return self._within("cluster", self._vcenter.cluster, vsphere.get_compute_cluster)

    def _within(self, key: str, name: str | None, find: Any) -> Any:
        return self.look_up((*self.place, key), name, find, name=name, datacenter_id=self._datacenter())

    def _datacenter(self) -> str:
        name, remedy = self._vcenter.datacenter, "Check the name, the server and the login"
        return self.look_up((*self.place, "datacenter"), name, vsphere.get_datacenter, remedy, name=name).id
