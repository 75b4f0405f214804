"""A run's results as a table with remarks."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from benchbase.analysis.gate import Kind
from benchbase.analysis.results import BenchmarkResult, Estimate, JobResult, Laggard, Summary
from benchbase.analysis.scaling import scalings
from benchbase.core.text import counted, listed, number, shorten
from benchbase.core.verdicts import Health, Status
from benchbase.metrics.values import RESOURCES
from benchbase.store.manifest import State
from benchbase.views.documents import one_or_many, plain, report_of
from benchbase.views.gates import not_judged_clause, reason_lines
from benchbase.views.page import Page, Tone
from benchbase.views.scaling import scaling_page

_MOST_REMARKS = 10
_MOST_METRICS = 40
_FEW_METRICS = 12  # beyond them, a reader's side figures would bury its main ones


def interval(estimate: Estimate | None) -> str:
    if not estimate or not estimate.ci:
        return "-"
    half = estimate.ci[1] - estimate.value
    return f"±{half / abs(estimate.value):.1%}" if estimate.value else f"±{number(half)}"


def jobs_cell(result: BenchmarkResult) -> str:
    jobs, failed = len(result.counted_jobs), len(result.failures)
    return f"{jobs} ({jobs - failed} ok)" if failed else str(jobs)


def peak_cell(result: BenchmarkResult) -> str:
    peak = result.of_peak
    return f"{peak.share:.0%} of {peak.of}" if peak and peak.share is not None else "-"


def gpu_remarks(summary: Summary) -> list[str]:
    """Worst first."""
    several = len({gpu.host for gpu in summary.gpus}) > 1
    faults = [(gpu, fault) for gpu in summary.gpus for fault in gpu.faults]
    lines = [
        f"{gpu.host if several else ''} GPU {gpu.device} {fault.message}.".lstrip()
        for gpu, fault in sorted(faults, key=lambda pair: pair[1].verdict.rank)
    ]
    unknown = defaultdict(list)
    for name, result in summary.benchmarks.items():
        if result.of_peak and result.of_peak.unknown:
            unknown[result.of_peak.unknown].append(name)
    return _capped(lines) + [
        f"No share of peak for {shorten(', '.join(names), 200)}: {why}."
        for why, names in unknown.items()
    ]


def run_title(summary: Summary) -> str:
    state = "still running" if summary.stored.state is State.RUNNING else "incomplete"
    return f"Run {summary.stored.name}{'' if summary.complete else f' ({state})'}"


def laggards_of(summary: Summary) -> dict[str, list[tuple[str, Laggard]]]:
    """By GPU, node or job: the benchmarks in which it lags. The worst come first."""
    lags = [(name, one) for name, result in summary.benchmarks.items() for one in result.laggards]
    found = defaultdict(list)
    for name, one in sorted(lags, key=lambda lag: -lag[1].shortfall):
        found[one.name].append((name, one))
    return found


def run_answer(summary: Summary) -> tuple[Tone, list[str]]:
    """What the run comes to, as clauses. The gravest comes first."""
    results, found = summary.benchmarks, list[tuple[Tone, str]]()
    total = counted(len(results), "benchmark")
    if failed := [name for name, one in results.items() if one.status.is_failure]:
        among = f"{len(failed)} of {total}" if failed[2:] else listed(failed)
        found.append((Tone.BAD, f"{among} failed"))
    faults = [(gpu, f) for gpu in summary.gpus for f in gpu.faults if f.verdict is not Health.GOOD]
    for gpu, fault in sorted(faults, key=lambda pair: pair[1].verdict.rank)[:1]:
        tone = Tone.BAD if fault.verdict is Health.BAD else Tone.WARN
        found.append((tone, f"GPU {gpu.device} of {gpu.host} {fault.message}"))
    if not summary.complete:
        is_running = summary.stored.state is State.RUNNING
        found.append((Tone.WARN, f"the run {'is still going' if is_running else 'did not finish'}"))
    lagging = laggards_of(summary)
    if lagging:
        name, *others = lagging
        benchmark, worst = lagging[name][0]
        tone = Tone.BAD if worst.verdict is Health.BAD else Tone.WARN
        found.append(
            (tone, f"{name} is {worst.shortfall:.0%} slower than its peers in {benchmark}")
        )
        if others:
            found.append((tone, f"{listed(others, 2)} {'lag' if len(others) > 1 else 'lags'} too"))
    named = [reason for reason in summary.gate.not_judged if reason.benchmark or reason.node]
    if named and summary.complete:
        found.append((Tone.WARN, not_judged_clause(named)))
    if doubted := [name for name, one in results.items() if one.of_peak and one.of_peak.doubted]:
        found.append((Tone.WARN, f"the share of peak is unusual in {listed(doubted)}"))
    passed, skipped = len(results) - len(summary.skipped), len(summary.skipped)
    if not passed:
        found.append((Tone.BAD, "nothing ran"))
    if not summary.gate.passed and not found and not summary.stored.is_experiment:
        found.append((Tone.BAD, reason_lines(summary.gate.reasons)[0]))
    if not found:
        whole = f"{passed} of {total}" if skipped else f"all {total}"
        whole = whole if len(results) > 2 or skipped else listed(list(results))
        warnings = len(summary.warnings) + sum(len(one.warnings) for one in results.values())
        caveat = f", with {counted(warnings, 'warning')}" if warnings else ""
        found.append((Tone.GOOD, f"{whole} passed{caveat}"))
    found.sort(key=lambda pair: pair[0].rank)
    clauses = [clause for _, clause in found]
    if skipped and not any(reason.kind is Kind.SKIPPED for reason in named):
        clauses.append(f"{skipped} {'was' if skipped == 1 else 'were'} skipped")
    return found[0][0], clauses


def scores_differ(runs: Sequence[Summary]) -> bool:
    """In the benchmarks that they cover."""
    scored = (run.benchmarks.values() for run in runs if run.score)
    return len({frozenset((b.name, b.weight) for b in own if b.weight) for own in scored}) > 1


def _priced(summary: Summary, price: float | None) -> dict[str, float | None]:
    return {"price_per_score": summary.score and price / summary.score} if price else {}


def reports_document(runs: Sequence[Summary], price: float | None) -> Any:
    return one_or_many([plain(report_of(run)) | _priced(run, price) for run in runs])


def untold_reasons(summary: Summary) -> list[str]:
    """Return the gate's reasons that no remark on a job, a GPU or a benchmark gives."""
    kinds = (Kind.MISSING, Kind.NO_LIMIT, Kind.NOT_COMPARABLE, Kind.HARDWARE)
    reasons = summary.gate.reasons
    return reason_lines(
        [each for each in reasons if each.kind in kinds and (each.benchmark or each.device is None)]
    )


