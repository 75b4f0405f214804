"""The JSON of `nightly` and `status`."""

from typing import TYPE_CHECKING, Any

from benchbase.analysis.status import BaseStatus, RunStatus
from benchbase.store.ledger import Ledger, Series

if TYPE_CHECKING:  # it imports SciPy, which `status` does without
    from benchbase.experiments.nightly.findings import Night


def night_shape(night: "Night") -> dict[str, Any]:
    return {
        "run": night.run,
        "alarm": night.alarm,
        "outcome": night.outcome,
        "problem": night.problem,
        "benchmarks": night.benchmarks,
        "unchecked_alarms": list(map(_alarm, night.unchecked)),
        "killed": night.killed,
        "gate": night.gate,
    }


def _alarm(series: Series) -> dict[str, Any]:
    alarm = series.alarm
    assert alarm
    return {
        "benchmark": series.benchmark,
        "kind": alarm.kind,
        "night": alarm.night,
        "since": alarm.since,
        "detail": alarm.detail,
        "hosts": alarm.hosts,
        "nodes": alarm.nodes,
        "user": series.user,
    }


def status_shape(status: BaseStatus) -> dict[str, Any]:
    return {
        "runs": list(map(_run, status.runs)),
        "nightly": status.scheduled,
        "nights": _nights(status.ledger) if status.ledger else None,
    }


def _run(run: RunStatus) -> dict[str, Any]:
    parts = {
        name: {"job_id": part.job_id or "", "state": part.state, "reason": part.reason}
        for name, part in run.slurm.items()
    }
    return {"run": run.name, "state": run.state, "jobs": run.jobs, "slurm": parts}


def _nights(ledger: Ledger) -> dict[str, Any]:
    return {
        "last": ledger.nights[-1],
        "last_judged": ledger.last_judged,
        "due": ledger.due,
        "overdue": ledger.is_overdue,
        "alarms": [_alarm(series) for series in ledger.series if series.alarm],
    }
