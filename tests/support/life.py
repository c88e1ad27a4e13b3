"""One cluster to tell stories about: in the lab, or on the hosts of the site in $GPUYARD_STORY_SITE."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from gpuyard.lab.build import twin_of
from gpuyard.lab.mirror import write_rke2_release
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.rehearsal.watch import starts
from gpuyard.lab.workloads import nodes_by_name
from gpuyard.site.gpus import card_count
from gpuyard.site.source import read_site
from gpuyard.waiting import Failure
from support.own_hosts import SCRIPTS, OwnHosts, own_hosts
from support.sites import REMOVE, ROOT, edited, rendered
from support.stacks import gpuyard, has_rke2, must, up

OWN_SITE = os.environ.get("GPUYARD_STORY_SITE")
STACK = "stories"
SERVERS = ["cp-1", "cp-2", "cp-3"]
GPUS = ["gpu-01", "gpu-02", "gpu-03"]
TRAINING = "nodePools.training"
UPGRADE = os.environ.get("GPUYARD_STORY_UPGRADE") or "v1.35.8+rke2r1"


class Life:
    def __init__(self, lab, site):
        self.lab, self.site = lab, site
        self.version, self.vip = site["rke2"]["version"], site["rke2"]["endpoint"]
        self.addresses = {name: host["address"] for name, host in site["hosts"].items()}
        self.cards = card_count(rendered(site).site.hosts[GPUS[0]].gpus)

    def edit(self, edits):
        self.site = edited(self.site, edits)
        self.lab.configure(STACK, self.site)

    def up(self, edits):
        self.edit(edits)
        return self._with_kubeconfig(up(self.lab))

    def gpuyard(self, verb, *arguments, stdin=""):
        return self._with_kubeconfig(gpuyard(self.lab, verb, STACK, *arguments, stdin=stdin))

    def _with_kubeconfig(self, outcome):
        if isinstance(self.lab, OwnHosts):
            gpuyard(self.lab, "kubeconfig", STACK, "--force")
        return outcome

    def versions(self):
        return {name: node["status"]["nodeInfo"]["kubeletVersion"] for name, node in nodes_by_name(self.lab).items()}

    def cordoned(self):
        return {name for name, node in nodes_by_name(self.lab).items() if node["spec"].get("unschedulable")}

    def starts(self, hosts):
        return {host: starts(self.lab, host) for host in hosts}

    def etcd_members(self, server="cp-2"):
        """By address: RKE2 adds a random ending to their names."""
        listed = self._script(server, "etcd_members.sh", server)
        names = {address: name for name, address in self.addresses.items()}
        return sorted(names[line.split(", ")[3].split("/")[2].rpartition(":")[0]] for line in listed.splitlines())

    def kill(self, host):
        self._script(host, "play_dead.sh", self.vip["address"])

    def rebuild(self, host):
        self._script(host, "come_back_blank.sh", self.vip["address"])

    def _script(self, host, name, *arguments):
        return self.lab.on_host(host, "bash", "-c", (SCRIPTS / name).read_text(), name, *arguments)

    @contextmanager
    def watched(self):
        """Afterwards, the list holds each set of nodes that were out together."""
        servers = json.dumps({name: self.addresses[name] for name in SERVERS})
        command = self.lab.entered([sys.executable, ROOT / "tests/lab/programs/watch_disruption.py", servers])
        seen, pipe = [], subprocess.PIPE
        with subprocess.Popen(command, env=self.lab.environment, stdin=pipe, stdout=pipe, text=True) as watcher:
            watcher.stdout.readline()
            yield seen
            seen += [set(json.loads(line)) for line in watcher.communicate()[0].splitlines()]


def story_site():
    given = read_site(Path(OWN_SITE or ROOT / "tests/lab/story_site.yaml")).document
    # The stories take this address off the hosts, and only for a virtual IP is it checked to be none of theirs.
    assert given["rke2"].get("endpoint", {}).get("vip"), "the stories need a free address as the endpoint, with vip"
    gpus = {"gpu": {}} if given["hosts"][GPUS[0]].get("gpus") else {}
    training = {"hosts": {"selector": {"use": "training"}, "replicas": 2}, "taints": ["team=research:NoSchedule"]}
    roles = {
        # With a name and tokens of its own, it can never take over a cluster that is in use.
        "name": STACK,
        "gpuOperator.mode": "install",
        "rke2.token": None,
        "rke2.agentToken": None,
        "controlPlane": {"hosts": {"names": SERVERS}},
        "nodePools": {"default": {"hosts": {"names": ["app-1"]}}, "training": training | gpus},
    }
    return edited(given, roles | {f"hosts.{host}.labels.use": "training" for host in GPUS})


@contextmanager
def new_life(request, folder, edits):
    """It starts with the first server's own address as its endpoint."""
    site = story_site()
    if OWN_SITE:
        place = own_hosts(rendered(site).site, folder)
    else:
        place, site = twin_of(site, folder, ROOT, request.getfixturevalue("host_tools")), overlaid(site)
    with place as lab:
        life = Life(lab, edited(site, {"rke2.token": REMOVE, "rke2.agentToken": REMOVE}))
        if not OWN_SITE:
            write_rke2_release(lab.folder / "mirror/rke2", UPGRADE)
        assert [host for host in life.addresses if has_rke2(lab, host)] == [], "these hosts have an RKE2 already"
        try:
            must(life.up({"rke2.endpoint": {"address": life.addresses["cp-1"]}} | edits))
            yield life
        finally:
            for host in life.addresses if OWN_SITE else ():
                try:
                    life.rebuild(host)
                except Failure as failure:
                    print(f"{host} was not wiped: {failure}", file=sys.stderr)
