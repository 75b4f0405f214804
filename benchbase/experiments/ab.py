"""Two variants in pairs, each in a random order, until the difference is known."""

import math
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from benchbase.analysis.change_gate import check_change
from benchbase.analysis.changes import Change, described, only_in, plausible_speeds
from benchbase.analysis.differences import changed_sizes
from benchbase.analysis.expectations import NodeType
from benchbase.analysis.gate import NOT_CHECKED, Checklist, Gate, Item, ObjectionKind
from benchbase.analysis.limits import hold_to_limits, may_be_skipped
from benchbase.analysis.matching import common_names, matched
from benchbase.analysis.metrics import Metric, directed_metrics, unusable_thresholds
from benchbase.analysis.profiles import Shift
from benchbase.analysis.results import BenchmarkResult
from benchbase.backends.backend import Batch
from benchbase.core.records import Struct, field, replace
from benchbase.core.stored_entry import StoredEntry
from benchbase.core.text import counted
from benchbase.core.verdicts import Reason, Status, Verdict
from benchbase.engine.workspace import Candidate
from benchbase.experiments.bench import Bench
from benchbase.metrics.units import converted
from benchbase.planning.launch import stored_entry
from benchbase.stats.intervals import mean_interval
from benchbase.stats.ratios import SIDE_ALPHA
from benchbase.stats.sequential import anytime_interval, verdict

ALPHA = 0.05
_BUDGET_ENDED = "the budget ended; raise --max-pairs, --budget or --min-effect"
_STOPPED_EARLY = "measuring stopped once another metric had settled the answer"
_FEWEST_PAIRS = 4  # no fewer can decide anything


class Budget(Struct, frozen=True):
    pairs: int
    seconds: float
    min_effect: float
    same_data: bool  # never prepare separate data for a side


class Paired(Struct):
    """The values of one metric on sides A and B, pair by pair. A bisection stores these."""

    a: list[float] = []
    b: list[float] = []
    units: str = ""
    better: str = "higher"
    failed: Literal["a", "b", "both"] | None = None  # both, where they cannot be compared
    reason: str | None = None
    never_started: bool = False  # its install or prepare failed

    @property
    def _changes(self) -> list[float]:
        """Return the logarithms of B over A. At zero or below, a relative difference stands in."""
        return [
            math.log(b / a) if min(a, b) > 0 else 2 * (b - a) / (abs(a) + abs(b) or 1)
            for a, b in zip(self.a, self.b, strict=True)
        ]

    @property
    def gains(self) -> list[float]:
        """Return the logarithm of B's speed over A's, in each pair."""
        return [change if self.better == "higher" else -change for change in self._changes]

    @property
    def gain(self) -> float:
        return statistics.fmean(self.gains)

    @property
    def ratio(self) -> float | None:
        """Return B's value over A's."""
        if self.failed or min(self.a + self.b, default=0) <= 0:
            return None
        return math.exp(statistics.fmean(self._changes))

    def ratio_interval(self, alpha: float = ALPHA) -> tuple[float, float] | None:
        low, high = anytime_interval(self._changes, alpha)
        return (math.exp(low), math.exp(high)) if high - low < 50 and self.ratio else None

    def add(self, first: Metric, second: Metric) -> None:
        if not self.a:
            self.units, self.better = first.units, first.better
        a, b = (self._in_own_units(metric) for metric in (first, second))
        if a is None or b is None:
            self.failed = "both"
            self.reason = (
                f"{first.value:g} {first.units} and {second.value:g} {second.units} have no ratio"
            )
        else:
            self.a.append(a)
            self.b.append(b)

    def _in_own_units(self, metric: Metric) -> float | None:
        if metric.is_impossible:
            return None
        if metric.units == self.units:
            return metric.value if metric.better == self.better else None
        return (
            converted(metric.value, metric.units, self.units) if metric.units_as_printed else None
        )

    def change(self, alpha: float, min_effect: float, why_undecided: str = _BUDGET_ENDED) -> Change:
        decided = (
            Verdict.NOT_COMPARABLE if self.failed else verdict(self._changes, alpha, min_effect)
        )
        if self.better == "lower":  # that was a verdict on the rise
            decided = {Verdict.BETTER: Verdict.WORSE, Verdict.WORSE: Verdict.BETTER}.get(
                decided, decided
            )
        # Geometric means, so that B over A is the ratio.
        mean = statistics.geometric_mean if self.ratio else statistics.fmean
        code, reason = Reason.NO_RESULT if self.failed else None, self.reason
        if decided is Verdict.INCONCLUSIVE:
            code, reason = Reason.NOISE, why_undecided
        return Change(
            decided,
            code,
            reason,
            self.ratio,
            self.ratio_interval(alpha),
            base=mean(self.a) if self.a else None,
            new=mean(self.b) if self.b else None,
            units=self.units,
            better=self.better,
            min_effect=min_effect,
            plausible=self._plausible(),
        )

    def _plausible(self) -> tuple[float, float, float] | None:
        changes = self._changes
        interval = mean_interval(changes)
        if self.failed or interval is None or len(changes) < _FEWEST_PAIRS:
            return None
        low, high = (math.exp(min(max(end, -100), 100)) for end in interval)
        return plausible_speeds(math.exp(statistics.fmean(changes)), (low, high), self.better)


