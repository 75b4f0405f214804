"""From a trial's jobs to its outcome."""

import math
import statistics
from collections.abc import Callable, Mapping

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.errors import BenchError, suggest
from benchbase.metrics.causes import OUT_OF_GPU_MEMORY, OUT_OF_HOST_MEMORY
from benchbase.metrics.tally import Tally
from benchbase.suite.fields import Expectation
from benchbase.tuning.trials import Outcome, Parameters

_LOSING = 0.7
_FEWEST_RATES = 6


def outcome_of(
    result: BenchmarkResult,
    parameters: Parameters,
    limits: Mapping[str, Expectation],
    max_variation: float,
) -> Outcome:
    estimate = result.estimate

    def outcome(status: str, reason: str | None) -> Outcome:
        units, better = (
            (estimate.units, estimate.better or "higher") if estimate else ("", "higher")
        )
        value = result.value if status not in ("failed", "timeout", "out-of-memory") else None
        return Outcome(parameters, status, value, reason, result.name, units, better)

    for job in result.jobs:
        if job.status != "ok":
            no_memory = job.cause in (OUT_OF_GPU_MEMORY, OUT_OF_HOST_MEMORY)
            return outcome(
                "out-of-memory"
                if no_memory
                else "timeout"
                if job.status == "timeout"
                else "failed",
                job.message,
            )
    if estimate is None:
        return outcome("failed", "gave no value")
    if result.missed:
        return outcome("over-limit", result.missed[0])
    for name, limit in limits.items():
        if name not in result.metrics:
            raise BenchError(
                f"sweep.limits names '{name}', which is not a metric.{suggest(name, result.metrics)}"
            )
        if breach := limit.breach(result.metrics[name].value):
            return outcome("over-limit", f"has {name} {breach}")
    if any(job.tally.abandoned for job in result.jobs):
        return outcome("stopped", "was stopped early, far behind the best")
    for job in result.jobs:
        stream = None if job.values.by_rule else job.tally.main_stream()
        series = job.tally.rates[stream] if stream else None
        steady = series.means[job.values.warmup_samples // series.width :] if series else []
        if (
            len(steady) >= 4
            and (variation := statistics.stdev(steady) / statistics.fmean(steady)) > max_variation
        ):
            return outcome("unstable", f"had rates that varied by {variation:.0%}")
    return outcome("ok", None)


def clearly_losing(best_rate: float) -> Callable[[Tally], bool]:
    """Far behind for six rates, and no longer warming up."""

    def is_losing(tally: Tally) -> bool:
        stream = tally.main_stream()
        rates = tally.rates[stream].means if stream else []
        if len(rates) < _FEWEST_RATES or (tally.progress or math.inf) < 0.15:
            return False
        recent = rates[-_FEWEST_RATES:]
        return max(recent) < _LOSING * best_rate and sum(recent[3:]) < 1.1 * sum(recent[:3])

    return is_losing
