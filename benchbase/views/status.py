"""How far runs have come."""

import time
from collections import Counter
from typing import Any, NamedTuple

from benchbase.analysis.results import Summary
from benchbase.core.text import shorten
from benchbase.core.verdicts import Status
from benchbase.store.ledger import Ledger, Outcome, Series
from benchbase.store.manifest import Part, State
from benchbase.store.parts import describe
from benchbase.views.page import Page


class Standing(NamedTuple):
    runs: list[Summary]
    nightly: dict[str, str] | None  # the state of each of its Slurm jobs, if it is scheduled
    ledger: Ledger | None


def alarm_document(series: Series) -> dict[str, Any]:
    assert series.alarm
    own = {key: getattr(series.alarm, key) for key in ("kind", "night", "since", "detail", "hosts")}
    return {"benchmark": series.benchmark, **own, "nodes": series.alarm.nodes, "user": series.user}


def alarm_line(series: Series) -> str:
    alarm = series.alarm
    assert alarm
    return f"{series.benchmark}: {alarm.kind} since {alarm.night}: {shorten(alarm.detail, 200)}"


def _nights_document(ledger: Ledger) -> dict[str, Any]:
    return {
        "last": ledger.nights[-1],
        "last_judged": ledger.last_judged,
        "due": ledger.due,
        "overdue": ledger.is_overdue,
        "alarms": [alarm_document(series) for series in ledger.series if series.alarm],
    }


def _nights_lines(ledger: Ledger) -> list[str]:
    last, judged = ledger.nights[-1], ledger.last_judged
    how = {Outcome.OK: "was good", Outcome.ALARM: "raised an alarm", Outcome.RUNNING: "is running"}
    which = last.run or time.strftime("on %Y-%m-%d at %H:%M", time.localtime(last.started))
    lines = [f"The last night, {which}, {how.get(last.outcome, last.problem or 'was interrupted')}"]
    lines[0] = lines[0].rstrip(".") + "."
    if ledger.is_overdue:
        hours = (time.time() - (judged or ledger.nights[0]).time) / 3600
        lines.append(f"The nightly is overdue: no night has been judged for {hours:,.0f} hours.")
    return lines + [f"Open alarm of {alarm_line(one)}" for one in ledger.series if one.alarm]


def _on_slurm(summary: Summary) -> dict[str, Part]:
    return {} if summary.stored.request.on == "ssh" else summary.stored.parts


def _run(summary: Summary) -> dict[str, Any]:
    run, running = summary.stored, summary.stored.state is State.RUNNING
    statuses = [job.status for result in summary.benchmarks.values() for job in result.jobs]
    return {
        "run": run.name,
        "state": "running" if running else "complete" if summary.complete else "incomplete",
        "jobs": Counter(
            "unfinished" if running and s is Status.INTERRUPTED else s for s in statuses
        ),
        "slurm": {
            name: {"job_id": part.job_id or "", "state": part.state, "reason": part.reason}
            for name, part in _on_slurm(summary).items()
        },
    }


def status_document(standing: Standing) -> dict[str, Any]:
    nights = _nights_document(standing.ledger) if standing.ledger else None
    return {"runs": list(map(_run, standing.runs)), "nightly": standing.nightly, "nights": nights}


def status_page(standing: Standing) -> Page:
    rows = []
    for summary in standing.runs:
        run, parts = _run(summary), _on_slurm(summary)
        ids = list(dict.fromkeys((part.job_id or "").partition("_")[0] for part in parts.values()))
        jobs = ", ".join(f"{count} {status}" for status, count in run["jobs"].items())
        listed = " ".join([*ids[:4], "..."] if ids[4:] else ids)
        rows.append([run["run"], run["state"], jobs, listed, describe(parts)])
    remarks = [] if rows else ["There is no run yet."]
    remarks += _nights_lines(standing.ledger) if standing.ledger else []
    if standing.nightly:
        queued = ", ".join(
            f"job {job} is {state.lower()}" for job, state in standing.nightly.items()
        )
        remarks.append(f"A nightly is scheduled: {queued}.")
    elif standing.nightly is not None:
        remarks.append(
            "The scheduled nightly has left Slurm's queue. Start it again with `bench nightly --at`."
        )
    shown = 5 if any(map(_on_slurm, standing.runs)) else 3
    header = ["run", "state", "jobs", "Slurm jobs", "on Slurm"]
    return Page(header[:shown], [row[:shown] for row in rows], remarks)
