"""Every node and GPU is held to its peers and to its own earlier nights."""

import statistics
from collections.abc import Iterator, Sequence

from benchbase.analysis.fleet.evidence import Column, NodeReason, ReasonKind
from benchbase.analysis.fleet.gate import stops_a_gate
from benchbase.analysis.fleet.slowness import speeds
from benchbase.analysis.gate import DeviceId
from benchbase.analysis.peers import LEAST_SUSPECT, fallen_behind
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.direction import loss_in
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.text import shorten
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Finding
from benchbase.experiments.nightly.series import Runs, members
from benchbase.store.ledger import Against, Series, SlowNode, Trouble
from benchbase.store.request import Kind

# How many nights tell how a node varies.
_MOST_NIGHTS = 10
_FEWEST_NIGHTS = 3
_SLOW = (ReasonKind.SLOW, ReasonKind.LINK)
_Place = tuple[str, DeviceId]  # a node, and perhaps one of its GPUs
_Speeds = dict[_Place, list[float]]


def with_nodes(
    finding: Finding,
    run: Snapshot,
    series: Series,
    runs: Runs,
    *,
    accepted_night: Snapshot | None,
    min_effect: float,
) -> Finding:
    """Add the slow and the absent nodes to a benchmark's finding. Either makes it an alarm."""
    name = series.benchmark
    tonight = run.benchmarks[name]
    accepted = accepted_night.benchmarks[name] if accepted_night else None
    recent = _results(series.baseline[-_MOST_NIGHTS:], name, runs)
    anchors = _results(series.anchors, name, runs) + _before_they_left(run, name, recent, runs)
    slow_nodes = _each_once(
        [
            *_against_own_nights(tonight, anchors, recent, min_effect),
            *_against_peers(tonight, accepted),
            *_not_mended(tonight, series.alarm.nodes if series.alarm else ()),
        ]
    )
    finding = replace(finding, nodes=slow_nodes, lagging_nodes=_lagging(tonight, slow_nodes))
    if tonight.status is not Status.OK or finding.verdict is Trouble.HARDWARE:
        return finding
    # An accepted absence ends when the node has come back.
    back = {node for night in recent for node in _nodes_of(night)}
    excused = set(accepted.absent) - back if accepted else set()
    absent = [node for node in tonight.absent if node not in excused]
    if run.request.each_node:
        absent += _no_longer_asked_for(tonight, series, runs)
    if not slow_nodes and not absent:
        return finding
    return replace(
        finding,
        verdict=Trouble.WORSE if slow_nodes or finding.is_alarm else Trouble.FAILED,
        detail=f"{_describe(slow_nodes, absent)}; the fleet gave {finding.detail}",
        suspect=finding.suspect or bool(slow_nodes),
        absent_nodes=absent,
    )


def _results(night_names: Sequence[str], benchmark: str, runs: Runs) -> list[Measured]:
    return [night.benchmarks[benchmark] for night in members(night_names, benchmark, runs)]


def _each_once(slow_nodes: Sequence[SlowNode]) -> list[SlowNode]:
    """Keep the first of those that are about the same metric of the same node, GPU or link."""
    distinct: dict[object, SlowNode] = {}
    for slow in slow_nodes:
        distinct.setdefault((slow.node, slow.metric, slow.device, slow.is_link and slow.peer), slow)
    return list(distinct.values())


def _lagging(tonight: Measured, slow_nodes: Sequence[SlowNode]) -> list[str]:
    """Return the nodes that are behind their peers without raising an alarm."""
    in_alarm = {slow.node for slow in slow_nodes}
    return [
        node
        for node, reasons in tonight.node_reasons.items()
        if node not in in_alarm and any(reason.kind in _SLOW for reason in reasons)
    ]


def _describe(slow_nodes: Sequence[SlowNode], absent: Sequence[str]) -> str:
    places = []
    if nodes := fold(slow.node for slow in slow_nodes if not slow.is_link):
        places.append(nodes)
    links = (f"the link from {slow.node} to {slow.peer}" for slow in slow_nodes if slow.is_link)
    places += dict.fromkeys(links)
    facts = []
    if slow_nodes:
        facts.append(f"slow on {shorten(', '.join(places), 200)}")
    if absent:
        facts.append(f"did not run on {shorten(fold(absent), 200)}")
    return "; ".join(facts)


