"""The site's proxy for the operator's driver container, which downloads kernel headers as it starts."""

from collections.abc import Iterable
from typing import Any

from gpuyard.site.addons import GpuOperatorSettings
from gpuyard.site.offline import Proxy
from gpuyard.site.pools import NodePool


def lacks_proxy(settings: GpuOperatorSettings, pools: Iterable[NodePool]) -> bool:
    """Values that give it a proxy, or a Secret that may hold one, are left as they are."""
    driver = settings.values.get("driver", {})
    if not (isinstance(driver, dict) and isinstance(variables := driver.get("env", []), list)):
        return False
    names = [str(each.get("name")).upper() for each in variables if isinstance(each, dict)]
    given = driver.get("secretEnv") or driver.get("usePrecompiled") or any(name.endswith("_PROXY") for name in names)
    builds = any(pool.gpu and pool.gpu.driver.source == "operator" for pool in pools)
    return settings.mode == "install" and builds and not given


def through_proxy(settings: GpuOperatorSettings, proxy: Proxy | None, pools: Iterable[NodePool]) -> GpuOperatorSettings:
    """No node's network is in its list, since a change of it restarts every driver. A login would be in the open."""
    if proxy is None or proxy.user or not lacks_proxy(settings, pools):
        return settings
    direct = ",".join(sorted({"localhost", "127.0.0.1", ".svc", *proxy.bypass}))
    ours = {"HTTP_PROXY": proxy.url, "HTTPS_PROXY": proxy.url, "NO_PROXY": direct}
    variables = [{"name": each, "value": value} for name, value in ours.items() for each in (name, name.lower())]
    driver: Any = settings.values.get("driver", {})
    values = settings.values | {"driver": driver | {"env": [*driver.get("env", []), *variables]}}
    return settings.model_copy(update={"values": values})
