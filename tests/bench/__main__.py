"""`make bench`: the ratios of docs/speed.md. It exits 1 if one is missed."""

import argparse
import compileall
import os
import sys
import tempfile
from pathlib import Path

from bench import engine, offline, probes
from bench.measuring import Report
from support.sites import ROOT

PARTS = {"offline": offline.measure, "engine": engine.measure, "probes": probes.measure}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parts = parser.parse_args().parts or list(PARTS)
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}. Use {', '.join(PARTS)}")
    # As pip has done for Pulumi, and does for our wheel.
    for folder in ("components", "policies"):
        compileall.compile_dir(ROOT / folder, quiet=1)
    report = Report()
    for part in parts:
        print(f"\n== {part}: {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}", flush=True)
        with tempfile.TemporaryDirectory(prefix="gpuyard-bench-") as folder:
            PARTS[part](Path(folder), report)
    print(f"\n{report.summary()}")
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
