"""The commands of the README and the first site, as written. test_demo.py runs `make demo`, and CI `make test`."""

import re
import subprocess
from contextlib import contextmanager

import yaml

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from gpuyard.lab.workloads import eventually
from support.docs import code_blocks
from support.sites import ROOT
from support.terminal import typed

UP_ARROW = "\x1b[A"
ANSWERS = [("Passphrase: ", "a passphrase\n"), ("Do you want to perform this update?", f"{UP_ARROW}\r")]


@contextmanager
def following(files, commands, folder, tools):
    """The files are saved as their first lines say; the site gets the lab's login and mirrors."""
    documents = {text.splitlines()[0].removeprefix("# "): yaml.safe_load(text) for text in files}
    config = documents["stacks/Pulumi.ams1.yaml"]["config"]
    config["gpuyard:site"] = overlaid(config["gpuyard:site"])
    with twin_of(config["gpuyard:site"], folder / "lab", ROOT, tools) as lab:
        for name, document in documents.items():
            (lab.project / name).write_text(yaml.safe_dump(document))
        yield lab, typed(lab, commands, ANSWERS)


def test_the_readmes_own_hosts(host_tools, tmp_path):
    setup, commands = code_blocks("README.md", "sh")[1].split("\n", 1)
    subprocess.run(setup, shell=True, cwd=ROOT, check=True)
    with following(code_blocks("README.md", "yaml"), commands, tmp_path, host_tools) as (lab, said):
        assert "3 to join" in said
        assert advertised(lab.get("node", "gpu-01", "--context=ams1")) == 8


def test_a_first_site(host_tools, tmp_path):
    page = "docs/first-site.md"
    # A lab cannot hold another.
    commands = re.sub(r"gpuyard rehearse .*", "", "".join(code_blocks(page, "sh")))
    with following(code_blocks(page, "yaml"), commands, tmp_path, host_tools) as (lab, said):
        assert "6 to join" in said
        assert not re.search(r"(?<!, 0 )warning", said), said
        eventually(lab, "the job has a node", lambda: any("nodeName" in p["spec"] for p in lab.get("pods")["items"]))
