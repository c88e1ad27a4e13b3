"""The real engine refuses an offline site's downloads."""

from gpuyard.lab.build import empty_lab
from support.sites import ROOT, local
from support.stacks import must_fail, pulumi


def test_a_preview_names_every_download_without_a_mirror(tools, tmp_path):
    with empty_lab(tmp_path / "lab", ROOT, tools) as lab:
        (lab.project / "rke2/v1.35.7+rke2r1").mkdir(parents=True)
        lab.configure("local", local({"offline": True, "mirrors.rke2.path": "rke2"}))
        said = must_fail(pulumi(lab, "preview"))
    for part in ("helm.ngc.nvidia.com", "charts.example.com", "nvcr.io", "kernel headers", "rke2-images-cilium"):
        assert part in said
