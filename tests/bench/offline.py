"""`gpuyard check` and `gpuyard render`."""

import sys
from pathlib import Path

import yaml

from bench.measuring import Run, medians
from support.large_sites import production_of
from support.sites import ROOT, SHARED

_SIZES = (100, 1000, 5000)


def measure(folder, report):
    files = {size: folder / f"{size}.yaml" for size in _SIZES}
    for size, file in files.items():
        file.write_text(yaml.safe_dump(production_of(size), default_flow_style=None))
    _small_sites(report)
    checks = medians({size: _gpuyard("check", file).seconds for size, file in files.items()}, 5)
    report.ratio("check, 1,000 hosts against 100", checks[1000], checks[100], 5)
    renders = {size: _gpuyard("render", file) for size, file in files.items()}
    times = medians({size: run.seconds for size, run in renders.items()}, 5)
    memory = {size: run.megabytes() for size, run in renders.items()}
    for size in _SIZES:
        print(f"{size} hosts: check {checks[size]:.2f} s; render {times[size]:.2f} s, {memory[size]:.0f} MB")
    for what, costs, unit in (("time", times, "ms"), ("memory", memory, "kB")):
        early, late = ((costs[more] - costs[fewer]) / (more - fewer) for fewer, more in ((100, 1000), (1000, 5000)))
        report.ratio(f"render, {what} for a host above 1,000 against one below", late * 1000, early * 1000, 1.3, unit)


def _small_sites(report):
    sites = {
        "production stack": ROOT / "stacks/Pulumi.production.yaml",
        "reference site": SHARED / "sites/reference.yaml",
    }
    timers = {name: _gpuyard("check", file).seconds for name, file in sites.items() if file.exists()}
    times = medians(timers | {"import": Run([sys.executable, "-c", "import pulumi"]).seconds}, 101)
    for name in sites:
        what = f"check, the {name} against `import pulumi`"
        if name in times:
            report.ratio(what, times[name], times["import"], 1.5)
        else:
            report.skip(what, "../shared is absent")


def _gpuyard(*arguments):
    return Run([Path(sys.executable).with_name("gpuyard"), *arguments])
