"""Follow a run on Slurm to its end, from any shell."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchbase.backends.slurm.sizing import value_of
from benchbase.core import interrupts
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.files import read_tail
from benchbase.core.progress import JobProgress, Progress
from benchbase.core.text import duration, last_lines
from benchbase.core.users import current_user
from benchbase.core.verdicts import JobVerdict, Reason, Status, cut_off, failed
from benchbase.execution import slurm
from benchbase.store import documents
from benchbase.store.base import Context
from benchbase.store.locks import Lock
from benchbase.store.manifest import LOCK, MANIFEST, Manifest, Part, State, load_manifest
from benchbase.store.parts import ON_SLURM, describe, joined, load_part, log_path

_SLOWEST_POLL_S = 60
_CONTROLLER_PATIENCE_S = 900
_ENDINGS = {
    "TIMEOUT": (Status.TIMEOUT, "ran into Slurm's time limit. Raise --time"),
    "DEADLINE": (Status.TIMEOUT, "ran into Slurm's deadline"),
    "CANCELLED": (Status.INTERRUPTED, "was cancelled on Slurm"),
    "PREEMPTED": (Status.INTERRUPTED, "was preempted on Slurm, and not requeued"),
    "NODE_FAIL": (Status.FAILED, "was lost with its node"),
    "BOOT_FAIL": (Status.FAILED, "never started: its node failed to boot"),
    "OUT_OF_MEMORY": (Status.FAILED, "was killed by Slurm: the host is out of memory. Raise --mem"),
    "FAILED": (Status.FAILED, "was cut off when its Slurm job failed"),
    "COMPLETED": (Status.FAILED, "left no result, though its Slurm job ended"),
    "LOST": (Status.FAILED, "vanished from Slurm's queue and left no result"),
}
# What slurmstepd writes into a job's log: the only record, on a cluster without accounting.
_LAST_WORDS = {
    "DUE TO TIME LIMIT": "TIMEOUT",
    "DUE TO NODE FAILURE": "NODE_FAIL",
    "DUE TO PREEMPTION": "PREEMPTED",
}
# Any other reason can pass, among them PartitionNodeLimit and InvalidAccount.
_NEVER_STARTS = re.compile(
    r"DependencyNeverSatisfied|PartitionTimeLimit|BadConstraints|InvalidQOS|\w+PerJob"
)
# These say only that a node may be out of service, so sinfo is asked.
_NODE_IN_DOUBT = re.compile("DOWN|ReqNodeNotAvail|NodeDown|PartitionNodeLimit")
_GRACE_S = 90  # NFS can remember for a minute that a file was missing


class StoppedWaiting(PhaseError):
    def __init__(self, run: Path, idle_s: float) -> None:
        self.run = run
        self.why = f"Stopped waiting after {duration(idle_s)} with no job running."
        hint = f"The run is still queued: see `bench status {run}`, or `bench cancel {run}`."
        super().__init__(f"{self.why} {hint}")


@contextmanager
def held_manifest(context: Context, run: Path) -> Iterator[Manifest]:
    """Lock a Slurm run's manifest, yield it to be changed, and save it afterwards."""
    with Lock(run / LOCK, context.progress) as lock:
        lock.take(None)
        manifest = load_manifest(run / MANIFEST)
        try:
            yield manifest
        finally:
            if run.exists():
                with interrupts.deferred():
                    manifest.state = State.RUNNING
                    if not _open(manifest.parts):
                        manifest = joined(run, manifest, context.progress.warn)
                    documents.save(run / MANIFEST, manifest, context.secrets)


def _open(parts: dict[str, Part]) -> list[Part]:
    return [part for part in parts.values() if part.is_open]


def refresh(context: Context, path: Path) -> dict[str, Part]:
    """Ask Slurm once, and record the end of each part that has one."""
    stored = load_manifest(path / MANIFEST)
    # Slurm may hide a colleague's jobs, which would then pass for lost.
    if not _open(stored.parts) or stored.user not in (None, current_user()):
        return stored.parts
    with held_manifest(context, path) as manifest:
        waiting = [part for part in _open(manifest.parts) if not _close_if_complete(path, part)]
        states = slurm.queue() if waiting else {}
        missing = [part.job_id for part in waiting if part.job_id and part.job_id not in states]
        if missing:
            ended = slurm.accounting(missing).items()
            states |= {job_id: job for job_id, job in ended if job.state in _ENDINGS}
        for folder in (path, *path.glob(ON_SLURM)):
            os.listdir(folder)  # so that NFS looks again for files that were missing
        for part in waiting:
            if not _close_if_complete(path, part):  # it may have ended while we were asking
                _update(path, part, states.get(part.job_id or ""))
        _give_up_hopeless(_open(manifest.parts))
    return manifest.parts


