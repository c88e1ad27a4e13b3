"""The lab's copy of the Pulumi project: the same program, with a backend, plugins and logins of its own."""

import os
import shutil
import sys
from pathlib import Path

from gpuyard.cli.new_project import PROGRAM
from gpuyard.lab.tools import PACK_HOST, SCRIPTS, Tools, plugin_folder

HOME = "tmp"


def write_project(folder: Path, source: Path, tools: Tools) -> None:
    for name in PROGRAM:
        (folder / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, folder / "project" / name)
    (folder / "project" / ".venv").symlink_to(sys.prefix)
    for name in ("project/stacks", "state", "bin", HOME):
        (folder / name).mkdir()
    for name, program in tools.programs.items():
        (folder / "bin" / name).symlink_to(program)
    (folder / "bin" / "gpuyard").symlink_to(Path(sys.prefix) / "bin" / "gpuyard")
    if PACK_HOST in tools.programs:
        (folder / "pack-host/bin").mkdir(parents=True)
        (folder / "pack-host/bin/python").symlink_to(tools.programs[PACK_HOST])
        settings = folder / "project/policies/PulumiPolicy.yaml"
        settings.write_text(settings.read_text().replace("../.venv", "../../pack-host"))
    for name, program_or_none in {"kubernetes": tools.kubernetes_plugin, "command": tools.command_plugin}.items():
        plugin = plugin_folder(folder / "pulumi", name) / f"pulumi-resource-{name}"
        plugin.parent.mkdir(parents=True)
        if program_or_none:
            plugin.symlink_to(program_or_none)
        else:
            shutil.copy(SCRIPTS / "command_plugin.sh", plugin)
            plugin.chmod(0o755)


def environment(folder: Path) -> dict[str, str]:
    """None of the user's accounts, clusters or proxies."""
    kept = {key: value for key, value in os.environ.items() if key in ("TERM", "LANG", "USER", "NO_COLOR")}
    return kept | {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}:/usr/sbin:/sbin",
        "HOME": str(folder / HOME),
        "KUBECONFIG": str(folder / "kubeconfig"),
        "GPUYARD_LAB_PYTHON": sys.executable,
        "GOGC": "300",  # spends memory to save time
        "PULUMI_HOME": str(folder / "pulumi"),
        "PULUMI_BACKEND_URL": f"file://{folder / 'state'}",
        "PULUMI_CONFIG_PASSPHRASE": "lab",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
