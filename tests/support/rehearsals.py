"""gpuyard rehearse, as a user runs it."""

import json
import subprocess
import sys

from support.sites import ROOT


def saved(site, file):
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(site))
    return file


def rehearse(folder, *arguments, through=(), env=None):
    command = [*through, f"{sys.prefix}/bin/gpuyard", "rehearse", *arguments, "--json", "--folder", folder / "lab"]
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    print(result.stderr)
    assert "Traceback" not in result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ok"])
    return report