def _give_up_hopeless(parts: list[Part]) -> None:
    """Cancel the pending parts that can never start, and give them their verdict."""
    pending = [part for part in parts if part.state == "PENDING"]
    in_doubt = [part for part in pending if part.node and _NODE_IN_DOUBT.search(part.reason)]
    partitions = {value_of("--partition", part.options) for part in in_doubt}
    nodes = [node for partition in partitions for node in slurm.nodes(partition)]
    out = {node.name: node.state for node in nodes if node.is_out_of_service}
    for part in pending:
        why = part.reason if _NEVER_STARTS.match(part.reason) else None
        why = next((f"node {node} is {out[node]}" for node in part.nodes if node in out), why)
        if why and part.job_id:
            slurm.cancel([part.job_id])
            part.verdict = failed(Reason.SCHEDULER, f"could never start on Slurm: {why}")


def _close_if_complete(run: Path, part: Part) -> bool:
    record = load_part(run, part.name)
    if record and record.state is State.COMPLETE:
        part.state, part.reason = "COMPLETED", ""
    return not part.is_open


def _end(part: Part, state: str, more: Sequence[str] = ()) -> None:
    status, message = _ENDINGS[state]
    part.state = state
    part.verdict = JobVerdict(status, ". ".join([message, *more]), Reason.SCHEDULER)


def _update(run: Path, part: Part, job: slurm.JobState | None) -> None:
    """Record in a part what Slurm says of its job. `job` is None if Slurm does not know it."""
    log = log_path(run, part.name)
    if part.job_id is None:
        part.state, part.verdict = "CANCELLED", cut_off("was never submitted")
        return
    if job is None or job.state in ("COMPLETED", "FAILED"):
        # Accounting lags, and so may a result on a shared file system.
        part.missing_since = part.missing_since or time.time()
        grace_s = float(os.environ.get("BENCHBASE_SLURM_GRACE", _GRACE_S))
        if time.time() - part.missing_since < grace_s:
            part.state, part.reason = "UNKNOWN", ""
            return
    if job is None:
        job = slurm.JobState(_state_in_log(log), "")
    part.state = job.state
    part.missing_since = None
    part.reason = "" if job.reason == "None" else job.reason
    if job.state in ("FAILED", "COMPLETED", "LOST"):
        last = [line.rstrip(".") for line in last_lines(read_tail(log), 1)]
        _end(part, job.state, [*last, f"Log: {log}"])
    elif job.state in _ENDINGS:
        _end(part, job.state)


def _state_in_log(log: Path) -> str:
    """Return how a job that Slurm has forgotten ended, by the last words in its log."""
    tail = read_tail(log, 2048)
    for words, state in _LAST_WORDS.items():
        if words in tail:
            return state
    return "CANCELLED" if " CANCELLED AT " in tail else "LOST"


def cancel(context: Context, path: Path) -> bool:
    waiting = _open(refresh(context, path))
    if waiting and (owner := load_manifest(path / MANIFEST).user) not in (None, current_user()):
        raise BenchError(f"{path.name} was submitted by {owner}. Ask them to cancel it.")
    slurm.cancel([part.job_id for part in waiting if part.job_id])
    with held_manifest(context, path) as manifest:
        for part in _open(manifest.parts):
            part.reason = ""
            _end(part, "CANCELLED")
    return bool(waiting)


def wait(context: Context, run: Path, max_wait_s: float) -> None:
    """Wait until every part has ended, and poll more slowly the longer nothing changes."""
    progress = context.progress
    delay_s = 1.0
    shown = ""
    answered = last_running = time.monotonic()
    parts = load_manifest(run / MANIFEST).parts
    progress.begin(f"wait for {run.name}")
    while True:
        try:
            parts = refresh(context, run)
            answered = time.monotonic()
        except (slurm.SlurmUnreachable, slurm.Refused) as error:
            progress.warn(f"Slurm does not answer; still waiting. {error}")
        if not _open(parts):
            progress.end(describe(parts))
            return
        if any(part.state == "RUNNING" for part in parts.values()):
            last_running = answered
        idle_s = time.monotonic() - last_running
        if time.monotonic() - answered > _CONTROLLER_PATIENCE_S or idle_s > max_wait_s:
            raise StoppedWaiting(run, idle_s)
        if describe(parts) == shown:
            delay_s = min(_SLOWEST_POLL_S, 1.5 * delay_s)
        else:
            delay_s = 1.0
            shown = describe(parts)
            progress.note(f"Slurm: {shown}")
        _watch_files(run, _open(parts)[:8], progress, delay_s)


def _watch_files(run: Path, waiting: list[Part], progress: Progress, seconds: float) -> None:
    """Show progress between two polls, and return early once these parts are complete.

    A poll costs the controller, while files are free and show the end at once.
    """
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(0.5)
        records = [load_part(run, part.name) for part in waiting]
        if all(record and record.state is State.COMPLETE for record in records):
            return
        jobs = {key: job for record in records if record for key, job in record.jobs.items()}
        running = [key for key, job in jobs.items() if job.status is Status.RUNNING]
        progress.update([_job_progress(run, key) for key in running[:8]])


def _job_progress(run: Path, job: str) -> JobProgress:
    rates = re.findall(
        r'"rate": ([\d.]+(?:e[-+]\d+)?)(?:, "units": "([^"]*))?',
        read_tail(run / f"{job}.data", 8192),
    )
    if not rates:
        return JobProgress(job, None, "", None, None)
    rate, units = rates[-1]
    return JobProgress(job, float(rate), units, None, None)
