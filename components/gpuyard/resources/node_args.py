"""What the components that join hosts all take, and how that is a site."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuyard.resources.run import Secrets
from gpuyard.site import GpuOperatorSettings, Hardening, Mirror, Mirrors, NodePool, Proxy, Registry, Rke2, Site, Ssh


@dataclass(frozen=True, kw_only=True)
class NodeArgs:
    rke2: Rke2
    ssh: Ssh = field(default_factory=Ssh)
    mirror: Mirror | None = None
    packages_mirror: Mirror | None = None
    offline: bool = False
    registries: Mapping[str, Registry] = field(default_factory=dict)
    ca_files: Sequence[str] = ()
    proxy: Proxy | None = None
    hardening: Hardening = field(default_factory=Hardening)
    secrets: Secrets = field(default_factory=dict)


def as_site(name: str, args: NodeArgs, **own: Any) -> Site:
    """`own` are the keys that only this component has."""
    return Site(
        name=name,
        rke2=args.rke2,
        ssh=args.ssh,
        mirrors=Mirrors(rke2=args.mirror, nvidia_packages=args.packages_mirror),
        offline=args.offline,
        registries=dict(args.registries),
        ca_files=tuple(args.ca_files),
        proxy=args.proxy,
        hardening=args.hardening,
        gpu_operator=GpuOperatorSettings(mode="none"),
        **own,
    )


def node_args_of(site: Site, secrets: Secrets) -> dict[str, Any]:
    """The way back."""
    alike = {
        key: getattr(site, key) for key in ("rke2", "ssh", "offline", "registries", "ca_files", "proxy", "hardening")
    }
    return alike | {"mirror": site.mirrors.rke2, "packages_mirror": site.mirrors.nvidia_packages, "secrets": secrets}


def pools_of_hosts(pools: Mapping[str, NodePool]) -> dict[str, NodePool]:
    """One that names no source any more may have hosts that are to leave."""
    return {name: pool for name, pool in pools.items() if pool.has_hosts or not pool.sources}