class Pairs(Struct):
    """All that the pairs of one benchmark have shown, for each of its metrics."""

    followed: Paired = field(default_factory=Paired)
    others: dict[str, Paired] = {}
    kinds: dict[str, Metric] = {}  # how each is to be judged
    name: str = ""  # of the followed one
    only_in_a: dict[str, Metric] = {}  # in some pair
    only_in_b: dict[str, Metric] = {}
    other_sizes: list[str] = []  # that the sides chose, although their arguments are the same
    unusable_thresholds: dict[str, str] = {}
    is_skipped_as_meant: bool = False
    failed_launches: dict[int, int] = {}  # by side, with 0 for A
    misses_of_b: list[str] = []  # one for each pair in which only side B missed a limit
    skips_more_on_b: bool = False  # of the jobs that run at once
    on_b_alone: Metric | None = None  # B's headline, where A could not run
    stopped_early: bool = False  # the answer was clear before the budget ended
    is_new: bool = False  # A is from before the benchmark, and cannot run it
    latest: list[BenchmarkResult] = []  # of A and of B, which tell what each side really had

    @property
    def is_excused(self) -> bool:
        return self.is_skipped_as_meant or self.is_new

    def add(self, first: dict[str, Metric], second: dict[str, Metric]) -> None:
        self.only_in_a |= {name: metric for name, metric in first.items() if name not in second}
        self.only_in_b |= {name: metric for name, metric in second.items() if name not in first}
        for name in (name for name in first if name in second):
            paired = self.followed if name == self.name else self.others.setdefault(name, Paired())
            paired.add(first[name], second[name])
            self.kinds[name] = second[name].judged_with(first[name])

    def change(self, alpha: float, min_effect: float) -> Change:
        """The metrics that gate share `alpha`, and the rest a smaller chance of their own."""
        if self.is_new:
            return described(only_in(is_new=True), None, self.on_b_alone)
        if self.followed.failed:
            return self.followed.change(alpha, min_effect)
        gating = sum(kind.gates for kind in self.kinds.values())
        changes = {
            name: described(only_in(is_new=True), None, new) for name, new in self.only_in_b.items()
        }
        for name, paired in {self.name: self.followed, **self.others}.items():
            kind = self.kinds[name]
            share = 1 / gating if kind.gates else SIDE_ALPHA / ALPHA / (len(self.kinds) - gating)
            why_undecided = _STOPPED_EARLY if self.stopped_early else _BUDGET_ENDED
            change = paired.change(alpha * share, kind.least_change(min_effect), why_undecided)
            changes[name] = replace(change, gates=kind.gates)
        headline = changes.pop(self.name)
        changes |= {
            name: described(only_in(is_new=False), old, None)
            for name, old in self.only_in_a.items()
        }
        return replace(headline, metrics=changes, metric=self.name)

    def check(self, checklist: Checklist, benchmark: str, change: Change) -> None:
        """Tick the benchmark off. `change` is the verdict on these pairs."""
        item = Item(benchmark)
        if self.is_new or self.only_in_b:
            checklist.note_new_result()
        if self.is_excused:
            checklist.excuse(item)
        elif self.followed.failed == "b":
            checklist.object_to(item, ObjectionKind.FAILED, f"fails on side B: {change.reason}")
        elif self.followed.failed:
            checklist.object_to(
                item, ObjectionKind.NOT_COMPARABLE, f"has no pairs: {change.reason}"
            )
        else:
            in_a = {**self.kinds, **self.only_in_a}
            check_change(checklist, benchmark, (name for name in in_a if in_a[name].gates), change)
        on_a, on_b = (self.failed_launches.get(side, 0) for side in (0, 1))
        if on_b > on_a and not self.followed.failed:
            message = f"failed {counted(on_b, 'time')} on side B, against {on_a} on side A"
            checklist.object_to(item, ObjectionKind.FAILED, message)
        if 2 * len(self.misses_of_b) > len(self.followed.a):
            checklist.object_to(item, ObjectionKind.MISSED_LIMIT, self.misses_of_b[0])
        if self.skips_more_on_b:
            checklist.object_to(item, ObjectionKind.SKIPPED, "had jobs that only side B skipped")
        if self.other_sizes:
            message = f"does other work on each side: {'; '.join(self.other_sizes)}"
            checklist.object_to(item, ObjectionKind.NOT_COMPARABLE, message)
        for metric, why in self.unusable_thresholds.items():
            checklist.object_to(
                Item(benchmark, metric), ObjectionKind.NO_LIMIT, f"has a threshold that {why}"
            )

    def is_settled(self, alpha: float, min_effect: float) -> bool:
        """A regression settles it, but not while another metric has moved in every pair."""
        change = self.change(alpha, min_effect)
        is_open = change.verdict is Verdict.INCONCLUSIVE
        for name, metric in change.metrics.items():
            if metric.verdict is not Verdict.INCONCLUSIVE:
                continue
            gains, least = self.others[name].gains, math.log1p(metric.min_effect or 0)
            if min(gains) > least or max(gains) < -least:
                return False
            is_open |= metric.gates
        return change.is_regression or not is_open


