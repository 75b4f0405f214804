"""How far runs have come."""

from collections import Counter
from typing import Any, NamedTuple

from benchbase.analysis.results import Summary
from benchbase.core.verdicts import Status
from benchbase.store.manifest import State
from benchbase.store.parts import describe
from benchbase.views.page import Page


class Standing(NamedTuple):
    runs: list[Summary]
    nightly: dict[str, str] | None  # the state of each of its Slurm jobs, if it is scheduled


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
            for name, part in run.parts.items()
        },
    }


def status_document(standing: Standing) -> dict[str, Any]:
    return {"runs": list(map(_run, standing.runs)), "nightly": standing.nightly}


def status_page(standing: Standing) -> Page:
    rows = []
    for summary in standing.runs:
        run, parts = _run(summary), summary.stored.parts
        ids = list(dict.fromkeys((part.job_id or "").partition("_")[0] for part in parts.values()))
        jobs = ", ".join(f"{count} {status}" for status, count in run["jobs"].items())
        listed = " ".join([*ids[:4], "..."] if ids[4:] else ids)
        rows.append([run["run"], run["state"], jobs, listed, describe(parts)])
    remarks = [] if rows else ["There is no run yet."]
    if standing.nightly:
        queued = ", ".join(
            f"job {job} is {state.lower()}" for job, state in standing.nightly.items()
        )
        remarks.append(f"A nightly is scheduled: {queued}.")
    elif standing.nightly is not None:
        remarks.append(
            "The scheduled nightly has left Slurm's queue. Start it again with `bench nightly --at`."
        )
    shown = 5 if any(summary.stored.parts for summary in standing.runs) else 3
    header = ["run", "state", "jobs", "Slurm jobs", "on Slurm"]
    return Page(header[:shown], [row[:shown] for row in rows], remarks)
