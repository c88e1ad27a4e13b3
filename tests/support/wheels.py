"""What a wheel of gpuyard must hold."""

from support.sites import ROOT

_PACKAGES = ("components/gpuyard", "policies/gpuyard_policies")


def packaged_files():
    """By their paths in site-packages. With those that git ignores, since a build leaves those out."""
    files = (file for package in _PACKAGES for file in (ROOT / package).rglob("*") if file.is_file())
    return {
        str(file.relative_to(ROOT)).partition("/")[2]: file.read_bytes()
        for file in files
        if not any(part == "__pycache__" or part.endswith("_cache") for part in file.relative_to(ROOT).parts)
    }
