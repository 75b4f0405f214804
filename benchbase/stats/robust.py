"""Telling the unusual from the ordinary, without letting it set the scale."""

import statistics
from collections.abc import Sequence

_MAD_TO_SIGMA = 1.4826


def centre_and_spread(values: Sequence[float]) -> tuple[float, float]:
    """Return the median, and a standard deviation estimated from the distances to it."""
    centre = statistics.median(values)
    return centre, _MAD_TO_SIGMA * statistics.median(abs(value - centre) for value in values)


def warmup_length(rates: Sequence[float]) -> int:
    """Return how many leading rates lie outside the band of the second half.

    A slow start may take up to half of them. A fast one (a prefetch queue, unsynchronized GPU
    work) may take a tenth; beyond that the job is slowing down, and that is part of its result.
    """
    half = len(rates) // 2
    if len(rates) < 4:
        return 0
    centre, spread = centre_and_spread(rates[half:])
    band = max(3 * spread, 0.02 * centre)
    # What recurs, such as the first step of each epoch, is not warm-up.
    deciles = statistics.quantiles(rates[half:], n=10, method="inclusive")
    low = min(0.98 * deciles[0], centre - band)
    high = max(1.02 * deciles[-1], centre + band)
    length = 0
    while length < half and not low <= rates[length] <= high:
        if rates[length] > high and length >= max(1, len(rates) // 10):
            level = rates[length]
            while length and high < rates[length - 1] <= 1.2 * level:
                length -= 1
            break
        length += 1
    if length and abs((last := rates[length - 1]) - centre) > 0.2 * centre:
        again = [
            index for index in range(length, len(rates)) if abs(rates[index] - last) <= 0.2 * last
        ]
        if len(again) >= 2 and again[-1] >= half:  # it recurs too, only more rarely
            length -= 1
    # Compilation often comes again at the second or third step.
    early = max(2, len(rates) // 10)
    slowest = min(rates[early:])
    return max([length, *(index + 1 for index in range(early) if rates[index] < slowest / 2)])
