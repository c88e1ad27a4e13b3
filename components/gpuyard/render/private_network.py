"""How a node reaches what is outside the cluster: its registries, the CAs that it trusts, and its proxy."""

from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, urlsplit

from gpuyard.render.networks import covering
from gpuyard.site import Proxy, Registry, Site
from gpuyard.site.authorities import authorities
from gpuyard.site.fields import Model
from gpuyard.site.offline import EVERY_OTHER, Login

Secret = Callable[[str], str]

REGISTRIES_FILE = "/etc/rancher/rke2/registries.yaml"
CA_FILE = "/etc/rancher/rke2/gpuyard-ca.pem"
PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
# containerd looks a login up by the host that it connects to.
_DOCKER_HUB = ("docker.io", "registry-1.docker.io")


class PrivateNetwork(Model):
    registries: dict[str, Registry] = {}
    # As PEM.
    authorities: str = ""
    # Its `bypass` is the whole list.
    proxy: Proxy | None = None


def private_network(site: Site, reached: Iterable[str]) -> PrivateNetwork:
    """`reached` are the addresses and names in the cluster that the node connects to."""
    return reaching(PrivateNetwork(registries=site.registries, authorities=authorities(site.ca_files)), site, reached)


def reaching(network: PrivateNetwork, site: Site, reached: Iterable[str]) -> PrivateNetwork:
    """The same for another node, without reading the CAs again."""
    proxy = site.proxy and site.proxy.model_copy(update={"bypass": no_proxy(site, reached)})
    return network.model_copy(update={"proxy": proxy})


def no_proxy(site: Site, reached: Iterable[str]) -> tuple[str, ...]:
    """It names ranges and no node, so that it stays the same while hosts come and go."""
    given, reached = site.proxy.bypass if site.proxy else (), set(reached)
    provided = sorted(provider.network.cidr for provider in site.machine_providers.values())
    entries = {"localhost", "127.0.0.0/8", "::1", ".svc", *given}
    entries |= {*covering(reached, [*(each for each in given if "/" in each), *_PRIVATE_RANGES, *provided])}
    entries |= {name for name in reached if not covering([name], ())}
    if rke2 := site.rke2:
        servers = rke2.config | (site.control_plane.rke2.config if site.control_plane else {})
        domain = given_domain if isinstance(given_domain := servers.get("cluster-domain"), str) else "cluster.local"
        entries |= {rke2.pod_cidr, rke2.service_cidr, f".{domain}"}
    return tuple(sorted(entries))


def proxy_url(proxy: Proxy, secret: Secret) -> str:
    login = f"{quote(proxy.user, safe='')}:{quote(_password(proxy, secret), safe='')}@" if proxy.user else ""
    return proxy.url.replace("://", f"://{login}", 1)


def proxy_environment(proxy: Proxy, secret: Secret) -> dict[str, str]:
    url = proxy_url(proxy, secret)
    return dict(zip(PROXY_VARIABLES, (url, url, ",".join(proxy.bypass)), strict=True))


def registries_document(network: PrivateNetwork, secret: Secret) -> dict[str, Any]:
    """RKE2's registries.yaml."""
    mirrors: dict[str, Any] = {}
    configs: dict[str, dict[str, Any]] = {}
    for name, registry in network.registries.items():
        if registry.mirrors or not registry.user:
            itself = [] if name == EVERY_OTHER else [f"https://{name}"]
            given = {"endpoint": list(registry.mirrors) or itself, "rewrite": registry.rewrite}
            mirrors[name] = {key: value for key, value in given.items() if value}
        if name != EVERY_OTHER and EVERY_OTHER in network.registries and not (registry.mirrors or registry.user):
            # RKE2 drops an entry with only defaults, and the mirrors of every other registry would then serve it.
            configs[name] = {"tls": {}}
        for host in (_DOCKER_HUB if name in _DOCKER_HUB else (name,)) if registry.user else ():
            configs[host] = {"auth": {"username": registry.user, "password": _password(registry, secret)}}
    urls = (urlsplit(url) for registry in network.registries.values() for url in registry.mirrors)
    logins = [host for host, config in configs.items() if "auth" in config]
    secure = {url.netloc for url in urls if url.scheme == "https"}.union(logins) - {EVERY_OTHER, *_DOCKER_HUB}
    for host in secure if network.authorities else ():
        configs.setdefault(host, {})["tls"] = {"ca_file": CA_FILE}
    return {key: value for key, value in {"mirrors": mirrors, "configs": configs}.items() if value}


def _password(login: Login, secret: Secret) -> str:
    """One that was piped into `pulumi config` may end with a line break."""
    return secret(login.password.secret).rstrip("\r\n") if login.password else ""
