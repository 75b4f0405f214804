"""Checks of the files that a base has stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchbase.analysis.snapshots import load_snapshot
from benchbase.core.errors import BenchError, explained
from benchbase.core.text import counted
from benchbase.doctor.check import Check
from benchbase.experiments.diagnosis import load_search
from benchbase.store.base import Base, Context
from benchbase.store.code import check_code
from benchbase.store.reader import list_runs
from benchbase.store.tuned import TunedStore
from benchbase.store.upgrade import open_ledger
from benchbase.tuning.parameters import load_record

_READERS = {"tuning.json": load_record, "bisect.json": load_search, "code/*.zip": check_code}


def check_stored(context: Context) -> list[Check]:
    """Open every stored file. A damaged run is only a warning, since commands go on without it."""
    warnings: list[str] = []
    runs = list_runs(context.base.runs, warnings.append)
    for run in runs:
        warnings += _problems_of_run(run, context.base)
    errors: list[str] = []
    with _noting(errors):
        open_ledger(context.base)
    with _noting(errors):
        TunedStore(context).entries()
    checks = [Check("stored files", "error", text) for text in errors]
    checks += [Check("stored files", "warning", text) for text in warnings]
    return checks or [Check("stored files", "ok", f"{counted(len(runs), 'run')}, none damaged")]


def _problems_of_run(run: Path, base: Base) -> list[str]:
    problems: list[str] = []
    with _noting(problems):
        snapshot = load_snapshot(run, base.cache, may_write=False)
        if snapshot.damage:
            problems.append(snapshot.damage)
        else:
            remedy = "Restore it from a copy, or measure again."
            for warning in snapshot.warnings:
                problems.append(f"{run.name}: {warning.rstrip('.')}. {remedy}")
    for pattern, read in _READERS.items():
        for file in run.glob(pattern):
            with _noting(problems):
                read(file)
    return problems


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    """Add an error of the block to `problems`, instead of raising it."""
    try:
        yield
    except (BenchError, OSError) as error:
        problems.append(explained(error) if isinstance(error, OSError) else str(error))
