"""What a run comes to, in a sentence and a few figures."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from benchbase.analysis.gate import Objection, ObjectionKind
from benchbase.analysis.results import Laggard, Summary
from benchbase.core.text import counted, listed, number
from benchbase.core.verdicts import Health, Status
from benchbase.store.manifest import State
from benchbase.views.cells import Tone, amount, tone_of
from benchbase.views.document import Answer, Figure
from benchbase.views.gates import not_judged_clause, reason_lines
from benchbase.views.remarks import interval_of

_MOST_NAMED = 2


class _Clause(NamedTuple):
    tone: Tone
    text: str
    starts_with_a_name: bool = False


class Lag(NamedTuple):
    benchmark: str
    laggard: Laggard


def run_title(summary: Summary) -> str:
    title = f"Run {summary.stored.name}"
    if summary.complete:
        return title
    return f"{title} ({'still running' if summary.stored.state is State.RUNNING else 'incomplete'})"


def lags_by_place(summary: Summary) -> dict[str, list[Lag]]:
    """Return where each GPU, node or job lags its peers. The worst come first."""
    lags = [
        Lag(name, laggard)
        for name, result in summary.benchmarks.items()
        for laggard in result.laggards
    ]
    by_place = defaultdict(list)
    for lag in sorted(lags, key=lambda lag: -lag.laggard.shortfall):
        by_place[lag.laggard.name].append(lag)
    return by_place


def run_answer(summary: Summary) -> Answer:
    clauses = sorted(_troubles(summary), key=lambda clause: clause.tone.rank)
    if not clauses:
        clauses = [_without_trouble(summary)]
    texts = [clause.text for clause in clauses]
    skips_are_named = any(reason.kind is ObjectionKind.SKIPPED for reason in _not_judged(summary))
    if summary.skipped and not skips_are_named:
        verb = "was" if len(summary.skipped) == 1 else "were"
        texts.append(f"{counted(len(summary.skipped), 'benchmark')} {verb} skipped")
    first = clauses[0]
    return Answer(first.tone, "; ".join(texts), first.text, first.starts_with_a_name)


def _not_judged(summary: Summary) -> list[Objection]:
    return [reason for reason in summary.gate.not_judged if reason.benchmark or reason.node]


def _troubles(summary: Summary) -> Iterator[_Clause]:
    results = summary.benchmarks
    failed = [name for name, result in results.items() if result.status.is_failure]
    if len(failed) > _MOST_NAMED:
        yield _Clause(Tone.BAD, f"{len(failed)} of {counted(len(results), 'benchmark')} failed")
    elif failed:
        yield _Clause(Tone.BAD, f"{listed(failed)} failed", starts_with_a_name=True)
    yield from _gravest_gpu_fault(summary)
    if not summary.complete:
        is_running = summary.stored.state is State.RUNNING
        yield _Clause(Tone.WARN, f"the run {'is still going' if is_running else 'did not finish'}")
    yield from _lags(summary)
    if summary.complete and (reasons := _not_judged(summary)):
        yield _Clause(Tone.WARN, not_judged_clause(reasons))
    doubted = [
        name for name, result in results.items() if result.of_peak and result.of_peak.doubted
    ]
    if doubted:
        yield _Clause(Tone.WARN, f"the share of peak is unusual in {listed(doubted)}")
    if len(summary.skipped) == len(results):
        yield _Clause(Tone.BAD, "nothing ran")


def _gravest_gpu_fault(summary: Summary) -> Iterator[_Clause]:
    faults = [
        (gpu, fault)
        for gpu in summary.gpus
        for fault in gpu.faults
        if fault.verdict is not Health.GOOD
    ]
    if faults:
        gpu, fault = min(faults, key=lambda of_gpu: of_gpu[1].verdict.rank)
        yield _Clause(tone_of(fault.verdict), f"GPU {gpu.device} of {gpu.host} {fault.message}")


def _lags(summary: Summary) -> Iterator[_Clause]:
    if not (by_place := lags_by_place(summary)):
        return
    place, *other_places = by_place
    worst = by_place[place][0].laggard
    tone = tone_of(worst.verdict)
    benchmarks = list(dict.fromkeys(lag.benchmark for lag in by_place[place]))
    size, where = f"{worst.shortfall:.0%}", listed(benchmarks)
    if len(benchmarks) > 1:
        size = f"up to {size}"
    if len(benchmarks) > _MOST_NAMED:
        where = counted(len(benchmarks), "benchmark")
    text = f"{place} is {size} slower than its peers in {where}"
    yield _Clause(tone, text, starts_with_a_name=True)
    if other_places:
        verb = "lag" if len(other_places) > 1 else "lags"
        yield _Clause(tone, f"{listed(other_places, _MOST_NAMED)} {verb} too")


def _without_trouble(summary: Summary) -> _Clause:
    """Only the gate can call it a pass, since it may know of a reason that has no clause above."""
    if not summary.gate.passed and not summary.stored.is_experiment:
        return _Clause(Tone.BAD, reason_lines(summary.gate.reasons)[0], starts_with_a_name=True)
    results = summary.benchmarks
    warnings = len(summary.warnings) + sum(len(result.warnings) for result in results.values())
    passed = f"passed, with {counted(warnings, 'warning')}" if warnings else "passed"
    total = counted(len(results), "benchmark")
    if summary.skipped:
        return _Clause(Tone.GOOD, f"{len(results) - len(summary.skipped)} of {total} {passed}")
    if len(results) > _MOST_NAMED:
        return _Clause(Tone.GOOD, f"all {total} {passed}")
    return _Clause(Tone.GOOD, f"{listed(list(results))} {passed}", starts_with_a_name=True)


def run_figures(summary: Summary) -> list[Figure]:
    results = list(summary.benchmarks.values())
    with_result = sum(result.status is Status.OK for result in results)
    figures = [Figure(f"{with_result} of {len(results)}", "benchmarks ran well")]
    if failed := sum(job.status.is_failure for result in results for job in result.jobs):
        jobs = sum(len(result.counted_jobs) for result in results)
        figures.append(Figure(f"{failed:,} of {jobs:,}", "jobs failed", Tone.BAD))
    if by_place := lags_by_place(summary):
        benchmark, worst = next(iter(by_place.values()))[0]
        size = f"▼ {worst.shortfall:.0%} slower"
        figures.append(Figure(size, f"{worst.name}, in {benchmark}", tone_of(worst.verdict)))
    if shares := [result.peak_share for result in results if result.peak_share is not None]:
        span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (min(shares), max(shares))))
        figures.append(Figure(span, f"of the GPUs' peak, in {counted(len(shares), 'benchmark')}"))
    if len(results) == 1 and (estimate := results[0].estimate):
        label = f"{results[0].name}, {interval_of(estimate)}" if estimate.ci else results[0].name
        figures.append(Figure(amount(estimate.value, estimate.units), label))
    elif summary.score is not None:
        figures.append(Figure(number(summary.score), "score; higher is better"))
    if summary.is_by_milabench:
        figures.append(Figure(number(summary.milabench["score"]), "milabench's score"))
    return figures
