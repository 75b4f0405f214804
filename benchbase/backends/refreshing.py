"""Reading a run whose jobs may have moved on since its files were written."""

from benchbase.analysis.results import Summary
from benchbase.analysis.summary import summarize_stored
from benchbase.core.errors import BenchError
from benchbase.store.base import Context
from benchbase.store.reader import open_run
from benchbase.store.runs import StoredRun


def refreshed(context: Context, run: StoredRun) -> Summary:
    """Summarize a run after asking the cluster about its open parts, if it can be asked."""
    if any(part.is_open for part in run.parts.values()):
        from benchbase.backends.choice import backend_of  # it imports the whole engine

        try:
            backend_of(run.request).refresh(context, run.path)
        except (BenchError, OSError) as error:
            context.progress.warn(f"Could not ask Slurm about {run.name}: {error}")
        run = open_run(run.path)
    return summarize_stored(run)
