"""Kubeconfig documents: a server's own made fit for use elsewhere, and merged into a user's."""

import base64
import json
from datetime import datetime
from typing import Any

import yaml

from gpuyard.waiting import Failure

_SECTIONS = ("clusters", "users", "contexts")


def for_site(admin: str, name: str, server: str) -> str:
    """RKE2's admin kubeconfig calls everything `default` and points at 127.0.0.1."""
    try:
        original = yaml.safe_load(admin)
        cluster, user = original["clusters"][0]["cluster"] | {"server": server}, original["users"][0]["user"]
    except (yaml.YAMLError, LookupError, TypeError):
        raise Failure("the server's /etc/rancher/rke2/rke2.yaml is not a kubeconfig") from None
    return yaml.safe_dump(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
    )


def expiry(kubeconfig: str) -> datetime:
    """Of the client certificate."""
    from cryptography import x509  # slow to import, and few tasks need it

    chain = base64.b64decode(yaml.safe_load(kubeconfig)["users"][0]["user"]["client-certificate-data"])
    return x509.load_pem_x509_certificate(chain).not_valid_after_utc


def merged(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    """Their document with our entries. Their current context stays, and so does a namespace that they chose."""
    result = {"apiVersion": "v1", "kind": "Config"} | theirs
    for section in _SECTIONS:
        entries = {entry["name"]: entry for entry in theirs.get(section) or ()}
        for entry in ours[section]:
            if section == "contexts" and entry["name"] in entries:
                entry = entry | {"context": (entries[entry["name"]].get("context") or {}) | entry["context"]}
            entries[entry["name"]] = entry
        result[section] = list(entries.values())
    return result | {"current-context": theirs.get("current-context") or ours["current-context"]}


def other_cluster_named_alike(theirs: dict[str, Any], ours: dict[str, Any]) -> bool:
    """Whether merging would overwrite the way into some other cluster."""
    name, cluster = ours["clusters"][0]["name"], ours["clusters"][0]["cluster"]
    named = {s: [e[s[:-1]] or {} for e in theirs.get(s) or () if e["name"] == name] for s in _SECTIONS}
    if not named["clusters"]:
        return bool(named["users"] or named["contexts"])
    same = any(named["clusters"][0].get(key) == cluster.get(key) for key in ("server", "certificate-authority-data"))
    return not same or any(context.get("cluster") != name for context in named["contexts"])


def argocd_secret(kubeconfig: dict[str, Any]) -> dict[str, Any]:
    """Applied in Argo CD's own namespace, it registers the cluster."""
    name, cluster, user = (
        kubeconfig["current-context"],
        kubeconfig["clusters"][0]["cluster"],
        kubeconfig["users"][0]["user"],
    )
    tls = {
        "caData": cluster["certificate-authority-data"],
        "certData": user["client-certificate-data"],
        "keyData": user["client-key-data"],
    }
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"cluster-{name}", "labels": {"argocd.argoproj.io/secret-type": "cluster"}},
        "stringData": {"name": name, "server": cluster["server"], "config": json.dumps({"tlsClientConfig": tls})},
    }