def _no_longer_asked_for(tonight: Measured, series: Series, runs: Runs) -> list[str]:
    """Return the nodes that the last good night tested, and that have left the list or partition."""
    nights = members(series.baseline, series.benchmark, runs)
    nights = [night for night in nights if night.request.each_node]
    if not nights:
        return []
    gone = _nodes_of(nights[-1].benchmarks[series.benchmark]) - _nodes_of(tonight)
    return sorted(gone - set(tonight.absent) - tonight.hosts.keys())


def _nodes_of(measured: Measured) -> set[str]:
    samples = (sample for column in measured.columns for sample in column.samples)
    return {node for sample in samples for node in (sample.node, sample.peer) if node}


def _before_they_left(
    run: Snapshot, name: str, recent: Sequence[Measured], runs: Runs
) -> list[Measured]:
    """Return the last nights of the nodes that are back tonight, with only their results."""
    returned = _nodes_of(run.benchmarks[name]).difference(*map(_nodes_of, recent))
    nights: list[Measured] = []
    if not returned or not recent:
        return nights
    for night in reversed(list(runs.values())):
        is_a_night = night.request.kind is Kind.NIGHT and name in night.benchmarks
        if is_a_night and night.series_key(name) == run.series_key(name):
            columns = [
                replace(
                    column, samples=[sample for sample in column.samples if sample.node in returned]
                )
                for column in night.benchmarks[name].columns
            ]
            if any(column.samples for column in columns) and len(nights) < _MOST_NIGHTS:
                nights.append(replace(night.benchmarks[name], columns=columns))
    return nights


def as_nights_see_it(run: Snapshot) -> Snapshot:
    """Return the run with absent nodes no longer failing their benchmarks.

    A node that is out of service must not keep the others from being judged, or accepted.
    """
    excused = {
        name: replace(measured, status=Status.OK, problem=None)
        for name, measured in run.benchmarks.items()
        if measured.absent
    }
    return replace(run, benchmarks=run.benchmarks | excused) if excused else run


def _against_peers(tonight: Measured, accepted: Measured | None) -> Iterator[SlowNode]:
    """Yield what `bench nodes` would reject as slow, unless it has been accepted."""
    for node, reasons in tonight.node_reasons.items():
        accepted_reasons = accepted.node_reasons.get(node, ()) if accepted else ()
        for reason in reasons:
            is_slow = reason.kind in _SLOW and stops_a_gate(reason)
            if is_slow and not any(_excuses(earlier, reason) for earlier in accepted_reasons):
                yield SlowNode(
                    node=node,
                    metric=reason.metric or "value",
                    device=reason.device,
                    value=reason.value,
                    reference=reason.reference,
                    units=reason.units,
                    against=Against.PEERS,
                    peer=reason.peer,
                    is_link=reason.kind is ReasonKind.LINK,
                )


def _excuses(accepted: NodeReason, now: NodeReason) -> bool:
    """Tell whether an accepted shortfall covers tonight's, which it does only down to its level."""
    if (accepted.kind, accepted.metric, accepted.device) != (now.kind, now.metric, now.device):
        return False
    if now.kind is ReasonKind.LINK and accepted.peer != now.peer:
        return False
    return (now.shortfall or 0) <= (accepted.shortfall or 0) + LEAST_SUSPECT


def _not_mended(tonight: Measured, earlier: Sequence[SlowNode]) -> Iterator[SlowNode]:
    """Yield the nodes in alarm that were not measured, or have not won back half of their loss."""
    if not earlier:
        return
    levels = {}
    for column in tonight.columns:
        for metric in _names_of(column, tonight):
            for sample in column.samples:
                link = frozenset([sample.node, sample.peer])
                for place in (sample.node, sample.peer, link):
                    levels[place, metric, sample.device] = sample.level
    for slow in earlier:
        place = frozenset([slow.node, slow.peer]) if slow.is_link else slow.node
        level = levels.get((place, slow.metric, slow.device))
        if level is None:
            yield replace(slow, is_stale=True)
        elif slow.peer and not slow.is_link:
            continue  # its figure depends on its partner, so tonight's peers judge it
        elif slow.value is not None and slow.reference is not None:
            halfway = (slow.value + slow.reference) / 2
            is_on_the_bad_side = (level - halfway) * (slow.reference - slow.value) < 0
            if is_on_the_bad_side:
                yield replace(slow, latest=level, is_stale=False)


