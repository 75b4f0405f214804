"""The ratio between two sets of jobs, on the log scale, and how sure one can be of it."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

# The promise is 5% of unchanged suites; the rest is room for noise that is not quite normal.
FAMILY_ALPHA = 0.04
_MOST_JOBS = 1000
_UNLIKE_NOISE = 25  # a ratio of variances


@dataclass(frozen=True)
class Variance:
    value: float
    degrees: float


@dataclass(frozen=True)
class NightNoise:
    """Of log values, from earlier runs."""

    between_runs: Variance  # what no number of jobs averages away
    of_one_job: Variance  # how a run of a single job varies in all


@dataclass(frozen=True)
class LogRatio:
    mean: float
    error: float
    degrees: float

    @property
    def p_value(self) -> float:
        if not self.error:
            return 0.0 if self.mean else 1.0
        return float(2 * stdtr(self.degrees, -abs(self.mean) / self.error))

    def half_width(self, alpha: float) -> float:
        return float(stdtrit(self.degrees, 1 - alpha / 2)) * self.error

    def interval(self, alpha: float) -> tuple[float, float]:
        half = min(self.half_width(alpha), 100)
        return math.exp(self.mean - half), math.exp(self.mean + half)


def _mean_and_variance(values: Sequence[float]) -> tuple[float, float]:
    logs = [math.log(value) for value in values]
    mean = statistics.fmean(logs)
    return mean, sum((log - mean) ** 2 for log in logs) / max(1, len(logs) - 1)


def geometric_ratio(base: Sequence[float], new: Sequence[float]) -> float:
    return math.exp(_mean_and_variance(new)[0] - _mean_and_variance(base)[0])


def log_ratio(
    base: Sequence[float], new: Sequence[float], night: NightNoise | None, jobs: int | None = None
) -> LogRatio | None:
    """A t interval; with `jobs`, as if each side had that many. None if noise is unknown."""
    parts = []
    shared_by = 0
    for values in (base, new):
        count = max(jobs or 0, len(values))
        if len(values) > 1:
            parts.append(Variance(_mean_and_variance(values)[1] / count, count - 1))
            shared_by += 1
        elif night is None:
            return None
    if len(base) == len(new) and parts:
        # Equal counts make Student's pooled test safe and stronger, unless one side is far noisier.
        low, high = sorted(part.value for part in parts)
        if high <= _UNLIKE_NOISE * low:
            parts = [Variance(low + high, 2 * parts[0].degrees)]
    if night:
        alone = 2 - shared_by
        value = shared_by * night.between_runs.value + alone * night.of_one_job.value
        parts.append(Variance(value, night.between_runs.degrees))
    total = sum(part.value for part in parts)
    spread = sum((part.value / total) ** 2 / part.degrees for part in parts) if total else 1
    return LogRatio(math.log(geometric_ratio(base, new)), math.sqrt(total), 1 / spread)


def night_noise(stretches: Sequence[Sequence[Sequence[float]]]) -> NightNoise | None:
    """From stretches of successive runs with the same software, each run a list of job values."""
    steps, explained, job_variances = [], [], []
    for stretch in stretches:
        runs = [(*_mean_and_variance(values), len(values)) for values in stretch]
        steps += [(b[0] - a[0]) ** 2 / 2 for a, b in itertools.pairwise(runs)]
        explained += [variance / count for _, variance, count in runs]
        job_variances += [variance for _, variance, _ in runs]
    if len(steps) < 3:
        return None
    # A real change or a bad night is one or two huge steps, and is not noise. The largest step
    # is kept where it is merely large: a few steps often have a tiny median by chance.
    cut = (50 + 2000 / len(steps) ** 2) * max(statistics.median(steps), 1e-6)
    kept = [step for step in steps if step <= cut]
    between = max(0.0, statistics.fmean(kept) - statistics.fmean(explained))
    degrees = 2 * len(kept) ** 2 / (3 * len(kept) - 1)  # successive steps share a run
    one_job = between + statistics.fmean(job_variances)
    return NightNoise(Variance(between, degrees), Variance(one_job, degrees))


def holm_levels(p_values: Sequence[float]) -> list[float]:
    """The level at which each test is judged, so that the family errs at most FAMILY_ALPHA."""
    levels = [0.0] * len(p_values)
    left = len(p_values)
    for position in sorted(range(len(p_values)), key=p_values.__getitem__):
        levels[position] = FAMILY_ALPHA / left
        left -= p_values[position] < levels[position]
    return levels


def decide(ratio: LogRatio, alpha: float, min_effect: float) -> str:
    """higher, lower, same or inconclusive."""
    change = math.expm1(ratio.mean)
    if ratio.p_value < alpha and abs(change) >= min_effect:
        return "higher" if change > 0 else "lower"
    low, high = ratio.interval(0.05)
    return "same" if 1 - min_effect <= low and high <= 1 + min_effect else "inconclusive"


def jobs_to_decide(
    base: Sequence[float],
    new: Sequence[float],
    night: NightNoise | None,
    alpha: float,
    min_effect: float,
) -> int | None:
    """Jobs a side at which this ratio and noise would get a verdict. None if no number would."""
    jobs = min(len(base), len(new))
    if jobs == 1:
        return 5  # the noise between jobs is not known yet
    while jobs < _MOST_JOBS:
        jobs = max(jobs + 1, round(1.15 * jobs))
        ratio = log_ratio(base, new, night, jobs)
        if ratio and decide(ratio, alpha, min_effect) != "inconclusive":
            return jobs
    return None
