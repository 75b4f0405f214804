"""Starting a run on the backend that its request names."""

import shlex
from pathlib import Path

from benchbase.backends.choice import backend_of, open_candidates
from benchbase.core.interrupts import Interrupted
from benchbase.store.base import Context
from benchbase.store.request import Request


def start_run(context: Context, request: Request, path: Path, *, detach: bool = False) -> None:
    """Run the request into `path`. After an interruption, say how to finish the run."""
    try:
        backend = backend_of(request)
        candidates, adapted_request = open_candidates(context, request)
        backend.run(candidates, adapted_request, path, detach)
    except Interrupted:
        if path.exists():
            command = shlex.join(["bench", "run", "--resume", path.name, *context.base.option])
            context.progress.note(f"Finish the run with: {command}")
        raise
