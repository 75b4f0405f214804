"""Reading a base's ledger and runs, and showing them as the dashboard."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchbase.analysis.snapshots import ordinary_snapshots
from benchbase.core.errors import BenchError
from benchbase.experiments.nightly.nodes import as_nights_see_it
from benchbase.experiments.nightly.upgrade import upgraded
from benchbase.site.pages import BaseContents
from benchbase.store.base import Context
from benchbase.store.ledger import Ledger
from benchbase.store.reader import list_runs
from benchbase.store.upgrade import open_ledger


def read_base(context: Context) -> BaseContents:
    """Return the ledger, in today's format, and the ordinary runs as the nightly judges them."""
    base = context.base
    ledger = open_ledger(base)
    problems = []

    def warn(problem: str) -> None:
        context.progress.warn(problem)
        problems.append(problem)

    stored = ordinary_snapshots(list_runs(base.runs, warn), base.cache, warn)
    runs = {run.name: as_nights_see_it(run) for run in stored}
    if not isinstance(ledger, Ledger):
        ledger = upgraded(ledger, runs)
    return BaseContents(ledger, runs, problems)


@contextmanager
def dashboard_may_fail(context: Context) -> Iterator[None]:
    """Turn any error into a warning: the dashboard must not cost a night its verdict or message."""
    try:
        yield
    except Exception as error:
        why = error if isinstance(error, BenchError | OSError) else repr(error)
        context.progress.warn(f"The dashboard was not brought up to date: {why}")
