"""Any number of samples in a fixed amount of memory."""

import math
import operator
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from itertools import filterfalse

from benchbase.core.records import Struct

_BUCKETS = 1024
Merge = Callable[[Sequence[float]], float]
# An array, its source, how samples make a bucket, and how buckets make a wider one.
_Column = tuple["array[float]", Sequence[float], Merge, Merge]


class Moments(Struct):
    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf

    def extend(self, values: Sequence[float]) -> None:
        if values:
            squares = sum(map(operator.mul, values, values))
            self.merge(Moments(len(values), sum(values), squares, min(values), max(values)))

    def merge(self, other: "Moments") -> None:
        self.count += other.count
        self.total += other.total
        self.squares += other.squares
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)

    @property
    def mean(self) -> float:
        return self.total / self.count


def _sum_of_inverses(values: Sequence[float]) -> float:
    return sum([1 / value for value in values if value])


def _zeros(values: Sequence[float]) -> float:
    return values.count(0)


_FIRST: Merge = operator.itemgetter(0)
_LAST: Merge = operator.itemgetter(-1)


def _alone(make: Merge, values: Sequence[float]) -> Sequence[float]:
    """Return what `make` gives for each value by itself, without a call for each."""
    if make is len:
        return [1] * len(values)
    if make is _sum_of_inverses:
        return [value and 1 / value for value in values]
    if make is _zeros:
        return [value == 0 for value in values]
    return values


class BucketSeries:
    """Samples in order, in buckets that double in width whenever there are too many.

    Each attribute that is an array has one number for each bucket.
    """

    def __init__(self) -> None:
        self.count = 0
        self.width = 1
        self.first = self.last = math.nan
        self.last_position = 0.0
        self.counts, self.totals, self.inverses, self.zeros = (array("d") for _ in range(4))
        self.lows, self.highs = array("d"), array("d")
        self.work, self.seconds = array("d"), array("d")  # NaN where a sample came without
        self.times = array("d")  # of the last sample; NaN if unknown
        self.positions = array("d")  # of the first sample, among all of a job's records
        # The last samples that came with times, one by one.
        self.latest_values: deque[float] = deque(maxlen=_BUCKETS)
        self.latest_times: deque[float] = deque(maxlen=_BUCKETS)
        # Of the windows that were given: the longest, and all of them together.
        self.longest_s = self.timed_s = 0.0

    def extend(
        self,
        values: Sequence[float],
        times: Sequence[float] = (),
        positions: Sequence[float] = (),
        seconds: Sequence[float] = (),
    ) -> None:
        """Add samples. `seconds` are the durations of the windows of which they are the rates."""
        if not values:
            return
        work = list(map(operator.mul, values, seconds))
        columns: list[_Column] = [
            (self.counts, values, len, sum),
            (self.totals, values, sum, sum),
            (self.inverses, values, _sum_of_inverses, sum),
            (self.zeros, values, _zeros, sum),
            (self.lows, values, min, min),
            (self.highs, values, max, max),
            (self.work, work, sum, sum),
            (self.seconds, seconds, sum, sum),
            (self.times, times, _LAST, _LAST),
            (self.positions, positions, _FIRST, _FIRST),
        ]
        start = 0
        while start < len(values):
            if self.counts and self.counts[-1] < self.width:
                start = self._fill_last_bucket(columns, start)
            elif len(self.counts) < _BUCKETS:
                start = self._add_buckets(columns, start, len(values))
            else:
                self._double_width(columns)
        if times:
            self.latest_values.extend(values)
            self.latest_times.extend(times)
        if known := list(filterfalse(math.isnan, seconds)):
            self.longest_s = max(self.longest_s, *known)
            self.timed_s += sum(known)
        if not self.count:
            self.first = values[0]
        self.last = values[-1]
        self.last_position = positions[-1] if positions else 0
        self.count += len(values)

    def _fill_last_bucket(self, columns: list[_Column], start: int) -> int:
        """Take samples from `start` on, and return the position of the first that is left."""
        end = start + self.width - int(self.counts[-1])
        for column, source, make, merge in columns:
            part = make(source[start:end]) if source else math.nan
            column[-1] = merge((column[-1], part))
        return end

    def _add_buckets(self, columns: list[_Column], start: int, samples: int) -> int:
        """Add as many buckets as fit, and return the position of the first sample that is left."""
        width = self.width
        end = min(samples, start + (_BUCKETS - len(self.counts)) * width)
        starts = range(start, end, width)
        for column, source, make, _ in columns:
            if not source:
                column.extend([math.nan] * len(starts))
            elif width == 1:
                column.extend(_alone(make, source[start:end]))
            else:
                column.extend([make(source[first : first + width]) for first in starts])
        return end

    def _double_width(self, columns: list[_Column]) -> None:
        for column, _, _, merge in columns:
            column[:] = array("d", map(merge, zip(column[::2], column[1::2], strict=True)))
        self.width *= 2

    @property
    def means(self) -> list[float]:
        return list(map(operator.truediv, self.totals, self.counts))

    def mean(self, skipped_buckets: int = 0) -> float:
        return math.fsum(self.totals[skipped_buckets:]) / sum(self.counts[skipped_buckets:])

    def harmonic_mean(self, start: int = 0, end: int | None = None) -> float:
        """Return the harmonic mean of those buckets. A zero is a pause as long as the mean sample."""
        count = sum(self.counts[start:end])
        inverse = sum(self.inverses[start:end])
        if (low := min(self.lows[start:end])) == max(self.highs[start:end]):
            return low  # exactly, which two divisions would spoil
        working = count - sum(self.zeros[start:end])
        return working / inverse * working / count
