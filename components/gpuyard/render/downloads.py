"""The names and homes of the files that hosts fetch."""

from gpuyard.site.systems import Packaging

# By their folders in a mirror.
NVIDIA_REPOSITORIES = {
    "cuda": "https://developer.download.nvidia.com/compute/cuda/repos",
    "libnvidia-container": "https://nvidia.github.io/libnvidia-container",
}
SELINUX_REPOSITORY = "https://rpm.rancher.io/rke2/stable/common/centos/9/noarch"
SELINUX_KEY = "https://rpm.rancher.io/public.key"


def release_files(arch: str) -> tuple[str, str]:
    return f"rke2.linux-{arch}.tar.gz", f"sha256sum-{arch}.txt"


def repository_files(arch: str, packaging: Packaging) -> dict[str, str]:
    """A system's folders and keys in a mirror of NVIDIA's repositories; empty for what it does not use."""
    arm = arch == "arm64"
    cuda = packaging.distro and f"cuda/{packaging.distro}/{'sbsa' if arm else 'x86_64'}"
    toolkit = f"deb/{arch}" if packaging.manager == "apt" else f"rpm/{'aarch64' if arm else 'x86_64'}"
    return {
        "cuda_url": cuda,
        "cuda_key": cuda and f"{cuda}/{packaging.key}",
        "toolkit_url": f"libnvidia-container/stable/{toolkit}",
        "toolkit_key": "libnvidia-container/gpgkey",
    }
