"""How GPUs are shared: the operator's configs, each node's labels, and what it then advertises."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gpuyard.render.allocation import allocation_faults, dra_device, passed_through
from gpuyard.render.fingerprint import digest_of
from gpuyard.render.mig_layouts import Cuts, cuts_of
from gpuyard.render.operator import needs_our_release
from gpuyard.render.values import given_value
from gpuyard.site import Finding, Gpu, GpuOperatorSettings, Gpus, InstanceType, NodePool
from gpuyard.site.fields import Model, Passthrough
from gpuyard.site.findings import Place, some_of
from gpuyard.site.gpus import models_by_index
from gpuyard.site.labels import ALLOCATION_LABEL, ALLOCATION_LABELS, GPU_RESOURCE, MIG_LABEL, PLUGIN_LABEL
from gpuyard.site.mig import NO_MIG, dotted

# Tells our values of the two labels from someone else's.
OURS = "gpuyard-"
PLUGIN_CONFIG_MAP = "gpuyard-device-plugin"
MIG_CONFIG_MAP = "gpuyard-mig"
# Where a pool of existing nodes has its layout: they are all alike.
EACH_NODE = "*"
Strategy = Literal["single", "mixed"]
# By pool, and then by host or instance type.
Hardware = Mapping[str, Mapping[str, Sequence[Gpus]]]


class Layout(Model):
    labels: dict[str, str] = {}
    resources: dict[str, int] = {}

    @property
    def allocation(self) -> str:
        return self.labels.get(ALLOCATION_LABEL, "devicePlugin")

    @property
    def has_mig(self) -> bool:
        return MIG_LABEL in self.labels

    @property
    def has_mps(self) -> bool:
        return self.labels.get(PLUGIN_LABEL, "").startswith(f"{OURS}mps")


class Configs(Model):
    """Once there, a config stays: a node that waits for its turn, or is held, still names it."""

    strategy: Strategy | None = None
    plugin: dict[str, Passthrough] = {}
    mig: dict[str, list[Passthrough]] = {}

    def chart_values(self) -> dict[str, Any]:
        values: dict[str, Any] = {"mig": {"strategy": self.strategy}} if self.strategy else {}
        if self.plugin:
            values["devicePlugin"] = {"config": {"name": PLUGIN_CONFIG_MAP}}
        if self.mig:
            values["migManager"] = {"enabled": True, "config": {"name": MIG_CONFIG_MAP}}
        return values

    def config_maps(self, namespace: str) -> list[dict[str, Any]]:
        # The operator gives this layout to every capable node that names none.
        whole = {NO_MIG: [{"devices": "all", "mig-enabled": False}]}
        layouts = {"config.yaml": _text({"version": "v1", "mig-configs": whole | self.mig})} if self.mig else {}
        contents = {PLUGIN_CONFIG_MAP: {key: _text(each) for key, each in self.plugin.items()}, MIG_CONFIG_MAP: layouts}
        return [
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "data": data}
            for name, data in contents.items()
            if data
        ]


@dataclass(frozen=True)
class Sharing:
    configs: Configs
    # In the shape of the hardware.
    layouts: dict[str, dict[str, Layout]]
    findings: list[Finding]
    # Karpenter's pools, whose nodes are replaced and never changed.
    launched: frozenset[str]

    @property
    def shared_pools(self) -> tuple[str, ...]:
        return tuple(pool for pool, layouts in self.layouts.items() if any(each.labels for each in layouts.values()))


def hardware_of(
    pools: Mapping[str, NodePool], hosts: Mapping[str, tuple[str, Sequence[Gpus]]], types: Mapping[str, InstanceType]
) -> Hardware:
    """`hosts` has the pool and the cards of each."""
    hardware: dict[str, dict[str, Sequence[Gpus]]] = {}
    for name, pool in pools.items():
        if pool.gpu and pool.state == "present":
            listed = pool.karpenter.instance_types if pool.karpenter else ()
            hardware[name] = {each: types[each].gpus if each in types else () for each in sorted(listed)}
            hardware[name] |= {EACH_NODE: pool.nodes.gpus} if pool.nodes else {}
    for host, (name, cards) in sorted(hosts.items()):
        if name in hardware:
            hardware[name][host] = cards
    return hardware


def plan_sharing(
    pools: Mapping[str, NodePool],
    hardware: Hardware,
    settings: GpuOperatorSettings,
    before: Configs | None = None,
    mig_is_live: bool = False,
) -> Sharing:
    before, findings = before or Configs(), list[Finding]()
    gpus = {name: gpu for name in sorted(hardware) if (gpu := pools[name].gpu)}
    cuts: dict[str, dict[str, Cuts]] = {name: {} for name in gpus}
    for name, gpu in gpus.items():
        findings += _pool_faults(name, pools[name], gpu, hardware[name], settings)
        for unit, cards in hardware[name].items():
            cuts[name][unit] = cuts_of(gpu.mig, models_by_index(cards), _place(name, "mig"), findings) if cards else []
    wants_mig = any(any(its) for units in cuts.values() for its in units.values())
    strategy = _strategy(gpus, cuts, settings, None if wants_mig and not mig_is_live else before.strategy, findings)
    configs = Configs(strategy=strategy, plugin=dict(before.plugin), mig=dict(before.mig))
    layouts = {
        name: {unit: _layout(gpu, hardware[name][unit], its, configs) for unit, its in cuts[name].items()}
        for name, gpu in gpus.items()
    }
    for name in (name for name in gpus if pools[name].karpenter):
        if len({json.dumps(layout.labels) for layout in layouts[name].values()}) > 1 and not findings:
            reason = "its instance types need different MIG layouts, and a NodePool has one set of labels"
            findings.append(Finding(_place(name, "mig"), reason, "Give each kind of machine a pool of its own"))
    for name in gpus if configs != Configs() else ():
        for key in sorted(pools[name].labels.keys() & {MIG_LABEL, PLUGIN_LABEL}):
            reason = "once a site shares GPUs, this label follows from each pool's sharing"
            findings.append(Finding(("nodePools", name, "labels", key), reason, "Say it under the pool's gpu"))
    launched = frozenset(name for name in gpus if pools[name].karpenter)
    return Sharing(configs, layouts, list({str(finding): finding for finding in findings}.values()), launched)


def _place(pool: str, key: str) -> Place:
    return ("nodePools", pool, "gpu", key)


def _pool_faults(
    name: str, pool: NodePool, gpu: Gpu, cards: Mapping[str, Sequence[Gpus]], settings: GpuOperatorSettings
) -> Iterator[Finding]:
    if not gpu.sharing:
        return
    place = _place(name, next(iter(gpu.sharing)))
    if settings.mode != "install":
        yield needs_our_release(place, settings)
    if gpu.allocation != "devicePlugin":
        yield from allocation_faults(_place(name, "allocation"), pool, gpu, cards)
    elif gpu.mps and len(gpu.sharing) > 1:
        yield Finding(_place(name, "mps"), "MPS works only on whole GPUs, and not beside time-slicing", "Keep one")
    if not pool.has_hosts and not (cards and all(cards.values())):
        remedy = "Give nodes.gpus" if pool.nodes else "List instanceTypes, and describe each in catalog.instanceTypes"
        yield Finding(place, "what the pool advertises follows from its cards, which are not known", remedy)
    if pool.karpenter and gpu.allocation == "devicePlugin":
        reason = "Karpenter learns what a shared node offers from a NodeOverlay, which it ignores by default"
        yield Finding(place, reason, "Turn its feature gate NodeOverlay on", severity="warning")


def _strategy(
    gpus: Mapping[str, Gpu],
    cuts: Mapping[str, Mapping[str, Cuts]],
    settings: GpuOperatorSettings,
    before: Strategy | None,
    findings: list[Finding],
) -> Strategy | None:
    """One for the whole cluster. It changes only when it must, since that renames every MIG device."""
    given = given_value(settings, "mig", "strategy")
    with_mps = [name for name, gpu in gpus.items() if gpu.mps]
    with_mig = {unit: (name, its) for name in cuts for unit, its in _named_units(name, cuts[name]) if any(its)}
    strategy: Strategy | None
    if with_mps or given == "single":
        strategy = "single"
    else:
        strategy = "mixed" if given == "mixed" else before or ("mixed" if with_mig else None)
    uneven = {unit: pool for unit, (pool, its) in with_mig.items() if not all(its) or len(set().union(*its)) > 1}
    if strategy == "single" and uneven:
        reason = f"{some_of(sorted(uneven))} mixes profiles or whole GPUs, which needs the cluster's MIG strategy mixed"
        if with_mps:
            remedy = f"MPS cannot start under that: use timeSlicing in {some_of(with_mps)}, or one profile on all GPUs"
            findings += [Finding(_place(pool, "mig"), reason, remedy) for pool in sorted(set(uneven.values()))]
        elif given:
            findings.append(Finding(("gpuOperator", "values", "mig", "strategy"), reason, "Remove it", given))
        else:
            strategy = "mixed"
    # A site that shares nothing leaves the chart's values to the user.
    return strategy if with_mps or with_mig or before else None


def _named_units(pool: str, cuts: Mapping[str, Cuts]) -> list[tuple[str, Cuts]]:
    return [(f"the pool {pool}" if unit == EACH_NODE else f"{unit} in {pool}", its) for unit, its in cuts.items()]


def _layout(gpu: Gpu, cards: Sequence[Gpus], cuts: Cuts, configs: Configs) -> Layout:
    """Adds what it names to `configs`. A name holds a digest, because only a new label is acted on."""
    labels, resources = dict(ALLOCATION_LABELS[gpu.allocation]), Counter[str]()
    if gpu.allocation == "vfio":
        return Layout(labels=labels, resources=passed_through(cards))
    for cut in cuts:
        for profile, count in (cut or {"": 1}).items():
            named = profile and configs.strategy == "mixed"
            resource = f"nvidia.com/mig-{dotted(profile)}" if named else GPU_RESOURCE
            resources[dra_device(profile) if gpu.allocation == "dra" else resource] += count
    if any(cuts):
        entries: list[Passthrough] = [
            {"devices": [index], "mig-enabled": bool(cut), **({"mig-devices": dict(cut)} if cut else {})}
            for index, cut in enumerate(cuts)
        ]
        labels[MIG_LABEL] = f"{OURS}{digest_of(entries)}"
        configs.mig[labels[MIG_LABEL]] = entries
    shares = gpu.mps or gpu.time_slicing
    if shares and resources:
        method = "mps" if gpu.mps else "timeSlicing"
        listed = [{"name": name, "replicas": shares.replicas} for name in sorted(resources)]
        # Two turns on one GPU are not two GPUs.
        config: dict[str, Any] = {
            "version": "v1",
            "sharing": {method: {"failRequestsGreaterThanOne": True, "resources": listed}},
        }
        labels[PLUGIN_LABEL] = f"{OURS}{method}-{shares.replicas}-{digest_of(config)}"
        configs.plugin[labels[PLUGIN_LABEL]] = config
    factor = shares.replicas if shares else 1
    return Layout(labels=labels, resources={name: count * factor for name, count in sorted(resources.items())})


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)
