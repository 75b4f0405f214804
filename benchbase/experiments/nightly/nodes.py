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

_NIGHTS, _FEWEST_NIGHTS = 10, 3  # that tell how a node varies
_SLOW = (ReasonKind.SLOW, ReasonKind.LINK)
Speeds = dict[tuple[str, DeviceId], list[float]]


def with_nodes(
    finding: Finding,
    run: Snapshot,
    series: Series,
    runs: Runs,
    accepted_night: Snapshot | None,
    min_effect: float,
) -> Finding:
    name = series.benchmark
    tonight, alarm = run.benchmarks[name], series.alarm
    accepted = accepted_night.benchmarks[name] if accepted_night else None
    first, recent = (
        [night.benchmarks[name] for night in members(names, name, runs)]
        for names in (series.anchors, series.baseline[-_NIGHTS:])
    )
    first += _before_they_left(run, name, recent, runs)
    candidates = [
        *_against_own_nights(tonight, first, recent, min_effect),
        *_against_peers(tonight, accepted),
        *_not_mended(tonight, alarm.nodes if alarm else ()),
    ]
    distinct: dict[object, SlowNode] = {}
    for one in candidates:
        distinct.setdefault((one.node, one.metric, one.device, one.is_link and one.peer), one)
    slow = list(distinct.values())
    names = dict.fromkeys(one.node for one in slow)
    doubted = [
        node
        for node, own in tonight.node_reasons.items()
        if node not in names and any(c.kind in _SLOW for c in own)
    ]
    finding = replace(finding, nodes=slow, lagging_nodes=doubted)
    if tonight.status is not Status.OK or finding.verdict is Trouble.HARDWARE:
        return finding
    # An accepted absence ends when the node has come back.
    back = {node for night in recent for node in _nodes_of(night)}
    excused = set(accepted.absent) - back if accepted else set()
    absent = [node for node in tonight.absent if node not in excused]
    if run.request.each_node:
        absent += _no_longer_asked_for(tonight, series, runs)
    links = dict.fromkeys(f"the link from {one.node} to {one.peer}" for one in slow if one.is_link)
    places = [fold(one.node for one in slow if not one.is_link), *links]
    facts = [f"slow on {shorten(', '.join(filter(None, places)), 200)}"] if slow else []
    facts += [f"did not run on {shorten(fold(absent), 200)}"] if absent else []
    if not facts:
        return finding
    detail = "; ".join([*facts, f"the fleet gave {finding.detail}"])
    verdict = Trouble.WORSE if slow or finding.is_alarm else Trouble.FAILED
    return replace(
        finding,
        verdict=verdict,
        detail=detail,
        suspect=finding.suspect or bool(slow),
        absent_nodes=absent,
    )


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
    for night in reversed(list(runs.values())) if returned and recent else ():
        is_a_night = night.request.kind is Kind.NIGHT and name in night.benchmarks
        if is_a_night and night.series_key(name) == run.series_key(name):
            columns = [
                replace(column, samples=[each for each in column.samples if each.node in returned])
                for column in night.benchmarks[name].columns
            ]
            if any(column.samples for column in columns) and len(nights) < _NIGHTS:
                nights.append(replace(night.benchmarks[name], columns=columns))
    return nights


def as_nights_see_it(run: Snapshot) -> Snapshot:
    """A node that is out of service must not keep the others from being judged, or accepted."""
    whole = {
        n: replace(m, status=Status.OK, problem=None) for n, m in run.benchmarks.items() if m.absent
    }
    return replace(run, benchmarks=run.benchmarks | whole) if whole else run


def _against_peers(tonight: Measured, accepted: Measured | None) -> Iterator[SlowNode]:
    for node, charges in tonight.node_reasons.items():
        then = accepted.node_reasons.get(node, ()) if accepted else ()
        for one in charges:
            is_slow = one.kind in _SLOW and stops_a_gate(one)
            if is_slow and not any(_excuses(earlier, one) for earlier in then):
                figures = (one.value, one.reference, one.units, Against.PEERS, one.peer)
                yield SlowNode(
                    node, one.metric or "value", one.device, *figures, one.kind is ReasonKind.LINK
                )


