"""One host's files with no boot and no SSH, to run our real scripts on in a moment."""

import os
from pathlib import Path

from gpuyard.host.checks import refuse
from gpuyard.host.claim import CLAIM_FILE, Claim
from gpuyard.host.facts import observe
from gpuyard.host.proxy import route_of
from gpuyard.host.reboot import current_boot
from gpuyard.host.setup import Setup
from gpuyard.host.shell import Shell
from gpuyard.host.steps import decide
from gpuyard.host.user_scripts import with_script_digests
from gpuyard.lab.driver_files import write_files
from gpuyard.lab.hardware import write_host
from support.hosts import files_of
from support.own_hosts import SCRIPTS
from support.sites import edited, local, rendered

POOL = "nodePools.training"
SWITCH = {"vendor": "0x10de\n", "device": "0x22a3\n", "class": "0x068000\n"}
SECURE_BOOT = {"sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c": "\6\0\0\0\1"}
CLAIM = Claim(cluster="local", node="gpu-01", role="agent", joined=True)
MEMBER = {CLAIM_FILE[1:]: CLAIM.model_dump_json()}


class UnbootedHost:
    """The host gpu-01 of the local stack, with these edits."""

    def __init__(self, tools, folder, edits):
        self.login = []
        self.folder, self.root, self._image = folder, folder / "root", tools.host_image
        self.environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        self._site = local({"hosts.gpu-01.gpus.count": 2})
        self.edit(edits)
        write_host(folder, rendered(self._site).site.hosts["gpu-01"], self.node.driver)
        for name in ("work", "mounted", "root/sys/bus/pci/devices"):
            (folder / name).mkdir(parents=True)
        self.put({"opt/lab/cmdline": ""})
        self.record("systemctl")
        self.shell = Shell(self, None)
        self.boot()

    def command(self, remote):
        spaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        return [*spaces, "bash", SCRIPTS / "enter_unbooted_host.sh", self._image, self.folder, *self.login, *remote]

    def edit(self, edits):
        self._site, faults = edited(self._site, edits), []
        self.node = with_script_digests(rendered(self._site).nodes, faults)["gpu-01"]
        assert faults == []

    def run(self, line):
        return self.shell.run(SCRIPTS / "run.sh", command=line)

    def put(self, files):
        write_files(self.root, files)

    def plug_in(self, facts):
        write_files(self.folder / "pci/0000:20:00.0", facts)

    def boot(self):
        self.run("rm -f /run/gpuyard-reboot; /opt/lab/kernel")

    def drop_root(self):
        self.login = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
        self.shell = Shell(self, None)

    def record(self, *programs, **answers):
        recorder = (SCRIPTS / "recorder.sh").read_text()
        self.put({f"usr/local/sbin/{name}": recorder for name in (*programs, *answers)})
        self.put({f"answers/{name}": text for name, text in answers.items()})

    def calls(self, *programs):
        lines = Path(self.root / "calls").read_text().splitlines()
        return [line for line in lines if line.split()[0] in programs]

    def staged(self):
        facts = observe(self.shell, self.node, {})
        setup = Setup(self.shell, self.node, facts, self.due(facts), route_of(self.node, {}), print)
        refuse(setup.faults())
        setup.stage()
        return setup

    def due(self, facts=None):
        return decide(self.node, facts or observe(self.shell, self.node, {}), files_of(self.node)).prepare

    def prepare(self):
        """As the runner does. Returns whether that took a reboot."""
        setup = self.staged()
        setup.apply()
        if rebooted := current_boot(self.shell).reboot_due:
            self.boot()
        setup.verify(current_boot(self.shell), rebooted=False)
        return rebooted
