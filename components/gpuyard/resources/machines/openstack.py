"""Instances on an OpenStack cloud, each with a port of its own."""

import re
from collections import Counter
from ipaddress import ip_address, ip_network
from typing import Any

import pulumi
import pulumi_openstack as openstack
from pulumi_openstack import compute, identity, images, networking

from gpuyard.render.security_groups import NODES, Rule, security_group_of, security_groups
from gpuyard.resources.machines.platform import Boot, PlatformArgs
from gpuyard.resources.machines.sdk_platform import AS_IT_IS, BOOT_DIGEST, SdkPlatform, digest, in_group
from gpuyard.resources.run import refuse
from gpuyard.site.fields import gibibytes
from gpuyard.site.findings import Finding
from gpuyard.site.machines import Machine, MachineNetwork, Size
from gpuyard.site.platforms import ZONE

_ID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
_INSTANCE = "openstack:compute/instance:Instance"
_USUAL_QUOTA = 100
_POLICIES = {"soft": "soft-anti-affinity", "hard": "anti-affinity"}


class OpenStackPlatform(SdkPlatform):
    vm_arguments = compute.InstanceArgs

    def __init__(self, args: PlatformArgs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(args, opts)
        assert args.provider.openstack
        self._cloud = args.provider.openstack
        self.provider = self._log_in()
        self._require_project()
        self._groups = self._security_groups()
        machines = [each for _, each in sorted(args.site.machines.kept.items()) if each.provider == args.name]
        self._zones = self._spread(machines)
        has_servers = any(each.pool is None for each in machines)
        self._server_group = self._keep_servers_apart() if has_servers else None
        self._vip = self._reserve_vip() if has_servers else None

    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        arguments: dict[str, Any] = {"networks": [{"port": self._port(machine, boot.settled).id}]}
        if machine.pool is None and self._server_group:
            arguments["scheduler_hints"] = [{"group": self._server_group.id}]
        if not boot.settled:
            arguments = self.arguments(machine, arguments | self._new(machine, boot))
        opts = self.for_vm(opts, boot, ["userData"], has_digest="metadata")
        return compute.Instance(machine.name, opts, name=machine.vm_name, **arguments)

    def _log_in(self) -> openstack.Provider:
        cloud = self._cloud
        login: dict[str, Any]
        if credential := cloud.application_credential:
            # It is bound to its project, and Keystone refuses a scope beside it.
            secret = self.secret(credential.secret)
            login = {"application_credential_id": credential.id, "application_credential_secret": secret}
        else:
            password = self.password(cloud.password, "OS_PASSWORD")
            login = {"user_name": cloud.user, "password": password, "user_domain_name": cloud.domain}
            by_name = {"tenant_name": cloud.project, "project_domain_name": cloud.project_domain or cloud.domain}
            login |= {"tenant_id": cloud.project} if _ID.fullmatch(cloud.project) else by_name
        return openstack.Provider(
            self.args.name,
            self.opts.merge(pulumi.ResourceOptions(additional_secret_outputs=["applicationCredentialSecret"])),
            auth_url=cloud.auth_url,
            region=cloud.region,
            endpoint_type=cloud.interface,
            insecure=cloud.insecure,
            # Else the SDK takes $OS_CLOUD, and that cloud in place of this one.
            cloud="",
            **login,
        )

    def _require_project(self) -> None:
        """The plugin mixes the shell's OS_ variables in, and elsewhere every VM would seem to have vanished."""
        remedy = "Check authUrl and the login, and unset this shell's OS_ variables"
        scope = self.look_up(self.place, None, identity.get_auth_scope, remedy, name=self.args.name)
        if self._cloud.project.lower() not in (scope.project_id, scope.project_name.lower()):
            reason = f"the login leads to the project {scope.project_name!r}"
            refuse([Finding((*self.place, "project"), reason, remedy, self._cloud.project)])

    def _security_groups(self) -> dict[str, networking.SecGroup]:
        """Neutron's own first rules stay, which let everything out."""
        name, site = self.args.name, self.args.site
        rules = security_groups(site, name, self._cloud)
        if (count := sum(map(len, rules.values()))) > _USUAL_QUOTA and not self._cloud.node_networks:
            reason = (
                f"the hosts outside this cloud make for {count} security rules, and the usual quota is {_USUAL_QUOTA}"
            )
            remedy = "List the networks that those hosts are in"
            self.args.run.enforce([Finding((*self.place, "nodeNetworks"), reason, remedy, severity="warning")])
        opts = self.through_provider(self.opts)
        groups = {
            key: networking.SecGroup(f"{name}/{key}", name=f"{site.name}-{name}-{key}", opts=opts) for key in rules
        }
        for key, group in groups.items():
            for rule in rules[key]:
                networking.SecGroupRule(
                    # Two colons would end a part of the URN.
                    f"{name}/{key}/{rule.name.replace(':', '_')}",
                    self.through_provider(self.opts, delete_before_replace=True),
                    security_group_id=group.id,
                    remote_group_id=groups[rule.members_of].id if rule.members_of else None,
                    **_rule(rule),
                )
        return groups

    def _keep_servers_apart(self) -> compute.ServerGroup | None:
        """An instance joins a server group only as it is made, so even a lone server has one."""
        if (policy := _POLICIES.get(self._cloud.anti_affinity)) is None:
            return None
        name, opts = f"{self.args.site.name}-servers", self.through_provider(self.opts)
        return compute.ServerGroup(f"{self.args.name}/servers", name=name, policies=policy, opts=opts)

    def _reserve_vip(self) -> str | None:
        """A port that is bound to nothing keeps Neutron from handing the address out."""
        rke2, network = self.args.site.rke2, self.args.provider.network
        if not (rke2 and rke2.endpoint and rke2.endpoint.vip):
            return None
        if ip_address(address := rke2.endpoint.address) in ip_network(network.cidr):
            networking.Port(
                f"{self.args.name}/endpoint",
                self.through_provider(self.opts, delete_before_replace=True),
                name=f"{self.args.site.name}-endpoint",
                no_security_groups=True,
                **self._address(network, address),
            )
        return address

    def _port(self, machine: Machine, settled: bool) -> networking.Port:
        """It is not frozen with its VM, since who may reach a node and the endpoint's address change in place."""
        place, find = (*self.place, "securityGroups"), networking.get_sec_group
        theirs = [self.look_up(place, name, find, name=name).id for name in self._cloud.security_groups]
        ignored = ["networkId", "fixedIps"] if settled else None
        return networking.Port(
            f"{machine.name}/port",
            self.through_provider(self.opts, ignore_changes=ignored, delete_before_replace=not settled),
            name=machine.vm_name,
            admin_state_up=True,
            security_group_ids=[self._groups[NODES].id, self._groups[security_group_of(machine.pool)].id, *theirs],
            allowed_address_pairs=[{"ip_address": self._vip}] if self._vip and machine.pool is None else [],
            **({"network_id": AS_IT_IS} if settled else self._address(machine.network, machine.address)),
        )

    def _address(self, network: MachineNetwork, address: str) -> dict[str, Any]:
        place, name = self.network_place, network.name
        by = {"network_id": name} if _ID.fullmatch(name) else {"name": name}
        found = self.look_up((*place, "name"), name, networking.get_network, "Check the name, or give the ID", **by)
        remedy = "Give the range of one of that network's subnets"
        subnet = self.look_up(
            (*place, "cidr"), network.cidr, networking.get_subnet, remedy, network_id=found.id, cidr=network.cidr
        )
        # A guest learns these from Neutron, by the config drive: user data cannot set them.
        findings = []
        if subnet.gateway_ip != network.gateway:
            reason = f"machines get the subnet's gateway, which is {subnet.gateway_ip or 'unset'}"
            findings.append(Finding((*place, "gateway"), reason, "Make the two agree", network.gateway))
        if network.dns and set(network.dns) != set(servers := subnet.dns_nameservers or ()):
            reason = f"machines get the subnet's name servers, which are {', '.join(servers) or 'unset'}"
            findings.append(Finding((*place, "dns"), reason, "Set them on the subnet", network.dns, "warning"))
        if network.search:
            reason = "machines get their search domain from Neutron"
            findings.append(Finding((*place, "search"), reason, "Remove it", network.search, "warning"))
        self.args.run.enforce(findings)
        return {"network_id": found.id, "fixed_ips": [{"subnet_id": subnet.id, "ip_address": address}]}

    def _spread(self, machines: list[Machine]) -> dict[str, str]:
        """A new machine goes where its group has the fewest, so a successor takes its predecessor's zone."""
        if not (listed := self._cloud.availability_zones):
            return {}
        made = {each.name: self.args.run.previous.outputs_of(_INSTANCE, each.name) for each in machines}
        zones = {name: str(outputs.get("availabilityZone")) for name, outputs in made.items() if outputs}
        staying = [each for each in machines if self.args.site.hosts[each.name].state == "present"]
        for machine in staying:
            if machine.name not in self.args.site.machines.settled and zones.get(machine.name) not in listed:
                fellows = Counter(zones.get(each.name) for each in staying if each.pool == machine.pool)
                zones[machine.name] = min(listed, key=fellows.__getitem__)
        return zones

    def _new(self, machine: Machine, boot: Boot) -> dict[str, Any]:
        options, image = self.options[machine.pool], machine.image
        zone = options.get("availability_zone") or self._zones.get(machine.name)
        if not _ID.fullmatch(image):
            remedy = "Check the name, or give the ID if several images have it"
            image = self.look_up(in_group(machine, "image"), image, images.get_image, remedy, name=image).id
        derived = {
            "availability_zone": zone,
            # It also carries the address, so the subnet needs neither DHCP nor a metadata service.
            "config_drive": True,
            "user_data": boot.user_data,
            "metadata": {BOOT_DIGEST: digest(boot)},
        }
        if not options.keys() & {"flavor_id", "flavor_name"}:
            derived["flavor_id"] = self._flavour(machine)
        if (volume := self._cloud.boot_volume) is None:
            # Beside other block devices, the provider and Nova want the image named as one too.
            root = {"source_type": "image", "uuid": image, "destination_type": "local"}
            local = [root | {"boot_index": 0, "delete_on_termination": True}] if "block_devices" in options else None
            return derived | {"image_id": image, "block_devices": local}
        size = machine.size.disk_gib if isinstance(machine.size, Size) else round(gibibytes(volume.size or ""))
        disk = {
            "source_type": "image",
            "uuid": image,
            "destination_type": "volume",
            "volume_size": size,
            **({"volume_type": volume.type.replace(ZONE, str(zone))} if volume.type else {}),
            "boot_index": 0,
            "delete_on_termination": True,
        }
        return derived | {"block_devices": [disk]}

    def _flavour(self, machine: Machine) -> str:
        place, size, volume = in_group(machine, "size"), machine.size, self._cloud.boot_volume
        if isinstance(size, Size):
            remedy = "Exactly one flavour must have that size; else name one as options.flavorName"
            disk = None if volume else size.disk_gib
            by = {"vcpus": size.cpu, "ram": size.memory_mib, "disk": disk}
            return self.look_up(place, str(size), compute.get_flavor, remedy, **by).id
        flavour = self.look_up(place, size, compute.get_flavor, name=size)
        if not (flavour.disk or volume):
            refuse([Finding(place, "this flavour has no disk", "Give the provider a bootVolume with a size", size)])
        return flavour.id


def _rule(rule: Rule) -> dict[str, Any]:
    opening, version = rule.opening, rule.ip_version
    ports = {"port_range_min": opening.first, "port_range_max": opening.last} if opening.first else {}
    return {
        "description": opening.purpose,
        "direction": "ingress",
        "ethertype": f"IPv{version}",
        "protocol": "ipv6-icmp" if (opening.protocol, version) == ("icmp", 6) else opening.protocol,
        "remote_ip_prefix": rule.network,
        **ports,
    }
