"""Runs a rehearsal's sites in its lab."""

import json
import secrets

from gpuyard.lab.build import boot_host
from gpuyard.lab.hosts import HostKit
from gpuyard.lab.rehearsal.report import Report
from gpuyard.lab.rehearsal.script import Act
from gpuyard.lab.rehearsal.watch import compared, seen_during
from gpuyard.lab.standins.managed_cluster import their_nodes
from gpuyard.lab.twin import Lab
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site import Site
from gpuyard.site.fields import secrets_in
from gpuyard.waiting import Failure

_UP = ("pulumi", "up", "--yes", "--suppress-outputs")
_PACK = ("--policy-pack", "policies")


class Stage:
    def __init__(self, lab: Lab) -> None:
        self._lab, self._secrets, self._set = lab, dict[str, str](), set[tuple[str, str]]()

    def build_theirs(self, act: Act) -> None:
        self._configure(act)
        self._lab.run(*_UP, "--skip-preview")
        for node in their_nodes(self._lab.folder):
            self._lab.run(
                "kubectl", "create", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "Node"} | node)
            )

    def build(self, act: Act, with_rules: bool) -> None:
        """An old site is live already, whatever today's rules say of it."""
        self._configure(act)
        if self._lab.attach(*_UP, *(_PACK if with_rules else ["--skip-preview"])):
            raise Failure("pulumi up failed.")

    def change(self, act: Act, report: Report) -> None:
        """It is compared with its plan even if the run fails."""
        lab, site = self._lab, act.site
        self._configure(act)
        plan = json.loads(lab.run("gpuyard", "plan", site.name, "--json", check=False).stdout)
        for note in plan["findings"]:
            print(f"{note['severity']}: {note['message']}", flush=True)
        if not plan["ok"]:
            raise Failure("the change is refused.")
        dead, passed = self._switch_off_the_lost(site), list[bool]()
        seen = seen_during(lab, lambda: passed.append(not lab.attach(*_UP, "--skip-preview", *_PACK)), dead)
        report.change = compared(plan["disruption"], seen)
        if not all(passed):
            raise Failure("pulumi up failed.")

    def _configure(self, act: Act) -> None:
        lab, site = self._lab, act.site
        lab.configure(site.name, act.document)
        for path, content in act.files.items():
            (lab.project / path).parent.mkdir(exist_ok=True)
            (lab.project / path).write_bytes(content)
        for name in sorted({name for _, name in secrets_in(site.as_written) if (site.name, name) not in self._set}):
            lab.set_secret(name, self._secrets.setdefault(name, secrets.token_hex()))
            self._set.add((site.name, name))

    def _switch_off_the_lost(self, site: Site) -> set[str]:
        """A host that takes a lost one's address can boot only now."""
        lost = {name for name, host in site.hosts.items() if host.state == "lost"}
        lost |= {name for g in site.machine_groups for name, each in g.source.nodes.items() if each.state == "lost"}
        if not (dead := lost & nodes_by_name(self._lab).keys()):
            return dead
        kit = HostKit.load(self._lab.folder)
        for name in sorted(dead):
            self._lab.run(*kit.remove(name))
        for name, host in site.as_written.hosts.items():
            if name not in lost and not (kit.machine(name) / "console.log").exists():
                boot_host(self._lab, kit, name, host.address, site.ssh.user or "root")
        return dead
