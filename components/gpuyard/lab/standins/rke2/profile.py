"""What RKE2 requires and does under its CIS profile, and of its registries' file."""

import grp
import json
import pwd
import ssl
import subprocess
from pathlib import Path

import yaml

from .config import ETC, Config, Fatal

_KERNEL = {"vm.overcommit_memory": 1, "vm.panic_on_oom": 0, "kernel.panic": 10, "kernel.panic_on_oops": 1}
_KUBELET = {"kernel.keys.root_maxkeys": 1000000, "kernel.keys.root_maxbytes": 25000000}
_EXEMPT = ["kube-system", "compliance-operator-system", "tigera-operator"]


def require_profile(role: str, config: Config) -> None:
    profile = config.text("profile")
    if profile not in ("", "cis", "etcd"):
        raise Fatal("invalid value provided for --profile flag")
    if profile == "cis":
        for key, expected in (_KERNEL | _KUBELET).items():
            # The host's stand-in, since /proc/sys is this machine's.
            if (value := int(subprocess.check_output(["sysctl", "-n", key]))) != expected:
                raise Fatal(f"invalid kernel parameter value {key}={value} - expected {expected}")
        if config.values.get("protect-kernel-defaults") is False:
            raise Fatal("--protect-kernel-defaults must be true when using --profile=cis")
    if profile and role == "server":
        try:
            pwd.getpwnam("etcd"), grp.getgrnam("etcd")
        except KeyError:
            raise Fatal("missing required: unknown user or group etcd") from None


def admission_config(config: Config) -> list[str]:
    """The API server's flag for it, if any."""
    if config.text("profile") != "cis":
        return []
    security = {
        "apiVersion": "pod-security.admission.config.k8s.io/v1",
        "kind": "PodSecurityConfiguration",
        "defaults": dict.fromkeys(("enforce", "audit", "warn"), "restricted"),
        "exemptions": {"namespaces": _EXEMPT},
    }
    head = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration"}
    file = ETC / "rke2-pss.yaml"
    file.write_text(json.dumps(head | {"plugins": [{"name": "PodSecurity", "configuration": security}]}))
    return [f"--admission-control-config-file={file}"]


def read_registries(config: Config) -> None:
    """No image is pulled here, but RKE2 needs the file and its CAs to pull its own runtime."""
    file = Path(config.text("private-registry", str(ETC / "registries.yaml")))
    try:
        document = (yaml.safe_load(file.read_text()) if file.exists() else None) or {}
        for settings in (document.get("configs") or {}).values():
            if ca_file := ((settings or {}).get("tls") or {}).get("ca_file"):
                ssl.create_default_context(cafile=ca_file)
    except (yaml.YAMLError, AttributeError) as error:
        raise Fatal(f"failed to load private registry configuration from {file}: {error}") from None
