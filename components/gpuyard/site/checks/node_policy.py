"""Checks of the site's keys that decide RKE2 settings for every node."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from gpuyard.site.authorities import authority_faults
from gpuyard.site.checks.passthrough import rke2_configs
from gpuyard.site.driver_proxy import lacks_proxy
from gpuyard.site.findings import Finding, Place, suggest
from gpuyard.site.model import Site
from gpuyard.site.offline import EVERY_OTHER
from gpuyard.site.rke2 import release_of

_INGRESS_CHOICE_SINCE = (1, 30, 3)
_NGINX_DEPRECATED_SINCE = (1, 36)


def ingress_controller(site: Site) -> Iterator[Finding]:
    if not (site.rke2 and (ingress := site.rke2.ingress)):
        return
    place, chosen, release = ("rke2", "ingress", "controller"), ingress.controller, release_of(site.rke2.version)
    if site.existing_cluster:
        yield Finding(place[:2], "the servers decide this, and they are someone else's", "Remove it")
    elif chosen and release < _INGRESS_CHOICE_SINCE:
        yield Finding(place, "RKE2 has only ingress-nginx before v1.30.3", "Remove it, or raise rke2.version", chosen)
    elif chosen == "ingress-nginx" and release >= _NGINX_DEPRECATED_SINCE:
        yield Finding(place, "it gets no more fixes", "Move to traefik", chosen, "warning")
    elif chosen == "none" and ingress.pool:
        yield Finding((*place[:2], "pool"), "there is no controller to place", "Remove one of the two", ingress.pool)
    for at, value in _written(site, "ingress-controller") if chosen else ():
        if _words(value) != [chosen]:
            remedy = "Remove it; or, to run two controllers, remove rke2.ingress.controller"
            yield Finding(at, f"it contradicts rke2.ingress.controller, {chosen}", remedy, value)
    for at, value in _written(site, "disable"):
        if f"rke2-{chosen}" in _words(value):
            yield Finding(at, "it contradicts rke2.ingress.controller", "Remove it, or choose none there", value)


def ingress_pool(site: Site) -> Iterator[Finding]:
    if not (site.rke2 and site.rke2.ingress and (name := site.rke2.ingress.pool)) or site.existing_cluster:
        return
    place, pool = ("rke2", "ingress", "pool"), site.node_pools.get(name)
    if pool is None:
        yield Finding(place, "there is no such pool", suggest(name, site.node_pools), name)
    elif pool.state == "absent":
        yield Finding(place, "this pool leaves, and nothing would answer", "Name a pool that stays", name)
    elif pool.karpenter:
        reason = "the controller is a DaemonSet, for which Karpenter launches no node"
        yield Finding(place, reason, "Name a pool of hosts or machines", name)
    elif (source := pool.hosts or pool.machines) and source.replicas == 0:
        yield Finding(place, "this pool has no node, so nothing answers", "Raise its replicas", name, "warning")


def private_network(site: Site) -> Iterator[Finding]:
    yield from authority_faults(site.ca_files)
    if site.proxy and site.proxy.user and lacks_proxy(site.operator, site.node_pools.values()):
        reason = "the operator's driver container needs the proxy too, and its values would show this login"
        remedy = "Put http_proxy and https_proxy in a Secret, and name that in gpuOperator.values.driver.secretEnv"
        yield Finding(("proxy", "user"), reason, remedy, severity="warning")
    for at, value in _written(site, "private-registry") if site.registries else ():
        yield Finding(at, "RKE2 would read this file, and not the site's registries", "Remove one of the two", value)
    logins = {re.sub(r":\d+$", "", name).lower(): name for name, each in site.registries.items() if each.user}
    for name, registry in site.registries.items():
        place = ("registries", name)
        if registry.user and name == EVERY_OTHER:
            reason = "containerd takes a login only under the name of the host that asks for it"
            yield Finding((*place, "user"), reason, "Move the login to an entry with the mirror's own name")
        if registry.rewrite and not registry.mirrors:
            yield Finding((*place, "rewrite"), "only what is pulled from a mirror is renamed", "Give it mirrors")
        for index, mirror in enumerate(registry.mirrors):
            at, url = (*place, "mirrors", index), urlsplit(mirror)
            own = site.registries.get(url.netloc)
            if url.path and "v2" not in url.path.split("/"):
                reason = "containerd takes this path for the root of the API, and adds no /v2"
                yield Finding(at, reason, f"For a project of that registry, write /v2{url.path}", mirror, "warning")
            elif own and own.user and url.scheme == "http":
                yield Finding(at, "its password would be sent in the clear", "Use https", mirror, "warning")
            elif registry.user and name != EVERY_OTHER and not own:
                reason = f"the login of {name} is not sent to its mirror"
                yield Finding(at, reason, f"If it is the mirror's, move it under {url.netloc}", mirror, "warning")
            elif not own and (near := logins.get(str(url.hostname))):
                reason = f"the login of {near} is not sent to it, since containerd compares the port and the case too"
                yield Finding(at, reason, f"If it is this mirror's, move it under {url.netloc}", mirror, "warning")


def hardening(site: Site) -> Iterator[Finding]:
    given = site.hardening
    if given.secrets_encryption is False:
        reason = "RKE2 always encrypts Secrets, whatever its config says"
        yield Finding(("hardening", "secretsEncryption"), reason, "Remove it, or write true")
    elif given.secrets_encryption and site.existing_cluster:
        reason = "the servers decide this, and they are someone else's"
        yield Finding(("hardening", "secretsEncryption"), reason, "Remove it")
    for at, value in _written(site, "protect-kernel-defaults") if given.cis else ():
        if value is False:
            yield Finding(at, "RKE2 does not start with this under hardening.cis", "Remove it", value)
    for name, service in site.inference_services.items() if given.cis else ():
        if service.namespace == "default":
            reason = "under hardening.cis, RKE2 closes this namespace to the ingress controller and to Prometheus"
            place = ("inferenceServices", name, "namespace")
            yield Finding(place, reason, "Use another, or add a NetworkPolicy", service.namespace, "warning")
    for at, value in _written(site, "data-dir") if given.selinux else ():
        reason, remedy = "RKE2's SELinux policy labels only its usual folder", "Mount the disk at /var/lib/rancher/rke2"
        if value != "/var/lib/rancher/rke2":
            yield Finding(at, reason, remedy, value, "warning")
    if given.selinux and site.cni == "calico":
        reason, remedy = "Calico needs a policy of its own where SELinux is on", "Put calico-selinux on those hosts"
        yield Finding(("hardening", "selinux"), reason, remedy, given.selinux, "warning")


def firewall(site: Site) -> Iterator[Finding]:
    given = site.hardening
    others = site.existing_cluster or any(pool.karpenter for pool in site.node_pools.values())
    if given.node_networks and given.firewall != "manage":
        yield Finding(("hardening", "nodeNetworks"), "only a managed firewall uses it", "Set firewall: manage")
    elif given.firewall == "manage" and site.rke2 and others and not given.node_networks:
        reason = "the cluster has nodes whose addresses the site does not know, and it may keep them out"
        remedy = "List their networks in hardening.nodeNetworks"
        yield Finding(("hardening", "firewall"), reason, remedy, given.firewall, "warning")
    if given.firewall == "manage" and site.rke2:
        for at, value in _written(site, "cluster-cidr"):
            if set(_words(value)) - {site.rke2.pod_cidr}:
                reason = "the managed firewall lets only podCidr's IP version through"
                yield Finding(at, reason, "Admit the other with a policy of your own", value, "warning")


def overlay_ports(site: Site) -> Iterator[Finding]:
    in_a_cloud = any(provider.openstack for provider in site.machine_providers.values())
    if site.rke2 and site.cni == "other" and (site.hardening.firewall == "manage" or in_a_cloud):
        reason = "without it no port of the pod network is opened, and pods on other nodes cannot reach ours"
        remedy = "Name the cluster's, or open its ports with rules of your own"
        yield Finding(("existingCluster", "cni"), reason, remedy, severity="warning")


def without_nodes(site: Site) -> Iterator[Finding]:
    given = {"registries": site.registries, "caFiles": site.ca_files, "hardening": site.hardening.model_fields_set}
    for key in (key for key, value in given.items() if value and site.existing_cluster and not site.rke2):
        reason = "gpuyard sets up none of this cluster's nodes, so they do not get it"
        yield Finding((key,), reason, "Have their owner set it", severity="warning")


def _written(site: Site, key: str) -> Iterator[tuple[Place, Any]]:
    """Wherever a passthrough gives this key of RKE2's."""
    for place, config in rke2_configs(site).items():
        for spelling in (key, f"{key}+"):
            if spelling in config:
                yield (*place, spelling), config[spelling]


def _words(value: object) -> list[str]:
    return [word.strip() for item in (value if isinstance(value, list) else [value]) for word in str(item).split(",")]
