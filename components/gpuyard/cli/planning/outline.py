"""A report as headings, sentences and tables, for whichever format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpuyard.change.disruption import Disruption
from gpuyard.change.disruption.capacity import Capacity, PoolCapacity
from gpuyard.change.disruption.effect import SideEffect
from gpuyard.change.disruption.quorum import Quorum
from gpuyard.change.disruption.reasons import listed
from gpuyard.change.disruption.waves import NodeChange
from gpuyard.cli.planning.report import Report
from gpuyard.site.findings import some_of
from gpuyard.site.labels import GPU_RESOURCE

_MOST_NAMES = 12
_BY_OTHERS = {
    "evict": "evicts pods",
    "restart": "restarts RKE2",
    "replace": "replaces nodes",
    "delete": "deletes nodes",
}


@dataclass(frozen=True)
class Section:
    title: str
    # Without columns, each row is a line of text.
    columns: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


def headline(report: Report) -> str:
    """It holds only our own words and numbers."""
    parts = ["blocked, so `up` would not run"] if report.blocked else []
    if disruption := report.disruption:
        changes = [each for wave in disruption.waves for each in wave]
        verbs = {"join": "join", "leave": "leave", "drain": "drain", "restart": "restart", "reboot": "reboot"}
        for action, verb in (verbs | {"may-reboot": "perhaps reboot"}).items():
            if count := len({each.name for each in changes if action in each.actions}):
                parts.append(f"{count} to {verb}")
        if pools := {each.pool for each in disruption.side_effects}:
            parts.append(f"others disturb {len(pools)} pool{'s' * (len(pools) > 1)}")
        if disruption.quorum and not disruption.quorum.holds:
            parts.append("the API goes down")
        if not (changes or pools):
            parts.append("no node is disturbed" if report.resources or report.blocked else "no changes")
    if report.drift is not None:
        parts.append(f"{len(report.drifted)} drifted" if report.drifted else "no drift")
    return "; ".join(parts)


def sections(report: Report) -> list[Section]:
    notes = sorted(report.findings, key=lambda note: note.severity != "error")
    lines = [(f"{note.severity}: {note.message}" + (f" (rule {note.rule})" if note.rule else ""),) for note in notes]
    drift = [
        (f"{each.node}: {each.severity}: [{each.code}] {each.reason}. {each.remedy}.",) for each in report.drift or ()
    ]
    by_operation: dict[str, list[str]] = {}
    for each in report.resources:
        by_operation.setdefault(each.operation, []).append(each.name)
    resources = [(f"{len(names)} to {verb}: {some_of(names, _MOST_NAMES)}",) for verb, names in by_operation.items()]
    found = [
        *(_of_the_disruption(report.disruption) if report.disruption else ()),
        Section("Findings", (), lines),
        Section("Drift", (), drift),
        Section("Pulumi's resources", (), resources),
    ]
    return [section for section in found if section.rows]


def _of_the_disruption(disruption: Disruption) -> Iterator[Section]:
    rows = [row for number, wave in enumerate(disruption.waves, 1) for row in _grouped(str(number), wave)]
    rows += _grouped("-", disruption.in_place)
    rows += [("-", some_of(disruption.held, _MOST_NAMES), "", "none", "held")] if disruption.held else []
    yield Section("Nodes", ("Wave", "Nodes", "Pool", "Action", "Why"), rows)
    columns = ("Who", "Nodes", "Pool", "At once", "Why")
    yield Section("By others, outside the waves", columns, [_effect(each) for each in disruption.side_effects])
    yield Section("GPUs", ("Pool", "Before", "After", "Most offline"), [_pool(each) for each in disruption.pools])
    if any("provider" in each for each in disruption.sources.values()):
        sources = [(name, _source(**each)) for name, each in disruption.sources.items()]
        yield Section("Providers", ("Pool", "Nodes come from"), sources)
    yield Section("Quorum", (), [(_quorum(disruption.quorum),)] if disruption.quorum else [])


def _source(source: str, provider: str | None = None, platform: str | None = None) -> str:
    return f"{provider} ({platform})" if provider else source


def _grouped(wave: str, changes: Iterable[NodeChange]) -> list[tuple[str, ...]]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for each in changes:
        pool = "(server)" if each.role == "server" and not each.pool else str(each.pool)
        actions = ", ".join(each.actions) + ("" if each.certain else " if it differs")
        alike.setdefault((pool, actions, "; ".join(each.why)), []).append(each.name)
    return [(wave, some_of(names, _MOST_NAMES), *rest) for rest, names in alike.items()]


def _effect(effect: SideEffect) -> tuple[str, ...]:
    nodes = "all" if effect.nodes is None else some_of(effect.nodes, _MOST_NAMES)
    at_once = "all" if effect.at_once is None else str(effect.at_once)
    return f"{effect.by} {_BY_OTHERS[effect.action]}", nodes, effect.pool, at_once, effect.why


def _pool(pool: PoolCapacity) -> tuple[str, ...]:
    offline = "not known" if pool.most_gpus_offline is None else str(pool.most_gpus_offline)
    return pool.name, _capacity(pool.before), _capacity(pool.after), offline


def _capacity(capacity: Capacity) -> str:
    if capacity.gpus is None:
        return f"up to {capacity.gpu_limit}" if capacity.gpu_limit else "not known"
    whole = capacity.resources in ({}, {GPU_RESOURCE: capacity.gpus})
    return str(capacity.gpus) + ("" if whole else f", as {listed(capacity.resources)}")


def _quorum(quorum: Quorum) -> str:
    servers = f"Servers: {quorum.servers_before} before, {quorum.servers_after} after."
    if quorum.lost_with:
        return f"Lost: the API is down during the restart of {some_of(quorum.lost_with)}; pods run on. {servers}"
    return (
        f"Holds only while {some_of(quorum.relies_on)}, held, is up. {servers}"
        if quorum.relies_on
        else f"Holds. {servers}"
    )