def _excuses(accepted: NodeReason, now: NodeReason) -> bool:
    """Only down to its own level."""
    is_same = (accepted.kind, accepted.metric, accepted.device) == (
        now.kind,
        now.metric,
        now.device,
    )
    is_same = is_same and (now.kind is not ReasonKind.LINK or accepted.peer == now.peer)
    return is_same and (now.shortfall or 0) <= (accepted.shortfall or 0) + LEAST_SUSPECT


def _not_mended(tonight: Measured, earlier: Sequence[SlowNode]) -> Iterator[SlowNode]:
    """A node has to be measured, and to have won back half of what it lost."""
    levels = {
        (place, metric, sample.device): sample.level
        for column in (tonight.columns if earlier else ())
        for metric in _names_of(column, tonight)
        for sample in column.samples
        for place in (sample.node, sample.peer, frozenset([sample.node, sample.peer]))
    }
    for one in earlier:
        place = frozenset([one.node, one.peer]) if one.is_link else one.node
        level = levels.get((place, one.metric, one.device))
        if level is None:
            yield replace(one, is_stale=True)
        elif (one.is_link or not one.peer) and one.value is not None and one.reference is not None:
            halfway = (one.value + one.reference) / 2
            if (level - halfway) * (one.reference - one.value) < 0:
                yield replace(one, latest=level, is_stale=False)


def _names_of(column: Column, measured: Measured) -> set[str]:
    is_headline = column.own_name == measured.workload.metric
    return {column.metric, column.own_name, *(["value"] if is_headline else [])}


def _by_place(column: Column) -> Speeds:
    return {(s.node, s.device): own for s, own in zip(column.samples, speeds(column), strict=True)}


def _speeds(measured: Measured, like: Column) -> Speeds:
    alike = (c for c in measured.columns if (c.full_name, c.units) == (like.full_name, like.units))
    return {place: own for column in alike for place, own in _by_place(column).items()}


def _usual(nights: Sequence[Speeds], place: tuple[str, DeviceId]) -> float:
    levels = [statistics.median(night[place]) for night in nights if place in night]
    return statistics.median(levels) if levels else 0


def _against_own_nights(
    tonight: Measured, first: Sequence[Measured], recent: Sequence[Measured], min_effect: float
) -> Iterator[SlowNode]:
    """What the whole fleet gained or lost in a night is left out: the fleet's own series has that."""
    by_metric: dict[tuple[str, str], Column] = {}
    for column in tonight.columns:
        if column.is_a_result and not column.is_of_pairs:
            # Each is held to itself, so nodes of all kinds are peers here.
            joined = by_metric.setdefault(
                (column.full_name, column.units), replace(column, samples=[])
            )
            joined.samples.extend(column.samples)
    columns = list(by_metric.values())
    tests = sum(len(column.samples) for column in columns)
    for column in columns if recent else ():
        anchors, nights = ([_speeds(night, column) for night in own] for own in (first, recent))
        now = _by_place(column)
        usual = {p: level for p in now if (level := max(_usual(nights, p), _usual(anchors, p))) > 0}
        if len(usual) < 2:
            continue
        metric = tonight.metrics.get(column.own_name)
        least_change = metric.least_change(min_effect) if metric else min_effect
        telling = nights if len(nights) >= _FEWEST_NIGHTS else []
        falls = fallen_behind(
            {place: [speed / level for speed in now[place]] for place, level in usual.items()},
            tests=tests,
            least_loss=loss_in(least_change, column.better),
            usual_changes=[ratios for night in telling for ratios in _relative(night, usual)],
        )
        power = 1 if column.better == "higher" else -1
        samples = {(sample.node, sample.device): sample for sample in column.samples}
        for fall in (fall for fall in falls if fall.stops_a_gate):
            (node, device), level = fall.place, usual[fall.place]
            value = (fall.speed * level) ** power if fall.speed > 0 else samples[fall.place].level
            reference = level**power
            yield SlowNode(
                node, column.metric, device, value, reference, column.units, Against.OWN_NIGHTS
            )


def _relative(night: Speeds, usual: dict[tuple[str, DeviceId], float]) -> list[list[float]]:
    ratios = [[v / level for v in night[place]] for place, level in usual.items() if place in night]
    common = statistics.median_high(map(statistics.median, ratios)) if ratios else 1
    return [[ratio / (common or 1) for ratio in own] for own in ratios]