class Contest(Struct, frozen=True):
    """What `bench ab` found."""

    run: str
    a: str
    b: str
    changes: dict[str, Change] = {}
    pairs: dict[str, int] = {}
    profiles: dict[str, Shift] = {}
    warnings: list[str] = []  # of what a side does not take from its commit
    commits: tuple[str | None, str | None] = (None, None)
    gate: Gate = NOT_CHECKED
    unmeasured: list[str] = []  # benchmarks that could not be measured in pairs


def with_doubts(change: Change, doubts: Sequence[str]) -> Change:
    """A side that is not what it stands for can show a loss, but never rule one out."""
    if not doubts or change.verdict not in (Verdict.SAME, Verdict.INCONCLUSIVE, Verdict.BETTER):
        return change
    reason = f"what could be varied shows no loss. Not varied: {'; '.join(doubts)}"
    return replace(
        change, verdict=Verdict.NOT_COMPARABLE, reason_code=Reason.NOT_REBUILT, reason=reason
    )


def _metrics(result: BenchmarkResult) -> dict[str, Metric]:
    """The headline is the total of the jobs that ran at once."""
    metrics = directed_metrics(result)
    metrics[result.headline] = replace(metrics[result.headline], values=[result.total or 0])
    return metrics


def _add_pair(pairs: Pairs, a: BenchmarkResult, b: BenchmarkResult, follow: str | None) -> None:
    """Match the sides' metrics by name. The followed one is A's headline, if B has it too."""
    sides = [_metrics(a), _metrics(b)]
    if a.headline != b.headline:  # a total must not be held against one job's value
        sides = [directed_metrics(a), directed_metrics(b)]
    headline = common_names(sides)[0].get(a.headline, a.headline)
    first, second = matched(sides)
    shared = [name for name in (headline, *first) if name in second and first[name].gates]
    pairs.name = pairs.name or follow or next(iter(shared), headline)
    if pairs.name not in first.keys() & second.keys():
        pairs.only_in_b |= second
        pairs.followed.failed, pairs.followed.reason = "both", f"one side has no '{pairs.name}'"
        return
    pairs.add(first, second)
    skipped_on_a, skipped_on_b = (len(side.jobs) - len(side.counted_jobs) for side in (a, b))
    pairs.skips_more_on_b |= skipped_on_b > skipped_on_a
    if a.stored.arguments == b.stored.arguments:
        are_partial = any(job.values.sizes_are_partial for job in (*a.jobs, *b.jobs))
        pairs.other_sizes = changed_sizes(a.sizes, b.sizes, are_partial)
    curves = [curve for job in b.jobs for curve in job.tally.curves]
    pairs.unusable_thresholds = unusable_thresholds(b.stored.entry, [*sides[1], *curves])


