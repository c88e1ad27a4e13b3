"""The site's proxy, for what our scripts download."""

from collections.abc import Mapping
from typing import TypedDict
from urllib.parse import urlsplit

from gpuyard.render.networks import contains, networks_in
from gpuyard.render.nodes import WantedNode
from gpuyard.render.private_network import proxy_url


class Route(TypedDict, total=False):
    """The values that a script's `through_proxy` reads."""

    proxy: str
    direct: str


def route_of(node: WantedNode, secrets: Mapping[str, str]) -> Route:
    if (proxy := node.network.proxy) is None:
        return {}
    # apt, and curl before 7.86, know no ranges, so a mirror in one is named by itself.
    urls = (mirror.url for mirror in (node.artifacts, node.setup.mirror) if mirror and mirror.url)
    mirrors, ranges = networks_in(str(urlsplit(url).hostname) for url in urls), networks_in(proxy.bypass)
    direct = [*proxy.bypass, "127.0.0.1", *(str(each.network_address) for each in mirrors if contains(ranges, each))]
    return {"proxy": proxy_url(proxy, secrets.__getitem__), "direct": ",".join(dict.fromkeys(direct))}
