"""One stored job, read and judged."""

from collections.abc import Callable
from typing import Any, get_args

from benchbase.analysis.results import JobResult
from benchbase.core.files import read_tail
from benchbase.core.jobs import EndedBy, Ending, Status
from benchbase.core.text import counted
from benchbase.metrics.causes import find_cause
from benchbase.metrics.tally import Tally
from benchbase.metrics.units import is_cost
from benchbase.metrics.values import JobValues, declared_rules, job_values
from benchbase.metrics.verdict import impossible_headline, invalid_rates, judge
from benchbase.store.events import read_events
from benchbase.store.runs import StoredJob, StoredRun


def read_job(run: StoredRun, job: StoredJob, warn: Callable[[str], None]) -> JobResult:
    tally = Tally()
    expected = job.record.get("status") not in ("pending", "running")
    if expected or (job.data.exists() and job.data.stat().st_size):
        for events in read_events(job.data, warn):
            tally.add(events)
    entry = run.benchmarks[job.benchmark].entry
    problem = _apply_rules_again(job, entry, tally)
    values = job_values(tally, entry)
    verdict = _verdict(run, job, tally, values)
    if verdict["status"] == "ok" and (problem := problem or impossible_headline(values)):
        verdict = {"status": "failed", "message": problem}
    if tally.start and not tally.end and (run.state == "unknown" or _has_ended(job)):
        warn(f"{job.data}: the file is cut short: it lacks its end")
    if verdict["status"] == "interrupted" and (by_slurm := job.record.get("cut_off_by")):
        never_ran = by_slurm["status"] == "timeout" and not tally.start
        verdict = (
            {"status": "interrupted", "message": f"never started: the run {by_slurm['message']}"}
            if never_ran
            else by_slurm
        )
    status, message = verdict["status"], verdict.get("message")
    cause, remedy = verdict.get("cause"), verdict.get("remedy")
    if status == "failed" and run.state == "unknown":
        known = find_cause(f"{message}\n{read_tail(job.data.with_suffix('.stderr'))}")
        cause, remedy = (known.cause, known.remedy) if known else (cause, remedy)
    warnings = _warnings(tally, values, status)
    return JobResult(job, status, message, cause, remedy, values, warnings, tally)


def _has_ended(job: StoredJob) -> bool:
    return job.record.get("status") in get_args(Status)


def _apply_rules_again(job: StoredJob, entry: dict[str, Any], tally: Tally) -> str | None:
    """The first release kept warm-up, and dropped suffixes and units. Returns why the job fails.

    Which files a job wrote can no longer be told, so what a `file` rule found stands.
    """
    outdated = {
        name: rule
        for name, rule in declared_rules(entry).items()
        if "units" not in tally.extracted.get(name, ["units"]) and not rule.get("file")
    }
    if not outdated:
        return None
    from benchbase.metrics import rules, sources  # they are slow to import
    from benchbase.suite.model import MetricRule

    logs = job.data.with_suffix(".stdout"), job.data.with_suffix(".stderr")
    output = rules.Output(tally, *logs, job.data.parent, {}, list)
    for name, rule in outdated.items():
        try:
            found = rules.apply_rule(name, MetricRule.model_validate(rule), output)
            tally.extracted[name] = found.as_event(name)
        except (rules.NoMatch, OSError, ValueError):  # its log is gone, or a secret was masked
            continue
        except sources.RuleError as error:
            return f"gave no usable metric: the metric '{name}' {error}"
    return None


def _lost_only_its_end(job: StoredJob, tally: Tally) -> bool:
    last_line = read_tail(job.data).rpartition("\n")[2]
    return tally.finished or bool(tally.extracted) or last_line.startswith('{"event": "e')


def _verdict(run: StoredRun, job: StoredJob, tally: Tally, values: JobValues) -> dict[str, Any]:
    """The dispatcher's word where the file has it; the manifest's where the end was torn off."""
    same_attempt = tally.start.get("attempt") in (None, job.record.get("attempt"))
    for verdict in (tally.end, job.record if same_attempt else {}):
        if verdict.get("status") in get_args(Status):
            if verdict["status"] == "ok" and verdict.get("has_value", True) and not values.value:
                return {
                    "status": "failed",
                    "message": f"lost its measurements from {job.data.name}",
                }
            if verdict["status"] == "ok" and not tally.end and not _lost_only_its_end(job, tally):
                return {
                    "status": "failed",
                    "message": f"lost the end of {job.data.name}, and perhaps measurements with it",
                }
            return verdict
    if run.state != "unknown":
        if run.state == "running":
            return {"status": "interrupted", "message": "has not finished yet"}
        message = "was cut off before its end" if tally.start else "never started"
        return {"status": "interrupted", "message": message}
    status, reason = _judge_milabench(job, tally, values)
    return {"status": status, "message": reason}


def _judge_milabench(job: StoredJob, tally: Tally, values: JobValues) -> tuple[Status, str | None]:
    if not tally.config and not tally.start and tally.messages:
        return "skipped", tally.messages[0]
    if tally.starts > 1:
        return "failed", "holds several runs in one file, because a run name was used twice"
    code = tally.end.get("return_code")
    if not isinstance(code, int):
        return "interrupted", "was cut off before its end"
    ended_by: EndedBy = "itself"
    if tally.stopped and not (tally.error and code > 0 and "Signal" not in tally.error):
        ended_by = "early-stop"  # milabench signals at once, so the status is of its making
    elif any("longer than" in text or "time" in text.lower() for text in tally.messages):
        ended_by = "timeout"
    status, message = judge(tally, values, Ending(code, ended_by), None)
    if job.record.get("worker") and (code == 0 or ended_by == "early-stop" or code == -15):
        return "skipped", "is a worker of a job on several nodes, which rank 0 reports"
    return status, message


def _warnings(tally: Tally, values: JobValues, status: Status) -> list[str]:
    busy = tally.start.get("busy")
    found = [f"the machine was busy: {what}" for what in busy] if isinstance(busy, list) else []
    if status != "ok":
        return found
    found += values.doubts
    for name, event in tally.extracted.items():
        found += [f"the metric '{name}': {warning}" for warning in event.get("warnings", ())]
        measure = values.metrics.get(name)
        if measure and measure.value <= 0 and measure.nature and not is_cost(name):
            found.append(
                f"the metric '{name}' is {measure.value:g}, which no {measure.nature} can be"
            )
    if (own := values.value) and (own.value, own.units, own.better) == (0, "", "higher"):
        found.append(
            f"its value is zero. If that is a time or a rate, give '{values.headline}' units"
        )
    if tally.invalid_rates:
        found.append(f"left out {invalid_rates(tally)}")
    if tally.invalid_values:
        found.append(
            f"left out, for a NaN or infinite value: {', '.join(sorted(tally.invalid_values)[:5])}"
        )
    if tally.unreadable_records:
        found.append(f"{counted(tally.unreadable_records, 'metric record')} could not be parsed")
    if (attempt := tally.start.get("attempt", 1)) != 1:
        found.append(f"this is attempt {attempt}; the earlier logs are in attempts/")
    return found + tally.messages
