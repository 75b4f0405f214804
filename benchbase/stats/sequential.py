"""An interval for a mean that stays valid however often it is looked at.

It inverts the t test's Bayes factor, which under no effect is a martingale: by Ville's inequality
it passes 1 / alpha, at any time at all, with a probability of at most alpha.
"""

import math
import statistics
from collections.abc import Sequence

from benchbase.core.verdicts import Verdict

_PRIOR = 2.0  # the variance of the effect, in units of the noise; it can decide from four pairs


def anytime_interval(values: Sequence[float], alpha: float) -> tuple[float, float]:
    count = len(values)
    spread = 1 + count * _PRIOR
    needed = (math.sqrt(spread) / alpha) ** (2 / max(1, count))
    if count < 2 or needed >= spread:
        return -math.inf, math.inf
    t_squared = (count - 1) * (needed - 1) / (1 - needed / spread)
    mean = statistics.fmean(values)
    half = math.sqrt(t_squared * statistics.variance(values) / count)
    return mean - half, mean + half


def verdict(gains: Sequence[float], alpha: float, min_effect: float) -> Verdict:
    """Give a verdict from the logarithms of paired speed-ups."""
    low, high = anytime_interval(gains, alpha)
    lowest = math.log1p(-min_effect) if min_effect < 1 else -math.inf
    if lowest <= low and high <= math.log1p(min_effect):
        return Verdict.SAME
    if (low > 0 or high < 0) and abs(math.expm1(statistics.fmean(gains))) >= min_effect:
        return Verdict.BETTER if low > 0 else Verdict.WORSE
    return Verdict.INCONCLUSIVE
