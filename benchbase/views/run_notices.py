"""What needs attention in a run: its GPUs, its failures, its laggards and its gate's reasons."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from benchbase.analysis.evidence import Evidence
from benchbase.analysis.gate import ObjectionKind
from benchbase.analysis.places import place_name
from benchbase.analysis.results import BenchmarkResult, JobResult, Summary
from benchbase.core.hostlists import fold, natural_order
from benchbase.core.text import listed, sentence, shorten
from benchbase.core.verdicts import Health, Status
from benchbase.views.cells import Cell, Tone, tone_of
from benchbase.views.document import Block, Fold, Log, Notice, OnPage, first_few
from benchbase.views.gates import reason_lines
from benchbase.views.links import Links, anchor
from benchbase.views.percentages import with_arrow
from benchbase.views.remarks import failure_lines, lag_line
from benchbase.views.run_answer import lags_by_place

MOST_LINES = 10
_MOST_PLACES = 50
# No line about a job, a GPU or a benchmark gives these reasons of the gate.
_TOLD_BY_THE_GATE = (
    ObjectionKind.MISSING,
    ObjectionKind.NO_LIMIT,
    ObjectionKind.NOT_COMPARABLE,
    ObjectionKind.HARDWARE,
)


def run_notices(summary: Summary, evidence: Evidence, links: Links) -> list[Notice]:
    """What is wrong with the hardware comes first, since it may explain the rest."""
    troubled = [
        result
        for result in summary.benchmarks.values()
        if result.status not in (Status.OK, Status.SKIPPED)
    ]
    return [
        *_gpu_notices(summary),
        *_gate_notices(summary),
        *failure_notices(troubled, summary.stored.name, evidence, links),
        *_laggard_notices(summary),
    ]


def gpu_lines(summary: Summary, health: Health) -> list[str]:
    """Return what the GPUs' readings showed that gives this verdict."""
    has_several_hosts = len({gpu.host for gpu in summary.gpus}) > 1
    return [
        f"{place_name(gpu.host if has_several_hosts else '', gpu.device)} {fault.message}."
        for gpu in summary.gpus
        for fault in gpu.faults
        if fault.verdict is health
    ]


def _gpu_notices(summary: Summary) -> list[Notice]:
    return [
        Notice(
            tone_of(health),
            "The state of the GPUs",
            health,
            first_few(lines, MOST_LINES),
            lines_name_their_subject=True,
        )
        for health in (Health.BAD, Health.SUSPECT)
        if (lines := gpu_lines(summary, health))
    ]


def _gate_notices(summary: Summary) -> list[Notice]:
    reasons = [
        reason
        for reason in summary.gate.reasons
        if reason.kind in _TOLD_BY_THE_GATE and (reason.benchmark or reason.device is None)
    ]
    if not reasons:
        return []
    lines = reason_lines(reasons)
    return [Notice(Tone.WARN, "This run", "not judged", lines, lines_name_their_subject=True)]


def _laggard_notices(summary: Summary) -> list[Notice]:
    by_place = lags_by_place(summary)
    notices = []
    for place, lags in list(by_place.items())[:_MOST_PLACES]:
        worst = lags[0].laggard
        tone = tone_of(worst.verdict)
        tag = with_arrow(f"{worst.shortfall:.0%} slower", -worst.shortfall, tone)
        lines = [f"{benchmark}: {lag_line(laggard)}" for benchmark, laggard in lags]
        shown = first_few(lines, MOST_LINES)
        notices.append(Notice(tone, place, tag, shown, lines_name_their_subject=True))
    if others := list(by_place)[_MOST_PLACES:]:
        notices.append(Notice(Tone.WARN, "Others that lag", "slower", [listed(others, 100)]))
    return notices


def failure_notices(
    results: Iterable[BenchmarkResult], run: str, evidence: Evidence, links: Links
) -> list[Notice]:
    """Benchmarks that failed for one and the same cause share a notice."""
    alike: dict[tuple[str | None, str], list[BenchmarkResult]] = defaultdict(list)
    for result in results:
        causes = {job.verdict.cause for job in result.failures}
        has_one_cause = len(causes) == 1 and None not in causes and not result.missed
        alike[(causes.pop(), "") if has_one_cause else (None, result.name)].append(result)
    notices = []
    for (cause, _), group in alike.items():
        first = group[0]
        details = [OnPage(partial(_where_and_logs, group, evidence))]
        logs = [Cell("Logs", address)] if (address := links.logs(run, first.name)) else []
        if cause and len(group) > 1:
            notice = Notice(
                Tone.BAD,
                sentence(cause).rstrip("."),
                f"{len(group)} benchmarks failed",
                [f"{result.name}: {line}" for result in group for line in failure_lines(result)],
                details,
                logs,
                lines_name_their_subject=True,
            )
        else:
            subject = Cell(first.name, f"{links.run(run)}#{anchor(first.name)}")
            lines = first_few(failure_lines(first), MOST_LINES)
            notice = Notice(tone_of(first.status), subject, first.status, lines, details, logs)
        notices.append(notice)
    return notices


def _where_and_logs(results: Sequence[BenchmarkResult], evidence: Evidence) -> list[Block]:
    blocks: list[Block] = []
    for result in results:
        if not result.failures:
            continue
        if len(result.counted_jobs) > 1 and (where := _where(result.failures)):
            count = f"{len(result.failures)} of its {len(result.counted_jobs)} jobs"
            blocks.append(f"{result.name} failed in {count}, on {where}.")
        blocks += log_folds(result.failures[0], evidence, is_open=result is results[0])
    return blocks


def log_folds(job: JobResult, evidence: Evidence, is_open: bool) -> list[Fold]:
    """Return the end of the log that says most about a failure, if the job printed anything."""
    ends = list(evidence.logs.get(job.stored.id, {}).items())
    return [Fold(f"The end of {file}", [Log(text)], is_open=is_open) for file, text in ends[:1]]


def _where(jobs: Sequence[JobResult]) -> str:
    """Return such as `n1 GPU 0, 2 and 3`, or `n[1-4]`."""
    nodes = fold(node for job in jobs for node in job.nodes)
    devices = {str(job.stored.device) for job in jobs if job.stored.device is not None}
    if len({job.stored.host for job in jobs}) > 1 or not devices:
        return shorten(nodes, 200)
    return place_name(nodes, listed(sorted(devices, key=natural_order), 8))
