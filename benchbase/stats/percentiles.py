"""A percentile of any number of values, in bounded memory."""

import math
from array import array
from collections.abc import Iterable
from itertools import islice

EXACT_UP_TO = 100_000
ACCURACY = 0.001


def percentile(values: Iterable[float], percent: float) -> float:
    """Interpolate a percentile as NumPy does. Beyond EXACT_UP_TO values, it is within ACCURACY."""
    rest = iter(values)
    head = array("d", islice(rest, EXACT_UP_TO + 1))
    if len(head) <= EXACT_UP_TO:
        ordered = sorted(head)
        rank = (len(head) - 1) * percent / 100
        below, above = ordered[math.floor(rank)], ordered[math.ceil(rank)]
        return below + (above - below) * (rank % 1)
    from ddsketch import DDSketch

    sketch = DDSketch(ACCURACY)
    for part in (head, rest):
        for value in part:
            sketch.add(value)
    return sketch.get_quantile_value(percent / 100) or 0.0
