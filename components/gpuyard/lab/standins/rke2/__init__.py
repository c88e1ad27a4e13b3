"""Stands in for the rke2 program. It runs on the lab's hosts, with Debian's Python and nothing of gpuyard's."""

import sys


def start(version: str) -> None:
    """The rest is compiled at each start, which the real program is not. A probe asks only for the version."""
    if sys.argv[1:] == ["--version"]:
        print(f"rke2 version {version} (stand-in)")
    else:
        from .main import main

        main(version)
