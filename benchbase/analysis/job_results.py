"""One stored job, read and judged."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from benchbase.analysis.results import JobResult
from benchbase.core.files import read_tail
from benchbase.core.jobs import EndedBy, Ending
from benchbase.core.text import counted
from benchbase.core.verdicts import JobVerdict, Reason, Status, cut_off, failed
from benchbase.metrics.causes import with_cause
from benchbase.metrics.tally import Tally
from benchbase.metrics.units import is_cost
from benchbase.metrics.values import JobValues, job_values
from benchbase.metrics.verdict import impossible_headline, invalid_rates, judge, untrue_value
from benchbase.store.events import read_events, secrets_of_job
from benchbase.store.manifest import State
from benchbase.store.request import Kind
from benchbase.store.runs import StoredJob, StoredRun


def read_job(run: StoredRun, job: StoredJob, warn: Callable[[str], None]) -> JobResult:
    has_manifest = run.state is not State.UNKNOWN
    should_have_ended = job.status.has_ended or not has_manifest
    tally = Tally()
    if should_have_ended or (job.data.exists() and job.data.stat().st_size):
        for events in read_events(job.data, warn):
            tally.add(events)
    if should_have_ended and tally.start and not tally.end:
        warn(f"{job.data}: the file is cut short: it lacks its end")
    problem = None
    if tally.outdated_rules or tally.has_outdated_reading:
        from benchbase.analysis.rereading import read_again  # it is slow to import

        problem = read_again(run, job, tally)
    values = job_values(tally, run.benchmarks[job.benchmark].entry)
    verdict = _verdict(run, job, tally, values)
    if verdict.status is Status.OK:
        if run.request.kind is Kind.IMPORT:  # a job that ran here was judged as it ended
            problem = problem or impossible_headline(values) or untrue_value(values, tally)
        verdict = problem or impossible_headline(values) or verdict
    if verdict.status is Status.INTERRUPTED and job.cut_off_by:
        verdict = _ended_with_its_part(job.cut_off_by, tally)
    if verdict.status is Status.FAILED and not has_manifest:
        log = read_tail(job.data.with_suffix(".stderr")) or tally.printed
        verdict = with_cause(verdict, [log], exception=tally.error)
    warnings = _warnings(tally, values, verdict.status)
    if problem or not has_manifest:  # its words may come from a log
        verdict, warnings = secrets_of_job(job.data).hide([verdict, warnings])
    return JobResult(job, verdict, values, warnings, tally)


def _ended_with_its_part(of_part: JobVerdict, tally: Tally) -> JobVerdict:
    if of_part.status is Status.TIMEOUT and not tally.start:
        return cut_off(f"never started: the run {of_part.message}")
    return of_part


def _lost_only_its_end(job: StoredJob, tally: Tally) -> bool:
    last_line = read_tail(job.data).rpartition("\n")[2]
    return (
        tally.finished
        or bool(tally.extracted or tally.reading)
        or last_line.startswith('{"event": "e')
    )


def _recorded(job: StoredJob, tally: Tally) -> JobVerdict | None:
    """Return the verdict at the end of the job's file, or the manifest's if that was torn off."""
    with suppress(msgspec.ValidationError):
        if (verdict := msgspec.convert(tally.end, JobVerdict)).status.has_ended:
            return verdict
    is_same_attempt = tally.start.get("attempt") in (None, job.attempt)
    return job if is_same_attempt and job.status.has_ended else None


def _verdict(run: StoredRun, job: StoredJob, tally: Tally, values: JobValues) -> JobVerdict:
    if verdict := _recorded(job, tally):
        if verdict.status is Status.OK and verdict.has_value and not values.value:
            return failed(Reason.DATA_LOST, f"lost its measurements from {job.data.name}")
        if verdict.status is Status.OK and not tally.end and not _lost_only_its_end(job, tally):
            message = f"lost the end of {job.data.name}, and perhaps measurements with it"
            return failed(Reason.DATA_LOST, message)
        return verdict
    if run.state is State.UNKNOWN:
        return _judge_milabench(job, tally, values)
    if run.state is State.RUNNING:
        return cut_off("has not finished yet")
    return cut_off("was cut off before its end" if tally.start else "never started")


def _judge_milabench(job: StoredJob, tally: Tally, values: JobValues) -> JobVerdict:
    if not tally.config and not tally.start and tally.messages:
        return JobVerdict(Status.SKIPPED, tally.messages[0], Reason.NOT_FOR_THIS_MACHINE)
    if tally.starts > 1:
        message = "holds several runs in one file, because a run name was used twice"
        return failed(Reason.DATA_LOST, message)
    code = tally.end.get("return_code")
    if not isinstance(code, int):
        return cut_off("was cut off before its end")
    ended_by: EndedBy = "itself"
    if tally.stopped and not (tally.error and code > 0 and "Signal" not in tally.error):
        ended_by = "early-stop"  # milabench signals at once, so the status is of its making
    elif any("longer than" in text or "time" in text.lower() for text in tally.messages):
        ended_by = "timeout"
    if job.is_worker and (code == 0 or ended_by == "early-stop" or code == -15):
        message = "is a worker of a job on several nodes, which rank 0 reports"
        return JobVerdict(Status.SKIPPED, message, Reason.NO_METRIC)
    return judge(tally, values, Ending(code, ended_by), None)


def _warnings(tally: Tally, values: JobValues, status: Status) -> list[str]:
    busy = tally.start.get("busy")
    warnings = [f"the machine was busy: {what}" for what in busy] if isinstance(busy, list) else []
    if status is not Status.OK:
        return warnings
    if values.flaw:  # an earlier release, or milabench, let the job pass with it
        warnings.append(f"it {values.flaw}")
    warnings += [*values.doubts, *(tally.reading.warnings if tally.reading else ())]
    for name, event in tally.extracted.items():
        warnings += [f"the metric '{name}': {warning}" for warning in event.get("warnings", ())]
        measure = values.metrics.get(name)
        if measure and measure.value <= 0 and measure.nature and not is_cost(name):
            warnings.append(
                f"the metric '{name}' is {measure.value:g}, which no {measure.nature} can be"
            )
    headline = values.value
    if headline and headline.value == 0 and not headline.units and headline.better == "higher":
        warnings.append(
            f"its value is zero. If that is a time or a rate, give '{values.headline}' units"
        )
    if tally.invalid_rates:
        warnings.append(f"left out {invalid_rates(tally)}")
    if tally.invalid_values:
        warnings.append(
            f"left out, for a NaN or infinite value: {', '.join(sorted(tally.invalid_values)[:5])}"
        )
    if tally.unreadable_records:
        warnings.append(f"{counted(tally.unreadable_records, 'metric record')} could not be parsed")
    if (attempt := tally.start.get("attempt", 1)) != 1:
        warnings.append(f"this is attempt {attempt}; the earlier logs are in attempts/")
    return warnings + tally.messages
