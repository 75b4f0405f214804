"""One warm-up for a whole job: it is found in the main rates, and cut from every metric."""

import re
from bisect import bisect_left

from benchbase.core.records import Struct
from benchbase.metrics.tally import Tally
from benchbase.metrics.throughput import warmup_buckets
from benchbase.metrics.units import Nature
from benchbase.stats.series import BucketSeries

_NAMES_A_STEP = re.compile(r"(?i)(?<![a-z])(step|iter|iteration|epoch)(?![a-z])|/it\b|\bit/s")
_MOST_PLACES = 16  # so few values may be one for each GPU or each size


class WarmUp(Struct, frozen=True):
    """A job's warm-up, as the positions of its rates among the job's events."""

    buckets: int = 0  # of the main rates
    first: float = 0
    last: float = -1
    first_measured: float = 0  # the first rate that counts
    last_measured: float = 0  # the job's last rate

    def end_for(self, metric: BucketSeries) -> float:
        """Return the position from which a metric counts. One that is given only at the start is whole."""
        comes_before_its_rate = (
            metric.positions[0] < self.first and metric.last_position < self.last_measured
        )
        end = self.last + 1 if comes_before_its_rate else self.first_measured
        return end if end <= metric.last_position else 0

    def buckets_of(self, metric: BucketSeries) -> int:
        return min(bisect_left(metric.positions, self.end_for(metric)), len(metric.positions) - 1)


def find_warmup(tally: Tally) -> WarmUp:
    if (main := tally.main_stream()) is None:
        return WarmUp()
    rates = tally.rates[main]
    skipped = tally.skipped_rates
    buckets = warmup_buckets(rates, main.is_of_times)
    positions = rates.positions
    if not buckets and not skipped:
        return WarmUp()
    first = skipped[0] if skipped else positions[0]
    if not buckets:
        last: float = skipped[-1]
    else:
        last = positions[buckets - 1] if rates.width == 1 else positions[buckets] - 1
    return WarmUp(buckets, first, last, positions[buckets], rates.last_position)


def warmup_of_rule(
    series: BucketSeries, nature: Nature | None, label: str, reduce: str | None, ranks: int
) -> int:
    """Return how many buckets of a rule's values are warm-up, judging by those values alone.

    A program prints the same kind of line for each rank, GPU or size as for each step, and a slow
    first GPU is no warm-up. So values are steps only if their `label` says so, or if they are many.
    """
    if nature is None or reduce in ("first", "last", "sum") or series.count <= ranks:
        return 0
    buckets = warmup_buckets(series, are_times=nature == "time")
    if _NAMES_A_STEP.search(label):
        return buckets
    steady = series.mean(buckets)
    starts_slowly = series.first > steady if nature == "time" else series.first < steady
    is_many = series.count > _MOST_PLACES
    return buckets if is_many and starts_slowly and reduce not in ("min", "max") else 0
