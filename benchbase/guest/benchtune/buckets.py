"""The split of gradients into buckets that ends their communication soonest. Needs no PyTorch."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Callable, Sequence

Cost = Callable[[int], float]


def cost_curve(measured: Sequence[tuple[int, float]]) -> Cost:
    """Return a function from bytes to seconds between the measured sizes. More never costs less."""
    sizes = [size for size, _ in measured]
    largest_first = [taken for _, taken in reversed(measured)]
    seconds = list(itertools.accumulate(largest_first, min))[::-1]

    def cost(size: int) -> float:
        upper = min(max(1, bisect.bisect(sizes, size)), len(sizes) - 1)
        share = max(0, size - sizes[upper - 1]) / (sizes[upper] - sizes[upper - 1])
        return seconds[upper - 1] + share * (seconds[upper] - seconds[upper - 1])

    return cost


def finish_time(
    ends: Sequence[int], ready: Sequence[float], sizes: Sequence[int], cost: Cost
) -> float:
    """Return when the last bucket is through. Each waits for its gradients and the one before."""
    now = 0.0
    for start, end in zip([0, *ends], ends):
        now = max(now, ready[end - 1]) + cost(sum(sizes[start:end]))
    return now


def best_split(ready: Sequence[float], sizes: Sequence[int], cost: Cost) -> list[int]:
    """Return where each bucket ends, for gradients in the order in which they become ready."""
    totals = [0, *itertools.accumulate(sizes)]
    finish = [0.0] + [math.inf] * len(sizes)
    previous = [0] * (len(sizes) + 1)
    for end in range(1, len(totals)):
        for start in range(end):  # of equally good splits, the first has the fewest buckets
            time = max(finish[start], ready[end - 1]) + cost(totals[end] - totals[start])
            if time < finish[end] - 1e-9:
                finish[end], previous[end] = time, start
    ends = [len(sizes)]
    while previous[ends[0]]:
        ends.insert(0, previous[ends[0]])
    return ends
