"""What a hardened site asks of a host, and of RKE2."""

from typing import Any

from gpuyard.render.firewall import Firewall, firewall_of
from gpuyard.site import Site
from gpuyard.site.fields import Model
from gpuyard.site.hardening import FirewallMode, Selinux
from gpuyard.site.rke2 import Role

# It sorts after the system's own 99-sysctl.conf, and the last file wins.
SYSCTL_FILE = "/etc/sysctl.d/99-zz-gpuyard-cis.conf"
# RKE2 does not start with other values of the first four, nor the kubelet with any.
CIS_SYSCTLS = {
    "vm.overcommit_memory": "1",
    "vm.panic_on_oom": "0",
    "kernel.panic": "10",
    "kernel.panic_on_oops": "1",
    "kernel.keys.root_maxkeys": "1000000",
    "kernel.keys.root_maxbytes": "25000000",
}
FIREWALLD = "firewalld.service"
_CLOUD_SETUP = ("nm-cloud-setup.service", "nm-cloud-setup.timer")
# They fight with a CNI, so each mode of `hardening.firewall` switches its own off.
RIVAL_UNITS = {"manage": _CLOUD_SETUP, "disable": (*_CLOUD_SETUP, FIREWALLD)}
# The benchmark asks for it, and older releases' profile leaves it out.
_CIS_API_ARGUMENT = "service-account-extend-token-expiration=false"


class HostHardening(Model):
    cis: bool = False
    selinux: Selinux | None = None
    # RKE2's SELinux policy must then be in the host's own repositories.
    offline: bool = False
    firewall: FirewallMode | None = None
    rules: Firewall | None = None


def host_hardening(site: Site, role: Role, pool: str | None) -> HostHardening:
    given = site.hardening
    return HostHardening(
        cis=given.cis,
        selinux=given.selinux,
        offline=site.offline and given.selinux is not None,
        firewall=given.firewall,
        rules=firewall_of(site, role, pool) if given.firewall == "manage" else None,
    )


def policy_config(site: Site, role: Role) -> dict[str, Any]:
    """The keys of config.yaml that `hardening` and `offline` imply."""
    given, server = site.hardening, role == "server"
    keys = {
        "profile": given.cis and "cis",
        "kube-apiserver-arg": given.cis and server and [_CIS_API_ARGUMENT],
        "secrets-encryption": server and given.secrets_encryption,
        # containerd passes over it where SELinux is off, so one config fits every host.
        "selinux": given.selinux is not None,
        "disable-default-registry-endpoint": site.offline and any(each.mirrors for each in site.registries.values()),
    }
    return {key: value for key, value in keys.items() if value}
