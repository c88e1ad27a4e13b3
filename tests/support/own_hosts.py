"""A user's own hosts in place of the lab's: their network, their Pulumi and kubectl, a throwaway stack."""

import io
import os
import shlex
import shutil
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gpuyard.host.shell import open_shell
from gpuyard.lab.twin import Lab
from gpuyard.waiting import Failure
from support.sites import ROOT

SCRIPTS = Path(__file__).with_name("scripts")


class OwnHosts(Lab):
    patience = 4 * 3600

    def __init__(self, folder, shells):
        super().__init__(folder, None)
        self._shells = shells
        self.environment = os.environ | {
            "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}",
            "KUBECONFIG": str(folder / "kubeconfig"),
            "PULUMI_BACKEND_URL": f"file://{folder / 'state'}",
            "PULUMI_CONFIG_PASSPHRASE": "stories",
        }

    def entered(self, command):
        return ["env", f"--chdir={self.project}", *map(str, command)]

    def on_host(self, host, *command, stdin="", check=True):
        line = shlex.join(command) + ("" if check else " || true")
        return self._shells[host].run(SCRIPTS / "run.sh", payload=io.BytesIO(stdin.encode()), seconds=900, command=line)


@contextmanager
def own_hosts(site, folder):
    """The logins stay open throughout, to reach a host that plays dead."""
    if missing := [program for program in ("pulumi", "kubectl") if not shutil.which(program)]:
        raise Failure(f"the stories need {' and '.join(missing)} on PATH.")
    for name in ("project/stacks", "state"):
        (folder / name).mkdir(parents=True)
    for name in ("Pulumi.yaml", "__main__.py"):
        shutil.copy(ROOT / name, folder / "project")
    (folder / "project/.venv").symlink_to(sys.prefix)
    (folder / "controllers.log").touch()
    with ExitStack() as logins:
        shells = {name: logins.enter_context(open_shell(host.login(site.ssh), {})) for name, host in site.hosts.items()}
        for shell in shells.values():
            shell.require_root()
        yield OwnHosts(folder, shells)
