"""The ratio between the means of two sets of jobs, and how sure one can be of it.

Variances are relative: of a value over its mean. docs/statistics.md gives the reasons.
"""

import itertools
import math
import statistics
from collections.abc import Sequence

from scipy.special import fdtri, stdtr, stdtrit

from benchbase.core.direction import is_a_gain
from benchbase.core.records import Struct
from benchbase.core.verdicts import Verdict

# The promise is that a gate stops at most 5% of unchanged suites. Regressions in the metrics that
# gate get 3.5% of them, and the rest is left for losses that are large but undecided.
FAMILY_ALPHA = 0.04
SIDE_ALPHA = 0.005
_FOR_WORSE = 7 / 8  # the part of that chance that regressions get
# A test's share of the chance grows with its standard error, between these two.
_QUIET = 0.005
_NOISY = 0.035
_MOST_JOBS = 1000
_UNLIKE_SIDES = 25  # a ratio of variances
_UNLIKE_EARLIER = 5  # the same
_EARLIER_DEGREES = 16  # earlier runs say only so much of today's noise
# The deviation allowed for a month's drift: so many times that of a job, up to a cap.
_DRIFT_IN_JOBS = 2
_DRIFT_CAP = 0.015
_DRIFT_DEGREES = 100
_LEAST_DRIFT = 0.15  # of a month's
# A step between runs is no longer noise once it is this large, and so many times the small ones.
_LEAST_JUMP = 0.07
_JUMP_IN_STEPS = 12
_MONTH_H = 30 * 24


class Variance(Struct, frozen=True):
    value: float
    degrees: float

    def half_width(self, alpha: float) -> float:
        return min(float(stdtrit(self.degrees, 1 - alpha / 2)) * math.sqrt(self.value), 100)


class Noise(Struct, frozen=True):
    """What is known beyond the two runs' own jobs."""

    drift: float = 0  # as a share of a month's
    between_jobs: Variance | None = None
    between_runs: Variance | None = None  # what no number of jobs averages away
    one_side_will_do: bool = False  # to tell the scatter of both
    degrees_left: float = 1  # the share of the jobs' degrees of freedom that pairing did not spend


class LogRatio(Struct, frozen=True):
    mean: float
    measured: Variance
    with_drift: Variance

    @property
    def p_value(self) -> float:
        if not self.with_drift.value:
            return 0.0 if self.mean else 1.0
        t = abs(self.mean) / math.sqrt(self.with_drift.value)
        return float(2 * stdtr(self.with_drift.degrees, -t))

    @property
    def total_variance(self) -> float:
        """Estimate the variance as if nothing had changed, so that the change itself counts in it.

        If nothing did change, this is independent of the test's p value. It may therefore decide
        the test's share of the chance of a false alarm without raising that chance.
        """
        degrees = self.measured.degrees
        return (degrees * self.measured.value + self.mean**2) / (degrees + 1)

    def interval(self, alpha: float) -> tuple[float, float]:
        return self._around(self.with_drift.half_width(alpha))

    @property
    def plain_interval(self) -> tuple[float, float]:
        """The 95% interval of how the two runs differed, whether by drift or not."""
        return self._around(self.measured.half_width(0.05))

    def _around(self, half: float) -> tuple[float, float]:
        return math.exp(self.mean - half), math.exp(self.mean + half)


def _scatter(values: Sequence[float]) -> Variance:
    mean = math.fsum(values) / len(values)
    degrees = len(values) - 1
    squares = math.dist(values, [mean] * len(values)) ** 2 if min(values) < max(values) else 0
    return Variance(squares / mean**2 / max(1, degrees), degrees)


def _pooled(parts: Sequence[Variance]) -> Variance | None:
    degrees = sum(part.degrees for part in parts)
    return (
        Variance(sum(part.value * part.degrees for part in parts) / degrees, degrees)
        if degrees
        else None
    )


def _summed(parts: Sequence[Variance]) -> Variance:
    """Add variances, with Satterthwaite's degrees of freedom."""
    total = sum(part.value for part in parts)
    spread = sum((part.value / total) ** 2 / part.degrees for part in parts) if total else 1
    return Variance(total, 1 / spread)


def log_ratio(
    base: Sequence[float], new: Sequence[float], noise: Noise | None = None, jobs: int = 0
) -> LogRatio | None:
    """Set up a t test of the ratio of two means. Return None if the noise is unknown.

    With `jobs`, it is as if each side had that many.
    """
    noise = noise or Noise()
    counts = len(base), len(new)
    jobs_that_tell = max(counts) if noise.one_side_will_do else min(counts)
    if not noise.between_runs and jobs_that_tell == 1:
        return None
    sampling, job = _sampling(base, new, noise.between_jobs, jobs)
    sampling = [
        Variance(part.value, max(1, part.degrees * noise.degrees_left)) for part in sampling
    ]
    nights = Variance(0, 1)
    if noise.between_runs:
        nights = Variance(2 * noise.between_runs.value, noise.between_runs.degrees)
    deviation = math.sqrt((job or nights).value)
    drift = (noise.drift * min(_DRIFT_IN_JOBS * deviation, _DRIFT_CAP)) ** 2
    return LogRatio(
        math.log(statistics.fmean(new) / statistics.fmean(base)),
        _summed([*sampling, nights]),
        _summed([*sampling, nights if nights.value > drift else Variance(drift, _DRIFT_DEGREES)]),
    )


