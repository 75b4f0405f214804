"""Two variants in pairs, each in a random order, until the difference is known."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from benchbase.analysis.changes import Change, Verdict
from benchbase.analysis.metrics import Metric, directed_metrics
from benchbase.analysis.results import BenchmarkResult
from benchbase.experiments.bench import Bench, variant
from benchbase.experiments.staging import Side
from benchbase.metrics.units import converted
from benchbase.stats.ratios import SIDE_ALPHA
from benchbase.stats.sequential import anytime_interval, verdict

ALPHA = 0.05


@dataclass(frozen=True)
class Budget:
    pairs: int
    seconds: float
    min_effect: float


@dataclass
class Paired:
    """One metric's values. A bisection stores these."""

    a: list[float] = field(default_factory=list)
    b: list[float] = field(default_factory=list)
    units: str = ""
    better: str = "higher"
    failed: str | None = None  # "a" or "b"; "both" where they cannot be compared
    reason: str | None = None
    never_started: bool = False  # its install or prepare failed

    @property
    def _changes(self) -> list[float]:
        """Logarithms of B over A. At zero or below, a relative difference stands in."""
        return [
            math.log(b / a) if min(a, b) > 0 else 2 * (b - a) / (abs(a) + abs(b) or 1)
            for a, b in zip(self.a, self.b, strict=True)
        ]

    @property
    def gains(self) -> list[float]:
        """The logarithm of B's speed over A's, in each pair."""
        return [change if self.better == "higher" else -change for change in self._changes]

    @property
    def gain(self) -> float:
        return statistics.fmean(self.gains)

    @property
    def ratio(self) -> float | None:
        """B's value over A's."""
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

    def change(self, alpha: float, min_effect: float) -> Change:
        decided = "not-comparable" if self.failed else verdict(self._changes, alpha, min_effect)
        if self.better == "lower":  # that was a verdict on the rise
            decided = {"better": "worse", "worse": "better"}.get(decided, decided)
        # Geometric means, so that B over A is the ratio.
        mean = statistics.geometric_mean if self.ratio else statistics.fmean
        is_open = decided == "inconclusive"
        return Change(
            cast(Verdict, decided),
            "the budget ended; raise --max-pairs, --budget or --min-effect"
            if is_open
            else self.reason,
            self.ratio,
            self.ratio_interval(alpha),
            base=mean(self.a) if self.a else None,
            new=mean(self.b) if self.b else None,
            units=self.units,
            better=self.better,
            min_effect=min_effect,
        )


@dataclass
class Pairs:
    """Of all of a benchmark's metrics."""

    followed: Paired = field(default_factory=Paired)
    others: dict[str, Paired] = field(default_factory=dict)
    kinds: dict[str, Metric] = field(default_factory=dict)  # how each is to be judged
    name: str = ""  # of the followed one

    def add(self, first: dict[str, Metric], second: dict[str, Metric]) -> None:
        for name in (name for name in first if name in second):
            paired = self.followed if name == self.name else self.others.setdefault(name, Paired())
            paired.add(first[name], second[name])
            self.kinds[name] = second[name].judged_with(first[name])

    def change(self, alpha: float, min_effect: float) -> Change:
        """The metrics that gate share `alpha`, and the rest a smaller chance of their own."""
        if self.followed.failed:
            return self.followed.change(alpha, min_effect)
        gating = sum(kind.gates for kind in self.kinds.values())
        changes = {}
        for name, paired in {self.name: self.followed, **self.others}.items():
            kind = self.kinds[name]
            share = 1 / gating if kind.gates else SIDE_ALPHA / ALPHA / (len(self.kinds) - gating)
            change = paired.change(alpha * share, kind.least_change(min_effect))
            changes[name] = replace(change, gates=kind.gates)
        return replace(changes.pop(self.name), metrics=changes)

    def is_settled(self, alpha: float, min_effect: float) -> bool:
        """A regression settles it, but not while another metric has moved in every pair."""
        change = self.change(alpha, min_effect)
        undecided = {n: one for n, one in change.metrics.items() if one.verdict == "inconclusive"}
        for name, one in undecided.items():
            gains, least = self.others[name].gains, math.log1p(one.min_effect or 0)
            if min(gains) > least or max(gains) < -least:
                return False
        is_open = change.verdict == "inconclusive" or any(one.gates for one in undecided.values())
        return change.is_regression or not is_open


def _metrics(result: BenchmarkResult) -> dict[str, Metric]:
    """The headline is the total of the jobs that ran at once."""
    metrics = directed_metrics(result)
    metrics[result.headline] = replace(metrics[result.headline], values=[result.total or 0])
    return metrics


def measure_pairs(
    bench: Bench,
    sides: Sequence[Side],
    labels: Sequence[str],
    budget: Budget,
    is_settled: Callable[[Pairs], bool],
    follow: str | None = None,
) -> Pairs:
    """One pair is one launch of each side. `follow` names a metric to take for the headline."""
    benches, pairs, deadline = [bench.on(side.workspace) for side in sides], Pairs(), math.inf
    paired = pairs.followed
    while len(paired.a) < budget.pairs and time.monotonic() < deadline:
        results = {}
        for position in random.sample((0, 1), 2):
            # A slow side is a result here, whatever the suite expects of it.
            benchmark = sides[position].benchmark.model_copy(update={"expect": {}})
            benchmark = variant(benchmark, labels[position])
            title = f"pair {len(paired.a) + 1}: {benchmark.label}"
            [result] = benches[position].measure([benchmark], title)
            if result.status in ("failed", "timeout"):  # once may be chance
                [result] = benches[position].measure([benchmark], f"{title}, again")
            if result.status != "ok" or not result.estimate:
                problems = [job.message for job in result.jobs if job.message] + result.missed
                paired.failed = "both" if result.status == "skipped" else "ab"[position]
                paired.reason = f"{benchmark.label} {next(iter(problems), 'gave no value')}"
                paired.never_started = any(text.startswith("did not run") for text in problems)
                return pairs
            results[position] = result
        first, second = _metrics(results[0]), _metrics(results[1])
        pairs.name = follow or results[0].headline
        if not follow and results[1].headline != pairs.name:
            second[pairs.name] = second.pop(results[1].headline)
        if pairs.name not in first.keys() & second.keys():
            paired.failed, paired.reason = "both", f"one side has no '{pairs.name}'"
            return pairs
        pairs.add(first, second)
        deadline = min(deadline, time.monotonic() + budget.seconds)  # building does not count
        if paired.failed or is_settled(pairs):
            break
    return pairs
