"""The README's site and commands, as they are written. test_demo.py runs `make demo`, and CI `make test`."""

import subprocess

import yaml

from gpuyard.kube.gpus import advertised
from gpuyard.lab.build import twin_of
from gpuyard.lab.overlay import overlaid
from support.docs import code_blocks
from support.sites import ROOT
from support.terminal import typed

UP_ARROW = "\x1b[A"


def test_your_own_hosts(host_tools, tmp_path):
    [file], [_, commands] = code_blocks("README.md", "yaml"), code_blocks("README.md", "sh")
    site, (setup, *rest) = yaml.safe_load(file)["config"]["gpuyard:site"], commands.splitlines()
    subprocess.run(setup, shell=True, cwd=ROOT, check=True)
    with twin_of(site, tmp_path / "lab", ROOT, host_tools) as lab:
        path = lab.project / file.splitlines()[0].removeprefix("# ")
        path.write_text(yaml.safe_dump({"config": {"gpuyard:site": overlaid(site)}}))
        answers = [("Passphrase: ", "a passphrase\n"), ("Do you want to perform this update?", f"{UP_ARROW}\r")]
        said = typed(lab, "\n".join(rest), answers)

        assert "3 to join" in said
        assert advertised(lab.get("node", "gpu-01", "--context=ams1")) == 8
