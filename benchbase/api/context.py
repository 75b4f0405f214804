"""The context of a command or of a call."""

import os

from benchbase.core.progress import Progress
from benchbase.core.secrets import Secrets
from benchbase.store.base import Base, Context


def open_context(
    base: str | None, system_file: str | None, progress: Progress, secrets: Secrets
) -> Context:
    """Find the base, from the argument, the environment or the system file, in that order."""
    base = base or os.environ.get("BENCHBASE_BASE") or os.environ.get("MILABENCH_BASE")
    runs = os.environ.get("MILABENCH_DIRS_RUNS")
    if system_file:
        from benchbase.suite.system import load_system  # reading runs does without pydantic

        if system := load_system(system_file, progress.warn):
            base, runs = base or system.base, system.roots().get("runs")
    return Context(Base.at(base, runs), progress, secrets)
