"""From a job's rates to its work over its time. docs/statistics.md gives the rule."""

import itertools
import math
import statistics
from typing import Literal

from benchbase.core.records import Struct
from benchbase.core.text import counted, number
from benchbase.stats.robust import warmup_length
from benchbase.stats.series import Series

# What the rates' windows are: given with them, seen to be of equal time or work, or only taken
# to be of equal work.
Windows = Literal["given", "equal-time", "equal-work", "assumed"]

_IMPOSSIBLE = 10  # times the fastest tenth of the others
_SHORTEST_CLOCKED_WINDOW_S = 0.04  # nobody reports by the clock more often
_FEWEST_GAPS = 4
_DRIFT = 0.1
_WIDE = 1.1  # the plain mean over the harmonic one


class Throughput(Struct, frozen=True):
    value: float
    at_equal_work: float
    at_equal_time: float
    doubts: list[str]


def bucket_rates(series: Series) -> list[float]:
    if series.width == 1:
        return list(series.totals)
    if _has_windows(series, 0):
        return [work / seconds for work, seconds in zip(series.work, series.seconds, strict=True)]
    return [series.harmonic_mean(at, at + 1) for at in range(len(series.counts))]


def warmup_buckets(series: Series) -> int:
    return warmup_length(bucket_rates(series))


def throughput(series: Series, skipped: int) -> Throughput:
    """Of the buckets after the first `skipped`."""
    rates, at_equal_work = bucket_rates(series)[skipped:], series.harmonic_mean(skipped)
    limit = _IMPOSSIBLE * sorted(rates)[-2 - len(rates) // 10] if len(rates) >= 4 else 0
    kept = range(skipped, len(series.counts))
    possible = [at for at in kept if not 0 < limit < series.highs[at]] or kept
    plain = math.fsum(series.totals[at] for at in possible) / sum(
        series.counts[at] for at in possible
    )
    windows = _windows(series, skipped, spread=plain / at_equal_work if at_equal_work else math.inf)
    value = plain if windows == "equal-time" else at_equal_work
    if windows == "given":
        value = math.fsum(series.work[skipped:]) / math.fsum(series.seconds[skipped:])
    doubts = []
    if impossible := len(kept) - len(possible):
        doubts.append(
            f"{counted(impossible, 'sample')} of up to {number(max(series.highs[skipped:]))} cannot "
            f"be true beside a median of {number(statistics.median(rates))}; check how it is timed"
        )
    if drift := _drift(rates):
        doubts.append(
            f"its rate never settled: it went from {number(drift[0])} to {number(drift[1])}, "
            "so the value depends on how long it ran"
        )
    elif windows == "assumed" and plain > _WIDE * value:
        doubts.append(
            "its rates vary widely, and each is taken to stand for equal work. "
            "If they do not, give work and seconds"
        )
    return Throughput(value, at_equal_work, plain, doubts)


def _has_windows(series: Series, skipped: int) -> bool:
    return sum(series.seconds[skipped:]) > 0  # one NaN makes it false


def _windows(series: Series, skipped: int, spread: float) -> Windows:
    """Bare rates are judged by which kind of window explains the gaps between their times."""
    if _has_windows(series, skipped):
        return "given"
    lasted_s = series.times[-1] - series.times[skipped]
    may_be_clocked = lasted_s >= _FEWEST_GAPS * _SHORTEST_CLOCKED_WINDOW_S
    if spread == 1 or not (may_be_clocked or spread > _WIDE):  # the answer would change nothing
        return "assumed"
    # Records that were read from the job in one go share a time.
    groups = [
        (time, list(members))
        for time, members in itertools.groupby(
            range(skipped, len(series.times)), series.times.__getitem__
        )
    ]
    gaps = [later - earlier for (earlier, _), (later, _) in itertools.pairwise(groups)]
    if len(gaps) < _FEWEST_GAPS or not all(gap > 0 for gap in gaps):
        return "assumed"
    counts, inverses = (
        [sum(column[at] for at in members) for _, members in groups[1:]]
        for column in (series.counts, series.inverses)
    )
    by_time, by_work = _misfit(gaps, counts), _misfit(gaps, inverses)
    if 2 * by_time < by_work and sum(gaps) / sum(counts) >= _SHORTEST_CLOCKED_WINDOW_S:
        return "equal-time"
    return "equal-work" if 2 * by_work < by_time else "assumed"


def _misfit(gaps: list[float], shares: list[float]) -> float:
    scale = sum(gaps) / (sum(shares) or 1)
    return sum(abs(gap - scale * share) for gap, share in zip(gaps, shares, strict=True))


def _drift(rates: list[float]) -> tuple[float, float] | None:
    """The levels of the first third and the last, if they are apart by more than they scatter."""
    third = len(rates) // 3
    if third < 3:
        return None
    early, late = (statistics.quantiles(part, n=4) for part in (rates[:third], rates[-third:]))
    low, high = sorted([early, late], key=lambda quartiles: quartiles[1])
    is_apart = low[2] < high[0] and high[1] > (1 + _DRIFT) * low[1]
    return (early[1], late[1]) if is_apart else None
