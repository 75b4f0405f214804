"""Looking after a base's runs: status, cancel and prune."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from benchbase.analysis.status import BaseStatus, run_status
from benchbase.backends.choice import backend_of
from benchbase.backends.refreshing import refreshed
from benchbase.backends.slurm.schedule import Schedule
from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct
from benchbase.core.text import shorten
from benchbase.store import withheld
from benchbase.store.base import Context
from benchbase.store.ledger import Ledger
from benchbase.store.locks import is_held
from benchbase.store.manifest import LOCK, State
from benchbase.store.reader import find_run, list_runs, open_run, open_runs, or_its_night
from benchbase.store.request import Kind
from benchbase.store.run_files import added_files, is_a_copy
from benchbase.store.runs import StoredRun
from benchbase.store.upgrade import open_ledger

_BEING_PRUNED = ".pruned"


class Cancellation(Struct, frozen=True):
    run: str | None  # None stands for the scheduled nightly
    was_under_way: bool


def _whole_runs(context: Context) -> Iterator[StoredRun]:
    warn = context.progress.warn
    return (run for run in open_runs(list_runs(context.base.runs, warn), warn) if not run.damage)


def runs_on_slurm(context: Context) -> list[str]:
    """Return the names of the runs whose jobs Slurm still holds, whether queued or running."""
    submitted = [
        run
        for run in _whole_runs(context)
        if run.state is State.RUNNING and run.request.on == "slurm"
    ]
    return [run.name for run in submitted if refreshed(context, run).stored.state is State.RUNNING]


def _ledger(context: Context, *, has_nights: bool) -> Ledger:
    """Return the ledger in today's format. Only a base that has nights needs its runs read."""
    ledger = open_ledger(context.base)
    if isinstance(ledger, Ledger):
        return ledger
    if not has_nights:
        return Ledger([], ledger.accepted, [])
    from benchbase.nightly.contents import read_base  # it reads every run's events, with SciPy

    return read_base(context).ledger


def status(context: Context, named: Sequence[str]) -> BaseStatus:
    """Return the status of the nightly and of the named runs.

    Without names, it is of all runs that are under way, or else of the latest.
    """
    base = context.base
    runs = [open_run(find_run(base.runs, name)) for name in named]
    latest = None
    has_nights = False
    if not named:
        for latest in _whole_runs(context):
            has_nights = has_nights or latest.request.kind is Kind.NIGHT
            if latest.state is State.RUNNING:
                runs.append(latest)
    schedule = Schedule(base.nightly)
    scheduled = None
    if schedule.exists:
        scheduled = {job_id: job.state for job_id, job in schedule.jobs().items()}
    ledger = None
    try:
        was_running = is_held(base.nightly_lock)
        ledger = _ledger(context, has_nights=has_nights)
        if not was_running and not is_held(base.nightly_lock):  # it may just have ended or begun
            ledger.note_kill()
    except BenchError as error:
        context.progress.warn(str(error))
    if not runs and latest:
        runs = [or_its_night(latest)]
    statuses = [run_status(refreshed(context, run)) for run in runs]
    return BaseStatus(statuses, scheduled, ledger if ledger and ledger.nights else None)


def cancel(context: Context, named: Sequence[str]) -> Iterator[Cancellation]:
    """Cancel the named runs, or the schedule for `nightly`, or else the one thing on Slurm."""
    base = context.base
    schedule = Schedule(base.nightly)
    if not named:
        running = (run for run in _whole_runs(context) if run.state is State.RUNNING)
        named = [run.name for run in running if run.request.on == "slurm"]
        if schedule.exists:
            named.append("nightly")
        if len(named) > 1:
            raise BenchError(f"Several are under way. Name which to cancel: {', '.join(named)}")
    for name in named:
        if name == "nightly" and not (base.runs / name).exists():
            existed = schedule.exists
            schedule.cancel()
            yield Cancellation(None, was_under_way=existed)
            continue
        run = open_run(find_run(base.runs, name))
        if run.damage:
            raise BenchError(f"{run.damage} Cancel its jobs with scancel.")
        was_open = backend_of(run.request).cancel(context, run.path)
        yield Cancellation(run.name, was_under_way=was_open)


def prune(context: Context, *, age_s: float, keep: int, dry_run: bool) -> Iterator[Path]:
    """Yield each old run, and then delete it. A damaged one stays: the nightly may need it."""
    if not dry_run:
        for leftover in list(context.base.runs.glob(f".*{_BEING_PRUNED}")):
            if ownership.is_our_run(leftover) and not leftover.is_symlink():
                ownership.discard(leftover)
    runs = list(_whole_runs(context))
    has_nights = any(run.request.kind is Kind.NIGHT for run in runs)
    needed = _ledger(context, has_nights=has_nights).needed_runs()
    # A copy of the latest run must not take its place among those that are kept.
    originals = [run for run in runs if not is_a_copy(run.path)]
    ordinary = [run for run in originals if not run.is_experiment]
    latest = {run.path for run in (*originals[-keep:], *ordinary[-1:])}  # what `report` shows
    for run in runs:
        is_old = run.started is not None and run.started < time.time() - age_s
        is_used = run.state is State.RUNNING or run.name in needed or is_held(run.path / LOCK)
        if not is_old or is_used or run.path in latest or run.path.is_symlink():
            continue
        if reason := _why_it_is_kept(run.path):
            if run.path.exists():  # or another prune came first
                context.progress.note(f"Keeping {run.path}, {reason}.")
            continue
        yield run.path
        if not dry_run:
            ownership.discard(withheld.folder_of(context.base.root, run.path))
            _delete_run(run.path)


def _why_it_is_kept(run: Path) -> str | None:
    if not ownership.is_our_run(run):
        return "which benchbase did not make"
    if is_a_copy(run):
        return "which benchbase did not make under that name"
    if added := added_files(run):
        return f"since benchbase did not make its {shorten(', '.join(added), 200)}"
    return None


def _delete_run(path: Path) -> None:
    """Hide a run and then delete it, so that no other command meets half a run.

    Hiding is a renaming, which works on a full disk too.
    """
    hidden = path.with_name(f".{os.urandom(6).hex()}{_BEING_PRUNED}")
    with suppress(FileNotFoundError):  # another prune came first
        ownership.move(path, hidden)
        ownership.remove(hidden, also_ours=[hidden])
