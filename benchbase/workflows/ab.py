"""Two variants in pairs, each in a random order, until the difference is known."""

import math
import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from benchbase.stats.sequential import anytime_interval
from benchbase.workflows.staging import Side
from benchbase.workflows.variants import Bench, variant

ALPHA = 0.05


@dataclass(frozen=True)
class Budget:
    pairs: int
    seconds: float
    min_effect: float


@dataclass
class Paired:
    a: list[float] = field(default_factory=list)
    b: list[float] = field(default_factory=list)
    units: str = ""
    better: str = "higher"
    failed: str | None = None  # "a" or "b"; "both" where they cannot be compared
    reason: str | None = None
    never_started: bool = False  # its install or prepare failed

    @property
    def gains(self) -> list[float]:
        """The logarithm of B's speed over A's, in each pair."""
        sign = 1 if self.better == "higher" else -1
        return [sign * math.log(b / a) for a, b in zip(self.a, self.b, strict=True)]

    @property
    def gain(self) -> float:
        return statistics.fmean(self.gains)

    @property
    def ratio(self) -> float | None:
        """B's value over A's."""
        if self.failed or not self.a:
            return None
        return math.exp(self.gain if self.better == "higher" else -self.gain)

    def ratio_interval(self, alpha: float = ALPHA) -> tuple[float, float] | None:
        logs = [math.log(b / a) for a, b in zip(self.a, self.b, strict=True)]
        low, high = anytime_interval(logs, alpha)
        return (math.exp(low), math.exp(high)) if high - low < 50 and not self.failed else None


def measure_pairs(
    bench: Bench,
    sides: Sequence[Side],
    labels: Sequence[str],
    budget: Budget,
    is_settled: Callable[[list[float]], bool],
) -> Paired:
    """`is_settled` sees the gains after every pair. One pair is one launch of each side."""
    benches, paired, deadline = [bench.on(side.workspace) for side in sides], Paired(), math.inf
    while len(paired.a) < budget.pairs and time.monotonic() < deadline:
        estimates = {}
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
                return paired
            estimates[position] = result.estimate, result.total or 0
        (first, a), (second, b) = estimates[0], estimates[1]
        if (first.units, first.better) != (second.units, second.better) or min(a, b) <= 0:
            paired.failed = "both"
            paired.reason = f"{a:g} {first.units} and {b:g} {second.units} have no ratio"
            return paired
        paired.a.append(a)
        paired.b.append(b)
        paired.units, paired.better = first.units, first.better or "higher"
        deadline = min(deadline, time.monotonic() + budget.seconds)  # building does not count
        if is_settled(paired.gains):
            break
    return paired
