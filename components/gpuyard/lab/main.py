"""The gpuyard-lab command: the lab's tools, and a lab that was kept."""

import argparse
import signal
import sys
from pathlib import Path

from gpuyard.lab.tools import SCRIPTS, install_tools
from gpuyard.lab.twin import LAB_FOLDER, Lab
from gpuyard.site import SiteError
from gpuyard.site.source import project_folder
from gpuyard.waiting import Failure


def main() -> int:
    given = _parser(project_folder(Path.cwd()) / LAB_FOLDER).parse_args()
    folder = given.folder.resolve()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        if given.verb == "tools":
            install_tools()
        elif (lab := Lab.find(folder)) is None:
            print("No lab is running. `gpuyard rehearse SITE --keep` starts one.", file=sys.stderr)
            return int(given.verb == "run")
        elif given.verb == "down":
            lab.remove()
        else:
            signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the command
            host = ["bash", str(SCRIPTS / "on_host.sh"), given.host] if given.host else []
            return lab.attach(*host, *(given.command[given.command[:1] == ["--"] :] or ["bash", "--norc"]))
    except (Failure, SiteError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. Nothing of the lab is left running.", file=sys.stderr)
        return 130
    return 0


def _parser(folder: Path) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gpuyard-lab", description="A throwaway twin of a site on this machine.")
    parser.add_argument("--folder", type=Path, default=folder, help="where the lab keeps its files")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    verbs.add_parser("tools", help="fill the cache")
    run = verbs.add_parser("run", help="run a command, or a shell, in a lab that was kept")
    run.add_argument("--host", help="as root on this host")
    run.add_argument("command", nargs=argparse.REMAINDER)
    verbs.add_parser("down", help="end a lab that was kept")
    return parser
