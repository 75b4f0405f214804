"""Where a run happens. Commands and experiments know no more of it than this."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from benchbase.analysis.results import BenchmarkResult
from benchbase.core.machine import Device, Machine
from benchbase.core.records import Struct
from benchbase.engine.runner import Runner
from benchbase.engine.workspace import Candidate
from benchbase.metrics.tally import Tally
from benchbase.store.base import Context
from benchbase.store.manifest import Part
from benchbase.store.request import Request


class Batch(Struct, frozen=True):
    """One trial of each candidate, for an experiment."""

    candidates: Sequence[Candidate]
    title: str
    in_turn: bool = False  # one after another on one machine; else all at once
    devices: Sequence[tuple[Device, ...]] | None = None  # of this machine, for each
    stop_when: Callable[[Tally], bool] | None = None


class Backend(Protocol):
    """A place where runs happen: this machine, Slurm, or hosts over ssh."""

    is_this_machine: bool
    pairs_in_a_batch: int  # more than one where each batch waits in a queue

    def adapted(self, candidates: Sequence[Candidate], request: Request) -> Request:
        """Check the request, and add what has to be assumed of the machines that will run it."""

    def preview(
        self, candidates: Sequence[Candidate], request: Request, path: Path
    ) -> dict[str, Any]:
        """Return what `run` would do, for a dry run."""

    def run(
        self, candidates: Sequence[Candidate], request: Request, path: Path, detach: bool = False
    ) -> None:
        """Start the run, or finish it if it exists."""

    def measure(
        self, runner: Runner, request: Request, batch: Batch
    ) -> tuple[list[BenchmarkResult], Machine]:
        """Add a batch to an experiment's run. Return its results, and the machine it ran on."""

    def refresh(self, context: Context, path: Path) -> dict[str, Part]:
        """Bring the record of a run up to date, from any shell."""

    def cancel(self, context: Context, path: Path) -> bool:
        """Cancel a run, and tell whether any of it was still under way."""