def report_page(summary: Summary, price: float | None = None) -> Page:
    results = list(summary.benchmarks.values())
    header = ["benchmark", "status", "jobs", "value", "95% interval", "total", "units"]
    theirs = summary.stored.state is State.UNKNOWN
    has_peaks = any(result.peak_share is not None for result in results)
    header += ["of peak"] if has_peaks else []
    rows = []
    for result in results:
        estimate = result.estimate
        row = [result.name, result.status, jobs_cell(result), number(result.value)]
        row += [interval(estimate), number(result.total), estimate.units if estimate else ""]
        row += [peak_cell(result)] if has_peaks else []
        rows.append(row + [number(result.milabench[key]) for key in ("perf", "score") if theirs])
    header += ["milabench perf", "milabench score"] if theirs else []
    troubled = sorted(
        results, key=lambda result: (not result.status.is_failure, not result.laggards)
    )
    sections = [
        gpu_remarks(summary),
        untold_reasons(summary),
        [f"{result.name}: {remark}" for result in troubled for remark in remarks_on(result)],
        [line for result in results if (line := _other_metrics(result))],
        [f"Profile of {one.name}, for speedscope: {one.profile}" for one in results if one.profile],
        [*closing_remarks(summary), f"Run directory: {summary.stored.path}"],
    ]
    remarks = [line for section in sections if section for line in ("", *section)][1:]
    remarks += [f"price / score: {number(value)}" for value in _priced(summary, price).values()]
    answer = "; ".join(run_answer(summary)[1])
    title = f"{run_title(summary)}: {answer}\nOn {summary.stored.machine.describe()}"
    return Page(header, rows, remarks, title)


