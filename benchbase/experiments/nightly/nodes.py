"""With --each-node, every node is held to its peers and to its own earlier nights."""

import statistics
from collections.abc import Iterator, Sequence

import numpy as np

from benchbase.analysis.fleet.evidence import Charge, Column, Device, Ground, Health
from benchbase.analysis.fleet.slowness import LEAST_SUSPECT, WIDE_GAP, speeds
from benchbase.analysis.snapshots import Measured, Snapshot
from benchbase.core.hostlists import fold
from benchbase.core.records import replace
from benchbase.core.text import shorten
from benchbase.core.verdicts import Status
from benchbase.experiments.nightly.findings import Finding
from benchbase.experiments.nightly.series import Runs, members
from benchbase.stats.shortfalls import as_peers, limits, loss_of
from benchbase.store.ledger import Against, Ledger, Series, SlowNode, Trouble

_CHANCE = 0.01  # of a false alarm in one benchmark's night, however large the fleet
_NIGHTS, _FEWEST_NIGHTS = 10, 3  # that tell how a node varies
Speeds = dict[tuple[str, Device], list[float]]


def with_nodes(
    finding: Finding, run: Snapshot, series: Series, runs: Runs, ledger: Ledger, min_effect: float
) -> Finding:
    name = series.benchmark
    tonight, alarm = run.benchmarks[name], series.alarm
    accepted = [runs.get(one.run) for one in ledger.accepted if name in one.benchmarks][-1:]
    excused = {
        n for r in accepted if r and name in r.benchmarks for n in r.benchmarks[name].charges
    }
    first, recent = (
        [night.benchmarks[name] for night in members(names, name, runs)]
        for names in (series.anchors, series.baseline[-_NIGHTS:])
    )
    candidates = [
        *_against_own_nights(tonight, first, recent, min_effect),
        *(one for one in _against_peers(tonight) if one.node not in excused),
        *_not_mended(tonight, alarm.nodes if alarm else ()),
    ]
    slow = list({(one.node, one.metric, one.device): one for one in reversed(candidates)}.values())[
        ::-1
    ]
    names = dict.fromkeys(one.node for one in slow)
    doubted = [
        node
        for node, own in tonight.charges.items()
        if node not in names and any(c.kind in (Ground.SLOW, Ground.LINK) for c in own)
    ]
    finding = replace(finding, nodes=slow, lagging_nodes=doubted)
    if not slow or tonight.status is not Status.OK or finding.verdict is Trouble.HARDWARE:
        return finding
    detail = f"slow on {shorten(fold(names), 200)}; the fleet gave {finding.detail}"
    return replace(finding, verdict=Trouble.WORSE, detail=detail, suspect=True)


def _against_peers(tonight: Measured) -> Iterator[SlowNode]:
    def is_slow(charge: Charge) -> bool:
        return charge.verdict is Health.BAD and charge.kind in (Ground.SLOW, Ground.LINK)

    for node, charges in tonight.charges.items():
        for one in filter(is_slow, charges):
            figures = (one.value, one.reference, one.units, Against.PEERS, one.peer)
            yield SlowNode(node, one.metric or "value", one.device, *figures)


def _not_mended(tonight: Measured, earlier: Sequence[SlowNode]) -> Iterator[SlowNode]:
    """A node has to be measured, and to have won back half of what it lost."""
    levels = {
        (node, column.metric, None if sample.peer else sample.device): sample.level
        for column in (tonight.columns if earlier else ())
        for sample in column.samples
        for node in (sample.node, sample.peer)
    }
    for one in earlier:
        level = levels.get((one.node, one.metric, None if one.peer else one.device))
        if level is None:
            yield replace(one, is_stale=True)
        elif not one.peer and one.value is not None and one.reference is not None:
            halfway = (one.value + one.reference) / 2
            if (level - halfway) * (one.reference - one.value) < 0:
                yield replace(one, latest=level, is_stale=False)


def _speeds(measured: Measured, like: Column) -> Speeds:
    alike = (c for c in measured.columns if (c.metric, c.units) == (like.metric, like.units))
    return {
        (s.node, s.device): own for c in alike for s, own in zip(c.samples, speeds(c), strict=True)
    }


def _usual(nights: Sequence[Speeds], place: tuple[str, Device]) -> float:
    levels = [statistics.median(night[place]) for night in nights if place in night]
    return statistics.median(levels) if levels else 0


def _against_own_nights(
    tonight: Measured, first: Sequence[Measured], recent: Sequence[Measured], min_effect: float
) -> Iterator[SlowNode]:
    """What the whole fleet gained or lost in a night is left out: the fleet's own series has that."""
    columns = [column for column in tonight.columns if not column.is_of_pairs]
    tests = sum(len(column.samples) for column in columns)
    for column in columns if recent else ():
        anchors, nights = ([_speeds(night, column) for night in own] for own in (first, recent))
        now = {
            (s.node, s.device): own for s, own in zip(column.samples, speeds(column), strict=True)
        }
        usual = {p: level for p in now if (level := max(_usual(nights, p), _usual(anchors, p))) > 0}
        if len(usual) < 2:
            continue
        shown = [now, *(nights if len(nights) >= _FEWEST_NIGHTS else ())]
        peers = as_peers([ratios for night in shown for ratios in _relative(night, usual)])
        metric = tonight.metrics.get(column.own_name)
        least = max(LEAST_SUSPECT, metric.least_change(min_effect) if metric else min_effect)
        least = max(least, WIDE_GAP) if len(peers.losses) == 2 else least
        limit = np.maximum(limits(peers, _CHANCE / tests, proven=True), loss_of(least))
        is_slow = (peers.losses > limit) & (peers.steady_losses > limit / 2)
        power = 1 if column.better == "higher" else -1
        samples = {(sample.node, sample.device): sample for sample in column.samples}
        for (place, level), has_fallen in zip(usual.items(), is_slow, strict=False):
            if has_fallen and statistics.median(now[place]) < (1 - least) * level:
                figures = (samples[place].level, level**power, column.units, Against.OWN_NIGHTS)
                yield SlowNode(place[0], column.metric, place[1], *figures)


def _relative(night: Speeds, usual: dict[tuple[str, Device], float]) -> list[list[float]]:
    ratios = [[v / level for v in night[place]] for place, level in usual.items() if place in night]
    common = statistics.median_high(map(statistics.median, ratios)) if ratios else 1
    return [[ratio / (common or 1) for ratio in own] for own in ratios]