def _names_of(column: Column, measured: Measured) -> set[str]:
    """Return every name under which an alarm may know the column's metric."""
    names = {column.metric, column.own_name}
    if column.own_name == measured.workload.metric:
        names.add("value")
    return names


def _speeds_by_place(column: Column) -> _Speeds:
    places = [(sample.node, sample.device) for sample in column.samples]
    return dict(zip(places, speeds(column), strict=True))


def _speeds_like(measured: Measured, like: Column) -> _Speeds:
    """Return a night's speeds of the same metric as `like`, in the same units."""
    by_place: _Speeds = {}
    for column in measured.columns:
        if (column.full_name, column.units) == (like.full_name, like.units):
            by_place.update(_speeds_by_place(column))
    return by_place


def _usual(nights: Sequence[_Speeds], place: _Place) -> float:
    """Return a place's median speed over the nights, or 0 if none of them measured it."""
    levels = [statistics.median(night[place]) for night in nights if place in night]
    return statistics.median(levels) if levels else 0


def _against_own_nights(
    tonight: Measured, anchors: Sequence[Measured], recent: Sequence[Measured], min_effect: float
) -> Iterator[SlowNode]:
    """Yield the nodes and GPUs that have fallen behind their own earlier nights.

    What the whole fleet gained or lost in a night is left out: the fleet's own series has that.
    """
    if not recent:
        return
    columns = _one_column_per_metric(tonight)
    tests = sum(len(column.samples) for column in columns)
    for column in columns:
        anchor_speeds = [_speeds_like(night, column) for night in anchors]
        recent_speeds = [_speeds_like(night, column) for night in recent]
        now = _speeds_by_place(column)
        usual = {}
        for place in now:
            level = max(_usual(recent_speeds, place), _usual(anchor_speeds, place))
            if level > 0:
                usual[place] = level
        if len(usual) < 2:
            continue
        metric = tonight.metrics.get(column.own_name)
        least_change = metric.least_change(min_effect) if metric else min_effect
        usual_changes = []
        if len(recent) >= _FEWEST_NIGHTS:
            for night in recent_speeds:
                usual_changes += _relative(night, usual)
        falls = fallen_behind(
            {place: [speed / level for speed in now[place]] for place, level in usual.items()},
            tests=tests,
            least_loss=loss_in(least_change, column.better),
            usual_changes=usual_changes,
        )
        power = 1 if column.better == "higher" else -1  # turns a speed back into the metric
        samples = {(sample.node, sample.device): sample for sample in column.samples}
        for fall in falls:
            if not fall.stops_a_gate:
                continue
            node, device = fall.place
            level = usual[fall.place]
            value = (fall.speed * level) ** power if fall.speed > 0 else samples[fall.place].level
            yield SlowNode(
                node=node,
                metric=column.metric,
                device=device,
                value=value,
                reference=level**power,
                units=column.units,
                against=Against.OWN_NIGHTS,
            )


def _one_column_per_metric(tonight: Measured) -> list[Column]:
    """Join the columns of all kinds of node, which are peers where each is held to itself."""
    by_metric: dict[tuple[str, str], Column] = {}
    for column in tonight.columns:
        if column.is_a_result and not column.is_of_pairs:
            key = (column.full_name, column.units)
            joined = by_metric.setdefault(key, replace(column, samples=[]))
            joined.samples.extend(column.samples)
    return list(by_metric.values())


def _relative(night: _Speeds, usual: dict[_Place, float]) -> list[list[float]]:
    """Return each place's speeds over its usual one, without what all places shared that night."""
    by_place = [
        [speed / level for speed in night[place]]
        for place, level in usual.items()
        if place in night
    ]
    common = statistics.median_high(map(statistics.median, by_place)) if by_place else 1
    return [[ratio / (common or 1) for ratio in ratios] for ratios in by_place]
