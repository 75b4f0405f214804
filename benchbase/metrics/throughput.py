"""From a job's rates to its work over its time. docs/values.md gives the rule."""

import math
import statistics

from benchbase.core.records import Struct
from benchbase.core.text import counted, number
from benchbase.metrics.bare_rates import CLOSE, Steps, has_two_levels, kind_of_steps
from benchbase.stats.robust import warmup_length
from benchbase.stats.series import BucketSeries

_IMPOSSIBLE = 10  # times the fastest tenth of the others
_RARE = 0.01  # a higher share of such samples is no accident
_DRIFT = 0.1
_UNEVEN = 0.01
_WIDEST_NOISE = 1.25  # the plain mean over the harmonic one


class Throughput(Struct, frozen=True):
    value: float
    has_uneven_work: bool  # its steps differ so much in work that their rates alone would mislead
    doubts: list[str]
    flaw: str | None = None  # why the value cannot be trusted


def bucket_rates(series: BucketSeries) -> list[float]:
    if series.width == 1:
        return list(series.totals)
    if _has_windows(series, 0):
        return [work / seconds for work, seconds in zip(series.work, series.seconds, strict=True)]
    return [series.harmonic_mean(bucket, bucket + 1) for bucket in range(len(series.counts))]


def warmup_buckets(series: BucketSeries, are_times: bool = False) -> int:
    """Return how many buckets at the start are warm-up, of rates or of the times of steps."""
    if not are_times:
        return warmup_length(bucket_rates(series))
    times = series.means
    if min(times) < 0 or not any(times):
        return 0
    shortest = min(time for time in times if time)  # a zero is a time that was rounded
    return warmup_length([1 / (time or shortest) for time in times])


def throughput(series: BucketSeries, skipped: int) -> Throughput:
    """Return the work over the time of the buckets after the first `skipped`."""
    rates = bucket_rates(series)[skipped:]
    at_equal_work = series.harmonic_mean(skipped)
    limit = _IMPOSSIBLE * sorted(rates)[-2 - len(rates) // 10] if len(rates) >= 4 else 0
    kept = range(skipped, len(series.counts))
    possible = [bucket for bucket in kept if not 0 < limit < series.highs[bucket]] or kept
    impossible = len(kept) - len(possible)
    count = sum(series.counts[bucket] for bucket in possible)
    plain = math.fsum(series.totals[bucket] for bucket in possible) / count
    doubts = []
    flaw = None
    if _has_windows(series, skipped):
        value = math.fsum(series.work[skipped:]) / math.fsum(series.seconds[skipped:])
    else:
        at_equal_time = plain if impossible <= max(1, _RARE * len(kept)) else series.mean(skipped)
        value, flaw = _of_bare_rates(series, skipped, at_equal_work, at_equal_time)
    if impossible:
        doubts.append(
            f"{counted(impossible, 'sample')} of up to {number(max(series.highs[skipped:]))} cannot "
            f"be true beside a median of {number(statistics.median(rates))}; check how it is timed"
        )
    if drift := _drift(rates):
        doubts.append(
            f"its rate never settled: it went from {number(drift[0])} to {number(drift[1])}, "
            "so the value depends on how long it ran"
        )
    is_uneven = not math.isclose(value, at_equal_work, rel_tol=_UNEVEN)
    return Throughput(value, is_uneven and _has_windows(series, skipped), doubts, flaw)


def _has_windows(series: BucketSeries, skipped: int) -> bool:
    return sum(series.seconds[skipped:]) > 0  # one NaN makes it false


def _of_bare_rates(
    series: BucketSeries, skipped: int, at_equal_work: float, at_equal_time: float
) -> tuple[float, str | None]:
    """Return their mean, and the flaw if it cannot be told which mean is right."""
    if at_equal_time == at_equal_work:
        return at_equal_work, None
    steps = kind_of_steps(series, skipped)
    if steps is Steps.EQUAL_TIME:
        return at_equal_time, None
    is_noise = steps is Steps.UNKNOWN and not has_two_levels(series.latest_values)
    widest = _WIDEST_NOISE if is_noise else CLOSE
    if steps is Steps.EQUAL_WORK or at_equal_time <= widest * at_equal_work:
        return at_equal_work, None
    return at_equal_work, (
        f"gave rates whose mean cannot be told: it is {number(at_equal_work)} if its steps did "
        f"equal work, and {number(at_equal_time)} if they took equal time. Give work and seconds "
        "in place of rate"
    )


def _drift(rates: list[float]) -> tuple[float, float] | None:
    """Return the levels of the first third and the last, if they are further apart than they scatter."""
    third = len(rates) // 3
    if third < 3:
        return None
    early = statistics.quantiles(rates[:third], n=4)
    late = statistics.quantiles(rates[-third:], n=4)
    low, high = sorted([early, late], key=lambda quartiles: quartiles[1])
    is_apart = low[2] < high[0] and high[1] > (1 + _DRIFT) * low[1]
    return (early[1], late[1]) if is_apart else None