def report_pages(summary: Summary, price: float | None = None) -> list[Page]:
    return [report_page(summary, price), *(scaling_page(*one) for one in scalings(summary).items())]


def _other_metrics(result: BenchmarkResult) -> str:
    names = sorted(result.metrics.keys() - {result.headline}, key=lambda n: (n in RESOURCES, n))
    read = next((job.tally.reading.metrics for job in result.jobs if job.tally.reading), {})
    aside = {name for name, one in read.items() if not one.gates and len(read) > _FEW_METRICS}
    shown = [
        f"{n} {number(result.metrics[n].value)} {result.metrics[n].units}".strip()
        for n in [name for name in names if name not in aside][:_MOST_METRICS]
    ]
    more = [f"and {len(names) - len(shown)} more in the JSON"] if len(names) > len(shown) else []
    return (
        f"{result.name}: {', '.join(shown + more)}"
        if names and result.status is not Status.SKIPPED
        else ""
    )


def explain_job(job: JobResult) -> str:
    verdict = job.verdict
    cause = f" Cause: {verdict.cause}. {verdict.remedy or ''}".rstrip() if verdict.cause else ""
    return f"{(verdict.message or job.status).rstrip('.')}.{cause}"


def remarks_on(result: BenchmarkResult) -> list[str]:
    alike: dict[str, list[JobResult]] = defaultdict(list)
    for job in result.jobs if result.status is Status.SKIPPED else result.failures:
        alike[explain_job(job)].append(job)
    failures = []
    for text, jobs in alike.items():
        who = jobs[0].stored.id + (f" and {len(jobs) - 1} more" if jobs[1:] else "")
        has_log = jobs[0].log.exists() and jobs[0].log.stat().st_size and result.was_set_up
        if result.status is Status.SKIPPED:
            failures.append(f"skipped: {text}")
        else:
            failures.append(
                f"{who} {shorten(text, 1000)}" + (f" Log: {jobs[0].log}" if has_log else "")
            )
    lags = [
        f"{laggard.name} lags its peers by {laggard.shortfall:.0%} ({number(laggard.value)})"
        + ("" if laggard.metric == "value" else f" in {laggard.metric}")
        for laggard in sorted(result.laggards, key=lambda laggard: -laggard.shortfall)
    ]
    tuned = result.stored.entry.get("tuned")
    layers = tuned.items() if isinstance(tuned, dict) else ()  # a suite may use the key itself
    applied = [
        f"ran with the tuned {k} of {v.get('run')}" for k, v in layers if isinstance(v, dict)
    ]
    return [
        line
        for kind in (failures, result.missed, lags, result.warnings, applied)
        for line in _capped(kind)
    ]


def _capped(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_REMARKS
    return lines[:_MOST_REMARKS] + (
        [f"and {more} more like these, in the JSON"] if more > 0 else []
    )


def closing_remarks(summary: Summary) -> list[str]:
    results = summary.benchmarks.values()
    lacking = [result.name for result in results if result.weight and not result.total]
    if summary.score is not None:
        lines = [f"Score: {number(summary.score)} (weighted geometric mean of the totals)"]
    elif lacking:
        lines = [f"Score: none, since there is no result for {shorten(', '.join(lacking), 200)}"]
    elif any(result.weight for result in results):
        lines = ["Score: none, since no benchmark has both a weight and a positive total"]
    else:
        lines = []
    if summary.stored.state is State.UNKNOWN:
        lines.append(f"milabench's score: {summary.milabench['score']:.2f}")
    elif not summary.complete and summary.stored.state is not State.RUNNING:
        lines.append(f"Finish it with: bench run --resume {summary.stored.name}")
    elif any(result.estimate and not result.estimate.ci for result in results):
        lines.append("One job gives no interval: use --repeat 5 or --until-precision 2%.")
    if summary.stored.request.each_node:
        lines.append(f"For a verdict on each node: bench nodes {shlex.quote(summary.stored.name)}")
    return lines
