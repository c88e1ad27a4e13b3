"""Each tool's variables, brought to one vocabulary: the keys of RKE2's config.yaml."""

from pathlib import Path

from gpuyard.cli.importing.draft import NO_COUNTERPART
from gpuyard.cli.importing.reading import as_list, documents
from gpuyard.cli.importing.variables import Given, Variables, flag, unreadable
from gpuyard.site import SiteError
from gpuyard.site.rke2_keys import SERVER_KEYS
from gpuyard.site.yaml_text import as_map

Settings = dict[str, list[Given]]

# Of several variables for a key, a list takes all, and any other key the last.
_VARIABLES = {
    "advertise-address": "advertise_address",
    "agent-token": "rke2_agent_token",
    "bind-address": "bind_address rke2_bind_address",
    "cluster-cidr": "kube_pods_subnet rke2_cluster_cidr",
    "cluster-domain": "rke2_cluster_domain",
    "cni": "kube_network_plugin rke2_cni",
    "data-dir": "rke2_data_path",
    "debug": "rke2_debug",
    "disable": "rke2_disable",
    "disable-cloud-controller": "rke2_disable_cloud_controller",
    "disable-kube-proxy": "disable_kube_proxy",
    "etcd-snapshot-schedule-cron": "rke2_etcd_snapshot_schedule",
    "ingress-controller": "rke2_ingress_controller",
    "kube-apiserver-arg": "rke2_kube_apiserver_args",
    "kube-controller-manager-arg": "rke2_kube_controller_manager_arg",
    "kube-proxy-arg": "rke2_kube_proxy_arg",
    "kube-proxy-extra-mount": "rke2_kube_proxy_extra_mount",
    "kube-scheduler-arg": "rke2_kube_scheduler_arg",
    "kubelet-arg": "rke2_kubelet_arg",
    "node-external-ip": "node_external_ip",
    "node-ip": "ip node_ip",
    "node-label": "node_labels k8s_node_label rke2_node_labels",
    "node-name": "node_name rke2_node_name",
    "node-taint": "node_taints rke2_node_taints",
    "profile": "rke2_cis_profile",
    "selinux": "rke2_selinux",
    "service-cidr": "kube_service_addresses rke2_service_cidr",
    "snapshotter": "rke2_snapshotter",
    "tls-san": "supplementary_addresses_in_ssl_keys rke2_additional_sans",
    "token": "rke2_token",
}
_CONFIG_MAPS = ("rke2_config", "cluster_rke2_config", "group_rke2_config", "host_rke2_config")
_S3 = "rke2_etcd_snapshot_s3_options"


def settings_of(variables: Variables, role: str) -> Settings:
    found = [(key, given) for key, names in _VARIABLES.items() for given in map(variables.take, names.split()) if given]
    # Each of these reaches only the hosts of its role, wherever it is set.
    taints = {each: variables.take(f"rke2_{each}_node_taints") for each in ("server", "agent")}[role]
    options = {each: variables.take(f"rke2_{each}_options") for each in ("server", "agent")}[role]
    found += [("node-taint", taints)] if taints else []
    for given in filter(None, [*map(variables.take, _CONFIG_MAPS), *_options(variables, options)]):
        if not isinstance(given.value, dict):
            variables.skip(given.key, unreadable(given.value) or "it does not hold keys of RKE2's config")
        found += [(str(key), Given(f"{given.key}.{key}", value)) for key, value in as_map(given.value).items()]
    if isinstance(variables.values.get(_S3), dict) and (s3 := variables.take(_S3)):
        found.append(("etcd-s3", Given(_S3, True)))
        for key, value in s3.value.items():
            found.append((f"etcd-s3-{str(key).removeprefix('s3_').replace('_', '-')}", Given(f"{_S3}.{key}", value)))
    settings: Settings = {}
    for written, given in found:
        key = written.removesuffix("+")
        if key not in SERVER_KEYS:
            variables.skip(given.key, NO_COUNTERPART)
        elif given.value not in (None, "", [], {}):
            settings[key] = [*settings.get(key, []), given] if SERVER_KEYS[key] == "list" else [given]
    return settings


def _options(variables: Variables, given: Given | None) -> list[Given]:
    """lablabs.rke2 pastes each entry into config.yaml as a line."""
    if given is None:
        return []
    found = []
    for entry in as_list(given.value):
        if isinstance(entry, str):
            key, _, value = entry.partition(": ")
            try:
                templated = key in SERVER_KEYS and unreadable(value)
                entry = {key: value} if templated else documents(entry, Path(given.key), variables.draft)[0]
            except (SiteError, IndexError):
                pass
        found.append(Given(given.key, entry))
    return found


def items_of(settings: Settings, key: str) -> list[Given]:
    return [Given(given.key, item) for given in settings.pop(key, []) for item in as_list(given.value)]


def endpoint_of(variables: Variables) -> dict[str, object]:
    """Empty if the variables name none."""
    values = variables.values
    names = ("rke2_api_private_ip", "rke2_api_ip", "rke2_kubernetes_api_server_host", "kubernetes_api_server_host")
    addresses = [variables.take(name) for name in names]
    if "address" in as_map(values.get("loadbalancer_apiserver")) and (lb := variables.take("loadbalancer_apiserver")):
        addresses.append(Given(f"{lb.key}.address", lb.value["address"]))
        variables.draft.note("RKE2 needs the balancer to forward ports 9345 and 6443 to the servers.")
    switches = [variables.take(name) for name in ("rke2_ha_mode_kubevip", "kube_vip_enabled")]
    vip = any(given and flag(given.value) for given in switches)
    addresses += [variables.take("kube_vip_address")] if vip else []
    addresses.append(variables.take("apiserver_loadbalancer_domain_name"))
    ha, keepalived = variables.take("rke2_ha_mode"), variables.take("rke2_ha_mode_keepalived")
    if ha and flag(ha.value) and not vip and (keepalived is None or flag(keepalived.value)):
        variables.skip(
            ha.key, "gpuyard does not run keepalived; keep it running, or set rke2.endpoint.vip in its place"
        )
    texts = [variables.text(given) for given in addresses if given]
    endpoint: dict[str, object] = {"address": texts[0], "aliases": texts[1:]} if texts else {}
    if vip:
        interface = variables.text(variables.take("rke2_interface", "kube_vip_interface"))
        endpoint["vip"] = {"interface": interface} if interface else True
        variables.draft.note("rke2.endpoint.vip runs gpuyard's own kube-vip. Leave it out to adopt a running cluster.")
    return endpoint
