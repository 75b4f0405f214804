"""Bring a Slurm run's record up to date before it is shown."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from benchbase.core.errors import BenchError
from benchbase.store import parts


def poll_once(arguments: Namespace, run: Path) -> dict[str, dict[str, Any]]:
    """The run's parts; none for a local run. A run stays readable where Slurm is out of reach."""
    if not (run / parts.FOLDER).is_dir():
        return {}
    from benchbase.backends.slurm.watch import refresh

    try:
        return refresh(run, arguments.progress, arguments.secrets)
    except (BenchError, OSError) as error:
        arguments.progress.warn(f"Could not ask Slurm about {run.name}: {error}")
        return {}
