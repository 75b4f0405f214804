"""Any number of samples in a fixed amount of memory."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

_BUCKETS = 1024


@dataclass
class Moments:
    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    first: float = math.nan
    last: float = math.nan

    def extend(self, values: Sequence[float]) -> None:
        if values:
            squares = sum(map(operator.mul, values, values))
            self.merge(
                Moments(
                    len(values),
                    sum(values),
                    squares,
                    min(values),
                    max(values),
                    values[0],
                    values[-1],
                )
            )

    def merge(self, other: "Moments") -> None:
        self.first = self.first if self.count else other.first
        self.last = other.last if other.count else self.last
        self.count += other.count
        self.total += other.total
        self.squares += other.squares
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)

    def reduced(self, how: str) -> float:
        ends = {"first": self.first, "last": self.last, "min": self.low, "max": self.high}
        return {**ends, "sum": self.total, "mean": self.total / self.count}[how]


class Series:
    """Samples in order, as the means of buckets that double in width whenever there are too many."""

    def __init__(self) -> None:
        self.count = 0
        self.width = 1
        self.means: list[float] = []
        self.times: list[float | None] = []  # of each bucket's last sample
        self._rest_total, self._rest_count = 0.0, 0

    def extend(self, values: Sequence[float], times: Sequence[float | None]) -> None:
        self.count += len(values)
        position = 0
        while (end := position + self.width - self._rest_count) <= len(values):
            self.means.append((self._rest_total + sum(values[position:end])) / self.width)
            self.times.append(times[end - 1])
            position, self._rest_total, self._rest_count = end, 0.0, 0
            if len(self.means) == _BUCKETS:
                pairs = zip(self.means[::2], self.means[1::2], strict=True)
                self.means, self.times = [(a + b) / 2 for a, b in pairs], self.times[1::2]
                self.width *= 2
        self._rest_total += sum(values[position:])
        self._rest_count += len(values) - position

    def mean(self, skipped_buckets: int = 0) -> float:
        total = math.fsum(self.means[skipped_buckets:]) * self.width + self._rest_total
        return total / (self.count - skipped_buckets * self.width)
