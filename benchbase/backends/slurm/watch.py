"""Follow a run on Slurm to its end, from any shell."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchbase.core import interrupts
from benchbase.core.errors import PhaseError
from benchbase.core.files import read_tail
from benchbase.core.progress import JobProgress, Progress
from benchbase.core.secrets import Secrets
from benchbase.core.text import duration, last_lines
from benchbase.execution import slurm
from benchbase.store import parts
from benchbase.store.locks import Lock
from benchbase.store.manifest import LOCK, MANIFEST, load_manifest
from benchbase.store.writer import RunWriter

_SLOWEST_POLL_S = 60
_CONTROLLER_PATIENCE_S = 900
_ENDINGS = {
    "TIMEOUT": ("timeout", "ran into Slurm's time limit. Raise --time"),
    "DEADLINE": ("timeout", "ran into Slurm's deadline"),
    "CANCELLED": ("interrupted", "was cancelled on Slurm"),
    "PREEMPTED": ("interrupted", "was preempted on Slurm, and not requeued"),
    "NODE_FAIL": ("failed", "was lost with its node"),
    "BOOT_FAIL": ("failed", "never started: its node failed to boot"),
    "OUT_OF_MEMORY": ("failed", "was killed by Slurm: the host is out of memory. Raise --mem"),
    "FAILED": ("failed", "was cut off when its Slurm job failed"),
    "COMPLETED": ("failed", "left no result, though its Slurm job ended"),
    "LOST": ("failed", "vanished from Slurm's queue and left no result"),
}
# What slurmstepd writes into a job's log: the only record, on a cluster without accounting.
_LAST_WORDS = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "DUE TO PREEMPTION": "PREEMPTED",
}
_NEVER_STARTS = re.compile(
    r"DependencyNeverSatisfied|Partition(Time|Node)Limit|BadConstraints|Invalid|\w+PerJob"
)


@contextmanager
def held_manifest(run: Path, progress: Progress, secrets: Secrets) -> Iterator[dict[str, Any]]:
    """The manifest of a Slurm run, for one command at a time to change."""
    with Lock(run / LOCK, progress) as lock:
        lock.take(None)
        manifest = load_manifest(run / MANIFEST)
        try:
            yield manifest
        finally:
            if run.exists():
                with interrupts.deferred():
                    is_over = not any(map(parts.is_open, manifest["slurm"]["parts"].values()))
                    stored = (
                        parts.joined(run, manifest) if is_over else {**manifest, "state": "running"}
                    )
                    RunWriter(run, stored, secrets).save()


def refresh(run: Path, progress: Progress, secrets: Secrets) -> dict[str, dict[str, Any]]:
    """Ask Slurm once, and record the end of each part that has one. Returns the parts."""
    stored: dict[str, dict[str, Any]] = load_manifest(run / MANIFEST)["slurm"]["parts"]
    if not any(map(parts.is_open, stored.values())):
        return stored
    with held_manifest(run, progress, secrets) as manifest:
        records: dict[str, dict[str, Any]] = manifest["slurm"]["parts"]
        waiting = {
            name: r
            for name, r in records.items()
            if parts.is_open(r) and not _finished(run, name, r)
        }
        states = slurm.queue() if waiting else {}
        if missing := [
            r["job_id"] for r in waiting.values() if r.get("job_id") and r["job_id"] not in states
        ]:
            states |= {
                job: state
                for job, state in slurm.accounting(missing).items()
                if state.state in _ENDINGS
            }
        for name, record in waiting.items():
            if not _finished(run, name, record):  # it may have, while we were asking
                _update(run, name, record, states.get(record.get("job_id", "")))
    return records


def _finished(run: Path, name: str, record: dict[str, Any]) -> bool:
    own = parts.load_part(run, name)
    if own is None or own["state"] != "complete":
        return False
    record.update(state="COMPLETED", reason="", verdict=None)
    return True


def _update(run: Path, name: str, record: dict[str, Any], found: slurm.JobState | None) -> None:
    log = run / parts.FOLDER / f"{name}.log"
    if "job_id" not in record:
        record.update(
            state="CANCELLED", verdict={"status": "interrupted", "message": "was never submitted"}
        )
        return
    if found is None:
        # Accounting lags, and so may a result on a shared file system.
        grace_s = float(os.environ.get("BENCHBASE_SLURM_GRACE", 60))
        if time.time() - record.setdefault("missing_since", time.time()) < grace_s:
            record.update(state="UNKNOWN", reason="")
            return
        tail = read_tail(log, 2048)
        said = next((state for words, state in _LAST_WORDS.items() if words in tail), None)
        found = slurm.JobState(said or ("CANCELLED" if " CANCELLED AT " in tail else "LOST"), "")
    record.pop("missing_since", None)
    record.update(state=found.state, reason="" if found.reason == "None" else found.reason)
    if found.state in _ENDINGS:
        status, message = _ENDINGS[found.state]
        if found.state in ("FAILED", "COMPLETED", "LOST"):
            message = ". ".join(
                [
                    message,
                    *(line.rstrip(".") for line in last_lines(read_tail(log), 1)),
                    f"Log: {log}",
                ]
            )
        record["verdict"] = {"status": status, "message": message}
    elif found.state == "PENDING" and (
        _NEVER_STARTS.match(found.reason)
        or (record["node"] and re.search("DOWN|UnavailableNodes", found.reason))
    ):
        slurm.cancel([record["job_id"]])
        record["verdict"] = {
            "status": "failed",
            "message": f"could never start on Slurm: {found.reason}",
        }


def cancel(run: Path, progress: Progress, secrets: Secrets) -> int:
    """Returns how many parts were still open."""
    waiting = [
        record for record in refresh(run, progress, secrets).values() if parts.is_open(record)
    ]
    slurm.cancel([record["job_id"] for record in waiting])
    with held_manifest(run, progress, secrets) as manifest:
        for record in filter(parts.is_open, manifest["slurm"]["parts"].values()):
            status, message = _ENDINGS["CANCELLED"]
            record.update(
                state="CANCELLED", reason="", verdict={"status": status, "message": message}
            )
    return len(waiting)


def describe(records: dict[str, dict[str, Any]]) -> str:
    """Such as `3 running, 1 pending (Resources)`."""
    states = Counter(
        record.get("state", "submitted").lower()
        + (f" ({record['reason']})" if record.get("reason") else "")
        for record in records.values()
    )
    return ", ".join(f"{count} {state}" for state, count in states.most_common())


def wait(run: Path, progress: Progress, secrets: Secrets, max_wait_s: float) -> None:
    """Until every part has ended. Polls more slowly the longer nothing changes."""
    delay_s, shown = 1.0, ""
    answered = last_running = time.monotonic()
    records = load_manifest(run / MANIFEST)["slurm"]["parts"]
    progress.begin(f"wait for {run.name}")
    while True:
        try:
            records, answered = refresh(run, progress, secrets), time.monotonic()
        except (slurm.SlurmUnreachable, slurm.Refused) as error:
            progress.warn(f"Slurm does not answer; still waiting. {error}")
        if not any(map(parts.is_open, records.values())):
            progress.end(describe(records))
            return
        if any(record.get("state") == "RUNNING" for record in records.values()):
            last_running = answered
        if (
            time.monotonic() - answered > _CONTROLLER_PATIENCE_S
            or time.monotonic() - last_running > max_wait_s
        ):
            raise PhaseError(
                f"Stopped waiting after {duration(time.monotonic() - last_running)} with no job running. "
                f"The run is still queued: see `bench status {run.name}`, or `bench cancel`."
            )
        delay_s = min(_SLOWEST_POLL_S, 1.5 * delay_s) if describe(records) == shown else 1.0
        if describe(records) != shown:
            progress.note(f"Slurm: {(shown := describe(records))}")
        _watch_files(run, records, progress, delay_s)


def _watch_files(
    run: Path, records: dict[str, dict[str, Any]], progress: Progress, seconds: float
) -> None:
    """Between two polls, which cost the controller; files are free, and show the end at once."""
    waiting = [name for name, record in records.items() if parts.is_open(record)][:8]
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.5)
        owns = [parts.load_part(run, name) or {"state": "queued", "jobs": {}} for name in waiting]
        if all(own["state"] == "complete" for own in owns):
            return
        running = [
            key for own in owns for key, job in own["jobs"].items() if job["status"] == "running"
        ]
        progress.update([_job_progress(run, key) for key in running[:8]])


def _job_progress(run: Path, job: str) -> JobProgress:
    rates = re.findall(
        r'"rate": ([\d.]+(?:e[-+]\d+)?)(?:, "units": "([^"]*))?',
        read_tail(run / f"{job}.data", 8192),
    )
    return JobProgress(
        job, float(rates[-1][0]) if rates else None, rates[-1][1] if rates else "", None, None
    )
