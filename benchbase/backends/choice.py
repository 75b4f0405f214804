"""Every backend, by the word that --on takes."""

from pkgutil import resolve_name

from benchbase.backends.backend import Backend
from benchbase.core.errors import BenchError, suggest
from benchbase.engine.opening import open_workspace
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.store.request import Request

# Named, so that only the one in use is imported.
BACKENDS = {
    "local": "benchbase.backends.local:Local",
    "slurm": "benchbase.backends.slurm.backend:Slurm",
    "ssh": "benchbase.backends.ssh.backend:Ssh",
}


def backend_of(request: Request) -> Backend:
    if request.on not in BACKENDS:
        raise BenchError(f"There is no backend '{request.on}'.{suggest(request.on, BACKENDS)}")
    backend: Backend = resolve_name(BACKENDS[request.on])()
    return backend


def open_candidates(
    context: Context, request: Request, whole_groups: bool = False
) -> tuple[list[Candidate], Request]:
    """Return the selected benchmarks and the request, adapted to the machines that run them."""

    def opened(request: Request) -> list[Candidate]:
        workspace, selected = open_workspace(context, request, whole_groups=whole_groups)
        return [Candidate(workspace, benchmark) for benchmark in selected]

    candidates = opened(request)
    adapted = backend_of(request).adapted(candidates, request)
    if adapted != request:
        candidates = opened(adapted)
    return candidates, adapted
