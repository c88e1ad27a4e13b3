"""Whether a request goes through the unit's proxy, as Go decides it. Python's own rules know no ranges."""

import os
from contextlib import suppress
from ipaddress import ip_address, ip_network


def bypass_if_listed(host: str) -> None:
    entries = os.environ.get("NO_PROXY", "").split(",")
    os.environ["no_proxy"] = host if any(_matches(host, entry) for entry in entries if entry) else ""


def _matches(host: str, entry: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry)
    return host == entry or host.endswith(entry if entry.startswith(".") else f".{entry}")
