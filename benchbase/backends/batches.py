"""An experiment's batch on other machines is a run of its own, inside the experiment's."""

from benchbase.analysis.results import BenchmarkResult
from benchbase.analysis.summary import summarize
from benchbase.backends.backend import Backend, Batch
from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.engine.runner import Runner
from benchbase.engine.workspace import Candidate
from benchbase.store.request import Request

FOLDER = "batches"


def measure_as_a_run(
    backend: Backend, runner: Runner, request: Request, batch: Batch
) -> tuple[list[BenchmarkResult], Machine]:
    """Run a batch as a run of its own. Return its results, and the machine that it ran on."""
    folder = runner.writer.path / FOLDER
    folder.mkdir(exist_ok=True)
    path = folder / f"{runner.writer.path.name}.{len(list(folder.iterdir()))}"
    distinct: dict[str, Candidate] = {}
    for position, (workspace, benchmark) in enumerate(batch.candidates, start=1):
        unique = benchmark
        if benchmark.label in distinct:  # a run has one benchmark of each name
            unique = benchmark.as_variant(f"{benchmark.variant}-{position}")
        distinct[unique.label] = Candidate(workspace, unique)
    once = replace(request, each_node=False, repeat=1, precision=None)
    backend.run(list(distinct.values()), once, path)
    summary = summarize(path)
    return [summary.benchmarks[label] for label in distinct], summary.stored.machine
