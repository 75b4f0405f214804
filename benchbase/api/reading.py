"""What stored runs come to: report, compare and history. None of it needs a suite."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.analysis.gate import passed_over
from benchbase.analysis.results import Summary
from benchbase.analysis.snapshots import load_snapshot, ordinary_snapshots
from benchbase.backends.refreshing import refreshed
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.selection import Names
from benchbase.store.base import Context
from benchbase.store.reader import (
    find_run,
    latest_run,
    list_runs,
    open_run,
    open_runs,
    or_its_night,
    refuse_if_in_the_future,
    runs_in,
    unusable_among,
)
from benchbase.store.request import Kind
from benchbase.store.tuned import LARGEST_BATCH, TunedStore

if TYPE_CHECKING:  # they import SciPy, which a report does without
    from benchbase.analysis.compare import Comparison
    from benchbase.analysis.history import Timeline


def summaries(
    context: Context, named: Sequence[str], folders: Sequence[Path] = (), *, latest: bool = False
) -> list[Summary]:
    """Summarize the named runs and those in the folders. Without either, it is the latest run.

    With `latest`, only the newest run of each folder is taken.
    """
    base, warn = context.base, context.progress.warn
    runs = [open_run(find_run(base.runs, name)) for name in named]
    for folder in folders:
        paths = runs_in(folder, warn)
        if latest:
            runs += map(or_its_night, open_runs(paths[-1:], warn))
        else:
            runs += open_runs(paths, warn)
    if folders and not runs:
        raise BenchError(f"No run in {folders[0]} can be opened.")
    runs = runs or [or_its_night(open_run(latest_run(base.runs, warn)))]
    summarized = [refreshed(context, run) for run in runs]
    for summary in summarized:
        for warning in summary.warnings:
            warn(warning)
    return summarized


def with_largest_batches(context: Context, runs: list[Summary]) -> list[Summary]:
    """Fill in the largest batch that tuning found for the hardware, where the suite has none."""
    for tuned in sorted(TunedStore(context).entries(), key=lambda entry: -entry.time):
        for run in (run.stored for run in runs if tuned.benchmark in run.benchmarks):
            if (tuned.scope, tuned.hardware) == (LARGEST_BATCH, run.machine.describe()):
                run.benchmarks[tuned.benchmark].entry.setdefault("max_batch_size", tuned.batch_size)
    return runs


def comparisons(
    context: Context,
    named: Sequence[str],
    min_effect: float,
    *,
    no_history: bool = False,
    folder: Path | None = None,
    pattern: str | None = None,
    last: int | None = None,
    allow_missing: Sequence[str] = (),
) -> "list[Comparison]":
    """Compare each run with the first. Without names, `folder`, `pattern` and `last` choose them."""
    from benchbase.analysis.compare import compare_with_first

    base, warn = context.base, context.progress.warn
    paths = [find_run(base.runs, name) for name in named]
    unusable: list[str] = []
    if not paths:
        listed = runs_in(folder, warn) if folder else list_runs(base.runs, warn)
        matching = [path for path in listed if fnmatchcase(path.name, pattern or "*")]
        default_count = None if folder or pattern else 2
        paths = _latest_ordinary_runs(context, matching, last or default_count)
        if paths:
            unusable = unusable_among(matching[matching.index(paths[0]) :])
    if len(paths) < 2:
        raise BenchError("A comparison needs two runs: bench compare BASE NEW.")
    runs = [load_snapshot(path, base.cache) for path in paths]
    if empty := [run.name for run in runs if not run.benchmarks]:
        raise BenchError(f"{empty[0]} holds only an experiment's trials. Name ordinary runs.")
    for run in runs:
        for warning in run.warnings:
            warn(warning)
    known = ordinary_snapshots([] if no_history else list_runs(base.runs, warn), base.cache, warn)
    objections = [passed_over(name) for name in unusable]
    return [
        replace(comparison, gate=comparison.gate.stopped_by(objections))
        for comparison in compare_with_first(runs, known, min_effect, allow_missing)
    ]


def _latest_ordinary_runs(context: Context, paths: list[Path], count: int | None) -> list[Path]:
    """Return the latest runs that are whole and neither rechecks nor experiments, oldest first."""
    newest_first = open_runs(reversed(paths), context.progress.warn)
    asides = (Kind.RECHECK, Kind.EXPERIMENT)
    ordinary = (run for run in newest_first if not run.damage and run.request.kind not in asides)
    chosen: list[Path] = []
    for run in islice(ordinary, count):
        refuse_if_in_the_future(run)
        chosen.insert(0, run.path)
    return chosen


def history(
    context: Context,
    *,
    min_effect: float,
    select: Sequence[str],
    exclude: Sequence[str],
    folder: Path | None,
    csv: Path | None,
    decimal: str | None,
) -> "dict[str, Timeline]":
    """Return each chosen series of the runs or the table, with its lasting changes."""
    from benchbase.analysis.history import history_of_runs, history_of_table
    from benchbase.core.tables import read_table

    base, progress = context.base, context.progress
    if csv:
        series, notes = history_of_table(read_table(csv, decimal), min_effect)
        if notes:
            progress.note(f"Taken as notes, since they do not hold numbers: {', '.join(notes)}")
    else:
        paths = runs_in(folder or base.runs, progress.warn)
        runs = ordinary_snapshots(paths, base.cache, progress.warn)
        for run in runs:
            for warning in run.warnings:
                progress.warn(warning)
        series = history_of_runs(runs, min_effect)
    names = Names(
        {name: [timeline.benchmark or name] for name, timeline in series.items()}, "series"
    )
    return {name: series[name] for name in names.chosen(select, exclude)}
