"""Checks of the values that are passed through to NVIDIA's charts. Helm ignores a key that a chart does not have."""

from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from gpuyard.site.fields import Passthrough
from gpuyard.site.findings import Finding, Place, closest, suggest

_OPERAND = "args enabled env hostNetwork image imagePullPolicy imagePullSecrets repository resources version"
# The operator's chart from v25.10 to v26.7. What lies in a section without keys is not looked into.
_SECTIONS = {
    "ccManager": f"{_OPERAND} defaultMode",
    "cdi": "default enabled nriPluginEnabled",
    "clusterPolicy": "deployCR",
    "daemonsets": "annotations labels podSecurityContext priorityClassName rollingUpdate tolerations updateStrategy",
    "dcgm": f"{_OPERAND} hostPort",
    "dcgmExporter": f"""{_OPERAND} annotations config enablePodLabels enablePodUID hostPID hpcJobMapping
        podLabelAllowlistRegex service serviceMonitor""",
    "devicePlugin": f"{_OPERAND} config mps",
    "draDriver": f"{_OPERAND} computeDomains featureGates gpus",
    "driver": f"""{_OPERAND} certConfig kernelModuleConfig kernelModuleType licensingConfig livenessProbe manager
        nvidiaDriverCRD rdma readinessProbe repoConfig secretEnv startupProbe upgradePolicy useOpenKernelModules
        usePrecompiled virtualTopology""",
    "gpuCluster": "deployCR",
    "hostPaths": "driverInstallDir kubeletRootDir rootFS",
    "kataManager": f"{_OPERAND} config",
    "mig": "strategy",
    "migManager": f"{_OPERAND} config gpuClientsConfig",
    "nfd": "enabled nodefeaturerules",
    "operator": f"""{_OPERAND} affinity annotations cleanupCRD defaultRuntime initContainer labels logging nodeSelector
        priorityClassName runtimeClass tolerations upgradeCRD use_ocp_driver_toolkit""",
    "platform": "openshift",
    "psa": "enabled",
    "sandboxWorkloads": "defaultWorkload enabled mode",
    "toolkit": f"{_OPERAND} installDir",
    "validator": f"{_OPERAND} cuda driver plugin toolkit vfioPCI vgpuDevices vgpuManager",
    "vfioManager": f"{_OPERAND} driverManager",
    "vgpuDeviceManager": f"{_OPERAND} config",
    "vgpuManager": f"{_OPERAND} driverManager kernelModuleConfig",
    **dict.fromkeys(
        ("gdrcopy", "gds", "gfd", "kataSandboxDevicePlugin", "nodeStatusExporter", "sandboxDevicePlugin"), _OPERAND
    ),
    **dict.fromkeys(("extraObjects", "fullnameOverride", "global", "nameOverride", "node-feature-discovery"), ""),
}
_WITH_A_SWITCH = ("nvidiaDriverCRD", "rdma", "serviceMonitor")
_DRA_SECTIONS = """
    allowDefaultNamespace altProcDevices controller featureGates fullnameOverride global gpuResourcesEnabledOverride
    image imagePullSecrets kubeletPlugin logVerbosity nameOverride namespaceOverride nvidiaCDIHookPath nvidiaDriverRoot
    resourceApiVersion resources selectorLabelsOverride serviceAccount webhook
"""
_IGNORED = "the chart has no such value, and would ignore it"
_LOOK_IT_UP = "`helm show values` lists them"


def operator_values(values: Passthrough, newer: bool) -> Iterator[Finding]:
    """`newer` is for a release that may have keys which came after this list."""
    for section, settings in values.items():
        place = ("gpuOperator", "values", section)
        if section not in _SECTIONS:
            yield Finding(place, _IGNORED, _remedy(section, _SECTIONS), severity="warning" if newer else "error")
        elif isinstance(settings, dict) and (keys := _SECTIONS[section].split()):
            yield from _inside(settings, keys, place, newer)
            for key in (key for key in _WITH_A_SWITCH if key in keys):
                if isinstance(inner := settings.get(key), dict):
                    switches = {name: value for name, value in inner.items() if _slip_for(name, ["enabled"])}
                    yield from _inside(switches, ["enabled"], (*place, key), newer)


def dra_values(values: Passthrough) -> Iterator[Finding]:
    return _inside(values, _DRA_SECTIONS.split(), ("gpuOperator", "dra", "values"), newer=False)


def _inside(values: Passthrough, keys: Collection[str], place: Place, newer: bool) -> Iterator[Finding]:
    """Templates read some keys that a chart's values do not list, so only a slip of the pen is refused."""
    for key, value in values.items():
        if key == "enabled" and key in keys and isinstance(value, str):
            yield Finding((*place, key), "Helm takes any text for true", "Write true or false, without quotes", value)
        elif key in keys:
            continue
        elif "." in key or _slip_for(key, keys):
            yield Finding((*place, key), _IGNORED, _remedy(key, keys), severity="warning" if newer else "error")
        else:
            reason = "gpuyard does not know this value, and the chart may ignore it"
            yield Finding((*place, key), reason, f"Check its name; {_LOOK_IT_UP}", severity="warning")


def _slip_for(key: str, keys: Collection[str]) -> bool:
    match = closest(key, keys)
    return match is not None and SequenceMatcher(None, key.lower(), match.lower()).ratio() >= 0.85


def _remedy(key: str, keys: Collection[str]) -> str:
    if "." in key:
        return "Nest the keys, as in {mig: {strategy: mixed}}"
    if key == "gpu-operator":
        return "Move what is under it up one level: only a parent chart needs this key"
    return suggest(key, keys, f"Remove it; {_LOOK_IT_UP}")
