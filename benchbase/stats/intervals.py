"""The mean of independent values, with its 95% interval."""

import math
import statistics
from collections.abc import Sequence

# Student's t at 97.5%, by degrees of freedom. SciPy takes longer to import than a short run.
_T = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582, 2.446912, 2.364624, 2.306004, 2.262157)
_Z = statistics.NormalDist().inv_cdf(0.975)


def t_975(degrees: int) -> float:
    if degrees <= len(_T):
        return _T[degrees - 1]
    terms = (  # the Cornish-Fisher expansion
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    )
    return _Z + float(sum(term / degrees**power for power, term in enumerate(terms, start=1)))


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Return the 95% interval of the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    mean = statistics.fmean(values)
    half = t_975(len(values) - 1) * math.dist(values, [mean] * len(values))
    half /= math.sqrt(len(values) * (len(values) - 1))
    return mean - half, mean + half


def relative_half_width(values: Sequence[float]) -> float:
    interval = mean_interval(values)
    if interval is None or not sum(interval):
        return math.inf
    return (interval[1] - interval[0]) / abs(sum(interval))


def weighted_geometric_mean(values_and_weights: Sequence[tuple[float, float]]) -> float:
    total = sum(weight for _, weight in values_and_weights)
    return math.exp(sum(weight * math.log(value) for value, weight in values_and_weights) / total)
