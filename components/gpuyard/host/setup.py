"""Prepares a host beneath RKE2. Each part is recorded on the host, so it is done once and can be resumed."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress

from gpuyard.faults import Fault
from gpuyard.host.facts import SETUP_FILE, Facts
from gpuyard.host.files import write_file
from gpuyard.host.gpu_checks import blocking_faults
from gpuyard.host.gpu_facts import observe_gpus
from gpuyard.host.packages import UPLOADED_MIRROR, Installer, package_faults
from gpuyard.host.proxy import Route
from gpuyard.host.reboot import Boot
from gpuyard.host.shell import Shell
from gpuyard.host.steps import setup_record
from gpuyard.host.user_scripts import read_scripts, run_scripts
from gpuyard.render.nodes import WantedNode
from gpuyard.waiting import Expired, Failure, Report, wait_for

# It is no kernel argument, so it cannot be taken for one.
_UNFINISHED = "(unfinished)"
# Fabric Manager starts well after sshd.
_SETTLING_SECONDS = 180
_MAY_PASS = ("driver-not-loaded", "fabric-manager-down")
_MENDED_BY_PACKAGES = (
    *_MAY_PASS,
    "nouveau-loaded",
    "driver-version",
    "driver-mismatch",
    "smi-missing",
    "toolkit-missing",
    "toolkit-version-mismatch",
)


class Setup:
    def __init__(
        self, shell: Shell, node: WantedNode, facts: Facts, due: Collection[str], route: Route, report: Report
    ) -> None:
        self._shell, self._node, self._facts, self._due, self._report = shell, node, facts, due, report
        self._route, self._recorded = route, dict(facts.prepared)
        self._installer, self._version, self._scripts = None, "", list[str]()
        if "packages" in due and node.setup.packages and facts.sudo_error is None:
            self._installer = Installer(shell, node, node.setup.packages, facts, observe_gpus(shell), route, report)

    def faults(self) -> Iterator[Fault]:
        """Before anything is changed. The stack of a host that is yet to be prepared is checked afterwards."""
        node, facts = self._node, self._facts
        if self._installer:
            yield from package_faults(node, self._installer.wanted, facts, self._installer.gpus)
        elif node.driver and not self._due and facts.claim is None and facts.sudo_error is None:
            yield from blocking_faults(node, observe_gpus(self._shell), joining=True)

    def stage(self) -> None:
        if self._due:
            self._scripts = read_scripts(self._node)
            self._shell.run("begin_setup.sh", mirror=UPLOADED_MIRROR)
        if self._installer:
            self._version = self._installer.stage(_UNFINISHED in self._recorded.get("packages", ""))

    def apply(self) -> None:
        wanted = setup_record(self._node)
        for part in (part for part in ("packages", "kernel_args", "scripts") if part in self._due):
            former = self._recorded.get(part, "").split()
            self._record(part, " ".join(dict.fromkeys([_UNFINISHED, *former, *wanted.get(part, "").split()])))
            if part == "packages" and self._installer:
                self._installer.install(self._version)
            elif part == "kernel_args":
                self._set_kernel_args(former)
            elif part == "scripts":
                run_scripts(self._shell, self._node, self._scripts, self._route, self._report)
            self._record(part, wanted.get(part, ""))

    def verify(self, boot: Boot, rebooted: bool) -> None:
        faults: list[Fault] = []
        joining = not (self._facts.claim and self._facts.claim.joined)

        def settling() -> str | None:
            faults[:] = blocking_faults(self._node, observe_gpus(self._shell), joining) if self._node.driver else []
            return faults[0].reason if rebooted and faults and faults[0].code in _MAY_PASS else None

        with suppress(Expired):
            wait_for("the driver", settling, _SETTLING_SECONDS, self._report, str)
        # An unfinished part is done again and may reboot, which a preview foretells only of a roll that prepares.
        may_redo, setup = joining or rebooted or bool(self._due), self._node.setup
        if may_redo and setup.packages and any(fault.code in _MENDED_BY_PACKAGES for fault in faults):
            self._record("packages", _UNFINISHED)
        if missing := Counter(setup.kernel_args) - Counter(boot.arguments):
            remedy = "Check that it boots through the GRUB of its own disk"
            if may_redo:
                self._record("kernel_args", f"{_UNFINISHED} {' '.join(setup.kernel_args)}")
            else:
                remedy += ", and raise its revision"
            faults.insert(0, Fault("kernel-args", f"it has booted without {' '.join(missing)}", remedy))
        if faults:
            raise Failure("\n".join(["the host is not fit for its GPUs:", *(f"- {fault}" for fault in faults)]))

    def _set_kernel_args(self, recorded: list[str]) -> None:
        wanted = self._node.setup.kernel_args
        former = [word for word in recorded if not word.startswith("(") and word not in wanted]
        self._report("setting its kernel arguments")
        self._shell.run("kernel_args.sh", seconds=600, wanted=" ".join(wanted), former=" ".join(former))

    def _record(self, part: str, text: str) -> None:
        self._recorded[part] = text
        write_file(self._shell, SETUP_FILE, "".join(f"{key} {its}\n" for key, its in self._recorded.items() if its))