def _misses(bench: Bench, result: BenchmarkResult, limits: object) -> list[str]:
    entry = StoredEntry(result.stored.entry, expect=limits)
    return hold_to_limits(lambda _: bench.machine, entry, result.jobs).missed


def _launches(
    bench: Bench, sides: Sequence[Candidate], budget: Budget, paired: Paired
) -> Iterator[list[BenchmarkResult]]:
    """Yield the results of A and B, pair after pair. Each pair runs in a random order on one machine."""
    chance = random.Random()
    deadline = math.inf
    while (left := budget.pairs - len(paired.a)) > 0 and time.monotonic() < deadline:
        orders = [
            chance.sample((0, 1), 2) for _ in range(min(left, bench.backend.pairs_in_a_batch))
        ]
        candidates = [sides[side] for order in orders for side in order]
        results = iter(bench.run(Batch(candidates, f"pair {len(paired.a) + 1}", in_turn=True)))
        for order in orders:
            by_side = {side: next(results) for side in order}
            yield [by_side[0], by_side[1]]
        if paired.a:  # building does not count
            deadline = min(deadline, time.monotonic() + budget.seconds)


def measure_pairs(
    bench: Bench,
    sides: Sequence[Candidate],
    labels: Sequence[str],
    budget: Budget,
    is_settled: Callable[[Pairs], bool],
    *,
    follow: str | None = None,
) -> Pairs:
    """Measure until it is settled or the budget ends. `follow` names a metric to take for the headline."""
    # A side that misses a limit still has a value to compare, so its limits are checked apart.
    limits = [stored_entry(side.benchmark).get("expect") for side in sides]
    sides = [
        Candidate(workspace, benchmark.model_copy(update={"expect": {}}).as_variant(label))
        for (workspace, benchmark), label in zip(sides, labels, strict=True)
    ]
    pairs = Pairs()
    failed_last_time: list[int] = []
    for results in _launches(bench, sides, budget, pairs.followed):
        pairs.latest = results
        without_a_value = [
            side
            for side, result in enumerate(results)
            if result.status is not Status.OK or not result.estimate
        ]
        for side in without_a_value:
            pairs.failed_launches[side] = pairs.failed_launches.get(side, 0) + 1
            # A single failure may be chance.
            if side in failed_last_time or not results[side].status.is_failure:
                _give_up(pairs, side, sides[side].benchmark.label, NodeType.of(bench.machine))
                if without_a_value == [0] and not pairs.followed.a:
                    pairs.on_b_alone = _metrics(results[1])[results[1].headline]
                return pairs
        failed_last_time = without_a_value
        if without_a_value:
            continue
        _add_pair(pairs, results[0], results[1], follow)
        missed_by_a = _misses(bench, results[0], limits[0])
        missed_by_b = _misses(bench, results[1], limits[1])
        if missed_by_b and not missed_by_a:
            pairs.misses_of_b.append(missed_by_b[0])
        if pairs.followed.failed:
            break
        if is_settled(pairs):
            pairs.stopped_early = True
            break
    return pairs


def _give_up(pairs: Pairs, side: int, label: str, node: NodeType) -> None:
    """Note why the latest pair shows that one side cannot be measured."""
    result, paired = pairs.latest[side], pairs.followed
    problems = [*(job.verdict.message for job in result.jobs), *result.missed]
    if result.status is Status.SKIPPED:
        paired.failed = "both"
    else:
        paired.failed = "b" if side else "a"
    paired.reason = f"{label} {next(filter(None, problems), 'gave no value')}"
    paired.never_started = not result.was_set_up
    pairs.is_skipped_as_meant = all(
        result.status is Status.SKIPPED and may_be_skipped(result.stored.entry, node)
        for result in pairs.latest
    )
