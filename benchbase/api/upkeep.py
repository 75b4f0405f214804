"""Looking after a base's runs: status, cancel and prune."""

import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchbase.analysis.snapshots import ordinary_snapshots
from benchbase.api.reading import refreshed
from benchbase.backends.choice import backend_of
from benchbase.backends.slurm.schedule import Schedule
from benchbase.core.errors import BenchError
from benchbase.store.base import Context
from benchbase.store.ledger import open_ledger
from benchbase.store.manifest import State
from benchbase.store.reader import find_run, list_runs, open_run, open_runs
from benchbase.store.runs import StoredRun
from benchbase.views.status import Standing


def _all_runs(context: Context) -> Iterator[StoredRun]:
    warn = context.progress.warn
    return (run for run in open_runs(list_runs(context.base.runs, warn), warn) if not run.damage)


def status(context: Context, named: Sequence[str]) -> Standing:
    """Without names: all that are under way, or else the latest."""
    runs, latest = [open_run(find_run(context.base.runs, name)) for name in named], []
    for run in () if named else _all_runs(context):
        latest = [run]
        runs += latest if run.state is State.RUNNING else []
    schedule = Schedule(context.base.nightly)
    nightly = {job: one.state for job, one in schedule.jobs().items()} if schedule.exists else None
    return Standing([refreshed(context, run) for run in runs or latest], nightly)


def cancel(context: Context, named: Sequence[str]) -> Iterator[str]:
    """Yields a line for each. Without names it cancels the one thing that is under way."""
    base, schedule = context.base, Schedule(context.base.nightly)
    if not named:
        running = (run for run in _all_runs(context) if run.state is State.RUNNING)
        named = [run.name for run in running if run.parts or run.request.on != "local"]
        named += ["nightly"] if schedule.exists else []
        if len(named) > 1:
            raise BenchError(f"Several are under way. Name which to cancel: {', '.join(named)}")
        if not named:
            yield "Nothing is on Slurm."
    for name in named:
        if name == "nightly" and not (base.runs / name).exists():
            existed = schedule.exists
            schedule.cancel()
            yield "Cancelled the scheduled nightly." if existed else "No nightly is scheduled."
            continue
        run = open_run(find_run(base.runs, name))
        if run.damage:
            raise BenchError(f"{run.damage} Cancel its jobs with scancel.")
        was_open = backend_of(run.request).cancel(context, run.path)
        yield f"Cancelled {run.name}." if was_open else f"{run.name} had ended already."


def prune(context: Context, age_s: float, keep: int, dry_run: bool) -> Iterator[Path]:
    """Yields each run before deleting it. A damaged one stays, since the nightly may need it."""
    from benchbase.experiments.nightly import needed_runs  # it imports SciPy

    base, warn = context.base, context.progress.warn
    ledger, paths = open_ledger(base), list_runs(base.runs, warn)
    judged = paths if any(ledger.alarms.values()) else []  # a snapshot reads all of a run's events
    needed = needed_runs(ledger, ordinary_snapshots(judged, base.cache, warn))
    usable = [
        run.path
        if run.started is not None
        and run.started < time.time() - age_s
        and run.state is not State.RUNNING
        else None
        for run in open_runs(paths, warn)
        if not run.damage
    ]
    for path in usable[:-keep]:
        if path and path.name not in needed and not path.is_symlink():
            yield path
            if not dry_run:
                shutil.rmtree(path)
