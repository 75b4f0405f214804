"""What there is to say about one benchmark of a run, as lines for every format."""

from collections import defaultdict
from collections.abc import Sequence

from benchbase.analysis.results import BenchmarkResult, Estimate, JobResult, Laggard
from benchbase.core.text import number, shorten
from benchbase.core.verdicts import Status


def interval_of(estimate: Estimate | None) -> str:
    if not estimate or not estimate.ci:
        return "-"
    half = estimate.ci[1] - estimate.value
    return f"±{half / abs(estimate.value):.1%}" if estimate.value else f"±{number(half)}"


def explain_job(job: JobResult) -> str:
    verdict = job.verdict
    cause = f" Cause: {verdict.cause}. {verdict.remedy or ''}".rstrip() if verdict.cause else ""
    return f"{(verdict.message or job.status).rstrip('.')}.{cause}"


def _alike(jobs: Sequence[JobResult]) -> dict[str, list[JobResult]]:
    by_explanation = defaultdict(list)
    for job in jobs:
        by_explanation[explain_job(job)].append(job)
    return by_explanation


def failure_lines(result: BenchmarkResult) -> list[str]:
    """Say why it did not pass. Jobs that ended alike share a line."""
    if result.status is Status.SKIPPED:
        return [f"skipped: {explanation}" for explanation in _alike(result.jobs)]
    lines = []
    for explanation, (first, *others) in _alike(result.failures).items():
        line = f"{first.stored.id} and {len(others)} more" if others else first.stored.id
        line += f" {shorten(explanation, 1000)}"
        if result.was_set_up and first.log_bytes:
            line += f" Log: {first.log}"
        lines.append(line)
    return [*lines, *result.missed]


def lag_line(laggard: Laggard) -> str:
    line = f"{laggard.name} lags its peers by {laggard.shortfall:.0%} ({number(laggard.value)})"
    return line if laggard.metric == "value" else f"{line} in {laggard.metric}"


def side_remarks(result: BenchmarkResult) -> list[str]:
    """Return its warnings, and the tuned settings that it ran with."""
    lines = list(result.warnings)
    tuned = result.stored.entry.tuned
    if isinstance(tuned, dict):  # a suite may use the key itself
        for scope, applied in tuned.items():
            if isinstance(applied, dict):
                lines.append(f"ran with the tuned {scope} of {applied.get('run')}")
    return lines


def remarks_on(result: BenchmarkResult) -> list[str]:
    """Return all of the above, the gravest first."""
    laggards = sorted(result.laggards, key=lambda laggard: -laggard.shortfall)
    return [*failure_lines(result), *map(lag_line, laggards), *side_remarks(result)]
