"""How far runs have come, and how the nightly stands."""

import time

from benchbase.analysis.status import BaseStatus, RunStatus
from benchbase.core.text import shorten
from benchbase.store.ledger import Ledger, NightOutcome, Series
from benchbase.store.parts import describe
from benchbase.views.document import Document, Table, listing, without_empty_columns

_MOST_SLURM_JOBS = 4
_ENDINGS = {
    NightOutcome.OK: "was good",
    NightOutcome.ALARM: "raised an alarm",
    NightOutcome.RUNNING: "is running",
}


def alarm_line(series: Series) -> str:
    alarm = series.alarm
    assert alarm
    return f"{series.benchmark}: {alarm.kind} since {alarm.night}: {shorten(alarm.detail, 200)}"


def status_document(status: BaseStatus) -> Document:
    rows = [_row(run) for run in status.runs]
    table = without_empty_columns(Table(["run", "state", "jobs", "Slurm jobs", "on Slurm"], rows))
    lines = [] if rows else ["There is no run yet."]
    if status.ledger:
        lines += _nights(status.ledger)
    if status.scheduled:
        jobs = (f"job {job} is {state.lower()}" for job, state in status.scheduled.items())
        lines.append(f"A nightly is scheduled: {', '.join(jobs)}.")
    elif status.scheduled is not None:
        lines.append(
            "The scheduled nightly has left Slurm's queue. Start it again with `bench nightly --at`."
        )
    return listing("Status", table, *lines)


def _row(run: RunStatus) -> list[str]:
    ids = list(dict.fromkeys((part.job_id or "").partition("_")[0] for part in run.slurm.values()))
    if len(ids) > _MOST_SLURM_JOBS:
        ids = [*ids[:_MOST_SLURM_JOBS], "..."]
    jobs = ", ".join(f"{count} {status}" for status, count in run.jobs.items())
    return [run.name, run.state, jobs, " ".join(ids), describe(run.slurm)]


def _nights(ledger: Ledger) -> list[str]:
    last = ledger.nights[-1]
    which = last.run or time.strftime("on %Y-%m-%d at %H:%M", time.localtime(last.started))
    ending = _ENDINGS.get(last.outcome, last.problem or "was interrupted")
    lines = [f"The last night, {which}, {ending.rstrip('.')}."]
    if ledger.is_overdue:
        hours = (time.time() - (ledger.last_judged or ledger.nights[0]).time) / 3600
        lines.append(f"The nightly is overdue: no night has been judged for {hours:,.0f} hours.")
    lines += [f"Open alarm of {alarm_line(series)}" for series in ledger.series if series.alarm]
    return lines