def _sampling(
    base: Sequence[float], new: Sequence[float], usual: Variance | None, jobs: int
) -> tuple[list[Variance], Variance | None]:
    """Return what the scatter of jobs adds to the ratio's variance, and the variance of one job."""
    counts = max(jobs, len(base)), max(jobs, len(new))
    sides = [
        Variance(_scatter(values).value, count - 1)
        for values, count in zip((base, new), counts, strict=True)
        if len(values) > 1
    ]
    job = _pooled(sides)
    if usual and (job is None or job.value <= _UNLIKE_EARLIER * usual.value):
        job = _pooled([*sides, usual])
    elif len(sides) == 2:
        # Equal counts make Student's pooled test safe and stronger, unless one side is far noisier.
        low, high = sorted(side.value for side in sides)
        by_chance = fdtri(sides[0].degrees, sides[0].degrees, 0.995)  # large, with few jobs
        if counts[0] != counts[1] or high > max(_UNLIKE_SIDES, by_chance) * low:
            return [Variance(side.value / (side.degrees + 1), side.degrees) for side in sides], job
    if job is None:
        return [], None
    return [Variance(job.value * sum(1 / count for count in counts), job.degrees)], job


def noise_of(stretches: Sequence[Sequence[Sequence[float]]], gap_s: float) -> Noise:
    """Learn the noise from stretches of successive runs with the same software.

    Each run is a list of its jobs' values. `gap_s` is the time between the two runs that are
    compared.
    """
    drift = min(1, max(_LEAST_DRIFT, math.log1p(gap_s / 3600) / math.log1p(_MONTH_H)))
    steps = [
        math.log(statistics.fmean(later) / statistics.fmean(earlier)) ** 2 / 2
        for stretch in stretches
        for earlier, later in itertools.pairwise(stretch)
    ]
    scatters = [_scatter(values) for stretch in stretches for values in stretch]
    steps = _without_jumps(steps, scatters)
    if len(steps) < 3:
        return Noise(drift)
    cut = _outlying([scatter.value for scatter in scatters if scatter.degrees] or [0])
    scatters = [scatter for scatter in scatters if scatter.value <= cut]
    explained = statistics.fmean(scatter.value / (scatter.degrees + 1) for scatter in scatters)
    cut = _outlying(steps)
    kept = [step for step in steps if step <= cut]
    degrees = 2 * len(kept) ** 2 / (3 * len(kept) - 1)  # successive steps share a run
    between = Variance(max(0.0, statistics.fmean(kept) - explained), degrees)
    job = _pooled(scatters)
    return Noise(drift, job and Variance(job.value, min(job.degrees, _EARLIER_DEGREES)), between)


def _without_jumps(steps: list[float], scatters: Sequence[Variance]) -> list[float]:
    """Leave out the steps that dwarf the small ones, which a short history would take for noise.

    An odd run makes two such jumps, and so does a regression that was mended.
    """
    if not steps:
        return steps
    small_step = sorted(steps)[len(steps) // 4]
    of_a_mean = statistics.median(scatter.value / (scatter.degrees + 1) for scatter in scatters)
    largest = max(_LEAST_JUMP**2 / 2, _JUMP_IN_STEPS**2 * max(small_step, of_a_mean))
    return [step for step in steps if step <= largest]


def _outlying(squares: list[float]) -> float:
    """Return the size beyond which a square is a real change or a bad night, and not noise.

    The largest is kept where it is merely large: a few often have a tiny median by chance.
    """
    return (50 + 2000 / len(squares) ** 2) * max(statistics.median(squares), 1e-6)


def holm_levels(tests: Sequence[LogRatio], look_worse: Sequence[bool], alpha: float) -> list[float]:
    """Return the level at which each test is judged, so that the family errs at most `alpha`.

    The chance is spent where it finds the most: on regressions rather than gains, and on
    benchmarks that are noisy or have moved rather than those that are quiet and still.
    """
    weights = [min(max(test.total_variance, _QUIET**2), _NOISY**2) for test in tests]
    sides = [2 * (_FOR_WORSE if is_worse else 1 - _FOR_WORSE) for is_worse in look_worse]
    p_values = [test.p_value for test in tests]
    weight_left = sum(weights)
    levels = [0.0] * len(tests)
    for index in sorted(
        range(len(tests)), key=lambda index: p_values[index] / weights[index] / sides[index]
    ):
        levels[index] = alpha * sides[index] * weights[index] / weight_left
        if p_values[index] < levels[index]:
            weight_left -= weights[index]
    return levels


def decide(ratio: LogRatio, alpha: float, min_effect: float, better: str = "higher") -> Verdict:
    change = math.expm1(ratio.mean)
    if ratio.p_value < alpha and abs(change) >= min_effect:
        return Verdict.BETTER if is_a_gain(change, better) else Verdict.WORSE
    low, high = ratio.plain_interval
    is_within = 1 - min_effect <= low and high <= 1 + min_effect
    return Verdict.SAME if is_within else Verdict.INCONCLUSIVE


def jobs_to_decide(
    base: Sequence[float], new: Sequence[float], noise: Noise, alpha: float, min_effect: float
) -> int | None:
    """Return how many jobs a side would give this ratio a verdict, or None if no number would."""
    jobs = min(len(base), len(new))
    if jobs == 1 and not noise.between_jobs:
        return 5  # the noise between jobs is not known yet
    while jobs < _MOST_JOBS:
        jobs = max(jobs + 1, round(1.15 * jobs))
        ratio = log_ratio(base, new, noise, jobs)
        if ratio and decide(ratio, alpha, min_effect) is not Verdict.INCONCLUSIVE:
            return jobs
    return None
