"""The files that make a host an RKE2 node."""

from collections.abc import Callable, Mapping
from typing import Any

from gpuyard.render.firewall import RULE_FILES, SET_FILES, rule_files, set_files
from gpuyard.render.hardening import CIS_SYSCTLS, SYSCTL_FILE, HostHardening
from gpuyard.render.json_text import as_json
from gpuyard.render.kube_vip import kube_vip_manifests
from gpuyard.render.merging import with_secrets
from gpuyard.render.nodes import WantedNode
from gpuyard.render.private_network import (
    CA_FILE,
    REGISTRIES_FILE,
    PrivateNetwork,
    proxy_environment,
    registries_document,
)
from gpuyard.site.labels import kubelet_may_set
from gpuyard.site.rke2 import Role

CONFIG_FILE = "/etc/rancher/rke2/config.yaml"
# RKE2 reads labels and taints only when the node first registers, so this file may change under a live node.
REGISTRATION_FILE = "/etc/rancher/rke2/config.yaml.d/50-gpuyard-registration.yaml"

# A file without it is someone else's.
MARK = "Written by gpuyard. Change the site, not this file."
_HEADER = f"# {MARK}\n"


def chart_values_file(node: WantedNode) -> str:
    return f"{node.data_dir}/server/manifests/gpuyard-chart-values.yaml"


def kube_vip_file(node: WantedNode) -> str:
    return f"{node.data_dir}/server/manifests/gpuyard-kube-vip.yaml"


def manifest_files(node: WantedNode) -> tuple[str, ...]:
    return chart_values_file(node), kube_vip_file(node)


def environment_file(role: Role) -> str:
    return f"/etc/default/rke2-{role}"


def startup_paths(role: Role) -> tuple[str, ...]:
    return REGISTRIES_FILE, CA_FILE, environment_file(role), SYSCTL_FILE, *RULE_FILES


def policy_paths(role: Role) -> tuple[str, ...]:
    """All that a private network or hardening may put on a host."""
    return *startup_paths(role), *SET_FILES.values()


def startup_files(
    role: Role, network: PrivateNetwork, hardening: HostHardening, secret: Callable[[str], str]
) -> dict[str, str]:
    """Content by path, for root alone. Like the config's, a change of these takes a restart."""
    files = {}
    if network.registries:
        files[REGISTRIES_FILE] = _file_text(registries_document(network, secret))
    if network.authorities:
        files[CA_FILE] = _HEADER + network.authorities
    if network.proxy:
        files[environment_file(role)] = _assignments(proxy_environment(network.proxy, secret))
    if hardening.cis:
        files[SYSCTL_FILE] = _assignments(CIS_SYSCTLS)
    return files | (_marked_xml(rule_files(hardening.rules)) if hardening.rules else {})


def startup_settings(node: WantedNode) -> dict[str, str]:
    """What only a restart applies, beside the config. Secrets count by their names."""
    files = startup_files(node.role, node.network, node.hardening, str)
    return files | ({"firewalld": "off"} if node.hardening.firewall == "disable" else {})


def settings(node: WantedNode) -> dict[str, Any]:
    """What only a restart applies. A running node knows the servers' own addresses, and no longer needs `server`."""
    return {key: value for key, value in node.config.items() if key != "server"}


def registration(node: WantedNode) -> dict[str, list[str]]:
    labels = [f"{key}={value}" for key, value in sorted(node.labels.items()) if kubelet_may_set(key)]
    return {"node-label": labels} | ({"node-taint": [str(taint) for taint in node.taints]} if node.taints else {})


def node_files(node: WantedNode, secret: Callable[[str], str]) -> dict[str, str]:
    """Content by path. A host's files are compared with these byte for byte, so the layout must never change."""
    files = {
        CONFIG_FILE: _file_text(with_secrets(node.config, secret)),
        REGISTRATION_FILE: _file_text(registration(node)),
    }
    if node.chart_values:
        charts = sorted(with_secrets(node.chart_values, secret).items())
        files[chart_values_file(node)] = _file_text(*(_chart_config(*chart) for chart in charts))
    if node.vip:
        files[kube_vip_file(node)] = _file_text(*kube_vip_manifests(node.endpoint, node.vip))
    if node.hardening.rules:
        files |= _marked_xml(set_files(node.hardening.rules))
    return files | startup_files(node.role, node.network, node.hardening, secret)


def _assignments(values: Mapping[str, str]) -> str:
    return _HEADER + "".join(f"{name}={value}\n" for name, value in values.items())


def _marked_xml(files: Mapping[str, str]) -> dict[str, str]:
    return {path: f"<!-- {MARK} -->\n{text}" for path, text in files.items()}


def _file_text(*documents: Mapping[str, Any]) -> str:
    return _HEADER + "---\n".join(map(_yaml, documents))


def with_settings(text: str, changed: Mapping[str, Any]) -> str:
    """Our config.yaml with these keys set, or left out for None, and nothing else changed."""
    lines = {line.partition(":")[0]: f"{line}\n" for line in text.removeprefix(_HEADER).split("\n") if line}
    lines |= {key: "" if value is None else _yaml({key: value}) for key, value in changed.items()}
    return _HEADER + "".join(line for _, line in sorted(lines.items()))


def _chart_config(chart: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChartConfig",
        "metadata": {"name": chart, "namespace": "kube-system"},
        "spec": {"valuesContent": as_json(values)},
    }


def _yaml(document: Mapping[str, Any]) -> str:
    """Values are JSON, which every YAML parser reads alike; plain `y` or `0644` they do not."""
    return "".join(f"{key}: {as_json(value)}\n" for key, value in sorted(document.items()))
