"""From a trial's jobs to its outcome."""

import math
import statistics
from collections.abc import Callable, Mapping

from benchbase.analysis.results import BenchmarkResult, JobResult
from benchbase.core.errors import BenchError, suggest
from benchbase.core.verdicts import Cause, Status
from benchbase.metrics.tally import Tally
from benchbase.suite.fields import Range
from benchbase.tuning.trials import Parameters, TrialOutcome, TrialStatus

_LOSING = 0.7
_FEWEST_RATES = 6


def outcome_of(
    result: BenchmarkResult,
    parameters: Parameters,
    limits: Mapping[str, Range],
    max_variation: float,
) -> TrialOutcome:
    estimate = result.estimate

    def outcome(status: TrialStatus, reason: str | None) -> TrialOutcome:
        return TrialOutcome(
            parameters,
            status,
            value=None if result.failures else result.value,
            reason=reason,
            label=result.name,
            units=estimate.units if estimate else "",
            better=(estimate and estimate.better) or "higher",
        )

    failures = [job.verdict for job in result.jobs if job.status is not Status.OK]
    if failures:
        verdict = failures[0]
        if verdict.cause_code in (Cause.GPU_MEMORY, Cause.HOST_MEMORY):
            return outcome(TrialStatus.OUT_OF_MEMORY, verdict.message)
        is_timeout = verdict.status is Status.TIMEOUT
        return outcome(TrialStatus.TIMEOUT if is_timeout else TrialStatus.FAILED, verdict.message)
    if estimate is None:
        return outcome(TrialStatus.FAILED, "gave no value")
    if result.missed:
        return outcome(TrialStatus.OVER_LIMIT, result.missed[0])
    for name, limit in limits.items():
        if name not in result.metrics:
            raise BenchError(
                f"sweep.limits names '{name}', which is not a metric.{suggest(name, result.metrics)}"
            )
        if breach := limit.breach(result.metrics[name].value):
            return outcome(TrialStatus.OVER_LIMIT, f"has {name} {breach}")
    if any(job.tally.abandoned for job in result.jobs):
        return outcome(TrialStatus.STOPPED, "was stopped early, far behind the best")
    for job in result.jobs:
        variation = _variation(job)
        if variation is not None and variation > max_variation:
            return outcome(TrialStatus.UNSTABLE, f"had rates that varied by {variation:.0%}")
    return outcome(TrialStatus.OK, None)


def _variation(job: JobResult) -> float | None:
    """Return the relative standard deviation of a job's rates after its warm-up, if it has four."""
    stream = None if job.values.by_rule else job.tally.main_stream()
    if not stream:
        return None
    series = job.tally.rates[stream]
    steady = series.means[job.values.warmup_samples // series.width :] if series else []
    return statistics.stdev(steady) / statistics.fmean(steady) if len(steady) >= 4 else None


def clearly_losing(best_rate: float) -> Callable[[Tally], bool]:
    """Return a test for a job that is far behind for six rates, and no longer warming up."""

    def is_losing(tally: Tally) -> bool:
        stream = tally.main_stream()
        rates = tally.rates[stream].means if stream else []
        if len(rates) < _FEWEST_RATES or (tally.progress or math.inf) < 0.15:
            return False
        recent = rates[-_FEWEST_RATES:]
        return max(recent) < _LOSING * best_rate and sum(recent[3:]) < 1.1 * sum(recent[:3])

    return is_losing
