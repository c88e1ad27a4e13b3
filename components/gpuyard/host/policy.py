"""Gives a host the site's private network and hardening. Each step may be done again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gpuyard.host.facts import Facts
from gpuyard.host.files import back_up, read_file, write_file
from gpuyard.host.policy_checks import lacks_selinux_policy, units_to_switch_off
from gpuyard.host.proxy import Route
from gpuyard.host.shell import Shell
from gpuyard.render.downloads import SELINUX_KEY, SELINUX_REPOSITORY
from gpuyard.render.firewall import RULE_FILES
from gpuyard.render.hardening import SYSCTL_FILE
from gpuyard.render.node_files import MARK, policy_paths
from gpuyard.render.nodes import WantedNode
from gpuyard.waiting import Report

_SECONDS = 1800


@dataclass(frozen=True)
class Policy:
    shell: Shell
    node: WantedNode
    facts: Facts
    route: Route
    report: Report

    def stage(self) -> None:
        """Before any download, which may need the CAs; and before a drain, since it disturbs nothing."""
        self.trust()
        self._selinux_policy("stage")

    def trust(self) -> None:
        if self.node.network.authorities or self.facts.trusted:
            self.report("updating its trust store")
            self.shell.run("trust.sh", authorities=self.node.network.authorities)

    def write(self, files: Mapping[str, str], obsolete: Collection[str] = ()) -> None:
        for path, text in files.items():
            if path in self.facts.foreign_files:
                copy = back_up(self.shell, path, read_file(self.shell, path))
                self.report(f"replacing {path}, which is kept as {copy}")
            write_file(self.shell, path, text)
        if obsolete:
            self.shell.run("remove_files.sh", files="\n".join(obsolete))

    def apply(self, changed: Collection[str]) -> None:
        """After the files have `changed`, and before RKE2 starts."""
        shell, node, facts = self.shell, self.node, self.facts
        if node.hardening.cis:
            self.report("preparing it for the CIS profile")
            shell.run("cis.sh", sysctl_file=SYSCTL_FILE, role=node.role)
        self._selinux_policy("install")
        unpacked = facts.selinux_policy and facts.rke2_version != node.version
        if facts.selinux and (node.hardening.selinux or unpacked):
            shell.run("selinux_labels.sh", seconds=_SECONDS, data_dir=node.data_dir)
        if facts.network_manager_meddles:
            shell.run("network_manager.sh", mark=MARK)
        if units := " ".join(units_to_switch_off(node, facts)):
            self.report(f"switching off {units}")
            shell.run("switch_off.sh", units=units)
        # A run that was cut short may have written the files, and got no further.
        resumes = facts.claim and (facts.claim.restarting or not facts.claim.joined)
        if (
            facts.firewalld
            and node.hardening.firewall in ("manage", "keep")
            and (resumes or {*RULE_FILES} & {*changed})
        ):
            self.report("reloading firewalld")
            shell.run("firewall.sh", reload="yes")
        else:
            self.admit_networks()

    def admit_networks(self) -> None:
        """This alone may be done under a running node."""
        if self.facts.firewalld and (rules := self.node.hardening.rules):
            sets = "\n".join(" ".join([f"gpuyard-{source}", *networks]) for source, networks in rules.sets.items())
            self.shell.run("firewall.sh", reload="", sets=sets)

    def _selinux_policy(self, action: str) -> None:
        if lacks_selinux_policy(self.node, self.facts):
            self.report(f"{'fetching' if action == 'stage' else 'installing'} RKE2's SELinux policy")
            repository = "" if self.node.hardening.offline else SELINUX_REPOSITORY
            self.shell.run(
                "selinux_policy.sh",
                seconds=_SECONDS,
                action=action,
                repository=repository,
                key=SELINUX_KEY,
                **self.route,
            )


def withdraw(shell: Shell) -> None:
    """From a host that leaves. The etcd user stays, and the kernel's settings until it reboots."""
    paths = dict.fromkeys([*policy_paths("server"), *policy_paths("agent")])
    shell.run("withdraw.sh", files="\n".join(paths), mark=MARK)
