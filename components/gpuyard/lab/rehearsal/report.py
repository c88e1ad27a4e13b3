"""What a rehearsal has found, as text and as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from gpuyard.cli.table import table
from gpuyard.kube.api import Object, labels_of
from gpuyard.kube.gpus import advertised
from gpuyard.lab.rehearsal.placement import Placement, short_name
from gpuyard.lab.rehearsal.watch import Comparison
from gpuyard.site.findings import one_line, some_of
from gpuyard.site.labels import KIND_LABEL, POOL_LABEL


@dataclass(frozen=True)
class NodeRow:
    name: str
    pool: str
    kind: str
    gpus: int
    gone: bool

    @classmethod
    def of(cls, node: Object, gone: bool) -> "NodeRow":
        labels = labels_of(node)
        pool = labels.get(POOL_LABEL, "(server)" if "node-role.kubernetes.io/control-plane" in labels else "-")
        kind = "karpenter" if "karpenter.sh/nodepool" in labels else labels.get(KIND_LABEL, "existing")
        return cls(short_name(node), pool, kind, advertised(node), gone)


@dataclass(frozen=True)
class Sample:
    hosts: int
    of: int


@dataclass
class Report:
    # What is there instead, by key.
    overlaid: dict[str, str] = field(default_factory=dict)
    sample: Sample | None = None
    # Why it stopped, if it did.
    error: str | None = None
    # None unless a change was applied.
    change: list[Comparison] | None = None
    nodes: list[NodeRow] = field(default_factory=list)
    workloads: list[Placement] = field(default_factory=list)
    real: list[str] = field(default_factory=list)
    simulated: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        agrees = all(each.agrees for each in self.change or ())
        return self.error is None and agrees and all(each.ok for each in self.workloads)

    def as_json(self) -> dict[str, Any]:
        change = None if self.change is None else [asdict(each) | {"agrees": each.agrees} for each in self.change]
        return {"ok": self.ok} | asdict(self) | {"change": change}

    def as_text(self) -> str:
        return "\n\n".join(self._blocks())

    def _blocks(self) -> Iterator[str]:
        if self.nodes:
            rows = ((n.name + " (gone)" * n.gone, n.pool, n.kind, n.gpus) for n in self.nodes)
            yield table([("NODE", "POOL", "KIND", "GPUS"), *rows])
        if self.change is not None:
            yield _change(self.change)
        if self.workloads:
            yield _workloads(self.workloads, {node.name: node.pool for node in self.nodes})
        if self.overlaid:
            keys: dict[str, list[str]] = {}
            for key, instead in self.overlaid.items():
                keys.setdefault(instead, []).append(key)
            yield "\n".join(["Overlaid:", *(f"  {', '.join(its)}: {instead}" for instead, its in keys.items())])
        if sample := self.sample:
            yield (
                f"Sampled: {sample.hosts} of {sample.of} hosts, with every server and each kind of worker. "
                "So there is less room for pods than on the site; --sample raises that."
            )
        if self.real:
            yield f"Real: {'; '.join(self.real)}.\nSimulated: {'; '.join(self.simulated)}."
        yield f"error: {self.error}" if self.error else "The rehearsal passed." if self.ok else "The rehearsal failed."


def _change(rows: list[Comparison]) -> str:
    if not rows:
        return "As planned, no node was disturbed."
    lines = [("NODE", "PLANNED", "SEEN", "")]
    for row in rows:
        planned = [*row.planned, *(f"perhaps {each}" for each in row.possible if each not in row.planned)]
        lines.append((row.node, ", ".join(planned) or "-", ", ".join(row.seen) or "-", "" if row.agrees else "DIFFERS"))
    return table(lines)


def _workloads(placements: list[Placement], pool_of: dict[str, str]) -> str:
    rows, reasons = [("WORKLOAD", "STATUS", "POOL", "NODES")], []
    for each in placements:
        status = f"{each.pending} of {each.pending + len(each.nodes)} pending" if each.pending else each.status
        nodes = [node + f" ({count})" * (count > 1) for node, count in Counter(each.nodes).items()]
        pools = sorted({pool_of.get(node, "-") for node in each.nodes})
        rows.append((one_line(each.workload), status, ", ".join(pools) or "-", some_of(nodes) or "-"))
        reasons += [one_line(f"{each.workload}: {why}") for why in each.why]
    return "\n".join([table(rows), *([""] if reasons else []), *reasons])
