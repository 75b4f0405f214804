"""How far runs have come."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from benchbase.analysis.results import Summary
from benchbase.backends.slurm.watch import describe
from benchbase.views.page import Page


def status_document(
    runs: Sequence[tuple[Summary, dict[str, dict[str, Any]]]],
    nightly: Mapping[str, tuple[str, str]] | None,
) -> dict[str, Any]:
    def one(summary: Summary, parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
        running = summary.stored.state == "running"
        statuses = [job.status for result in summary.benchmarks.values() for job in result.jobs]
        return {
            "run": summary.stored.name,
            "state": "running" if running else "complete" if summary.complete else "incomplete",
            "jobs": Counter(
                "unfinished" if running and s == "interrupted" else s for s in statuses
            ),
            "slurm": {
                name: {key: part.get(key, "") for key in ("job_id", "state", "reason")}
                for name, part in parts.items()
            },
        }

    jobs = None if nightly is None else {job: found[0] for job, found in nightly.items()}
    return {"runs": [one(*run) for run in runs], "nightly": jobs}


def status_page(document: dict[str, Any]) -> Page:
    rows = []
    for run in document["runs"]:
        ids = list(
            dict.fromkeys(part["job_id"].partition("_")[0] for part in run["slurm"].values())
        )
        jobs = ", ".join(f"{count} {status}" for status, count in run["jobs"].items())
        rows.append(
            [
                run["run"],
                run["state"],
                jobs,
                " ".join(ids[:4] + ["..."] * (len(ids) > 4)),
                describe(run["slurm"]),
            ]
        )
    remarks = [] if rows else ["There is no run yet."]
    if document["nightly"]:
        queued = ", ".join(
            f"job {job} is {state.lower()}" for job, state in document["nightly"].items()
        )
        remarks.append(f"A nightly is scheduled: {queued}.")
    elif document["nightly"] is not None:
        remarks.append(
            "The scheduled nightly has left Slurm's queue. Start it again with `bench nightly --at`."
        )
    shown = 5 if any(run["slurm"] for run in document["runs"]) else 3
    header = ["run", "state", "jobs", "Slurm jobs", "on Slurm"]
    return Page(header[:shown], [row[:shown] for row in rows], remarks)
