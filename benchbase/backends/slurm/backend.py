"""Runs as Slurm jobs, which this process submits and follows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.analysis.summary import summarize
from benchbase.backends.backend import Batch
from benchbase.backends.slurm import sizing, submit, watch
from benchbase.core.errors import BenchError, PhaseError
from benchbase.core.interrupts import Interrupted
from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.engine.runner import Runner
from benchbase.engine.workspace import Candidate
from benchbase.store.base import Context
from benchbase.store.locks import is_held
from benchbase.store.manifest import LOCK, MANIFEST, load_manifest
from benchbase.store.reader import list_runs
from benchbase.store.request import Request


class Slurm:
    is_this_machine = False
    pairs_in_a_batch = 4  # the fewest that can decide a comparison
    refresh = staticmethod(watch.refresh)

    def adapted(self, candidates: Sequence[Candidate], request: Request) -> Request:
        workspace, parts = candidates[0].workspace, submit.plan_parts(candidates, request, False)
        wants_gpus = any(sizing.gpus_asked(part.options) for part in parts)
        if request.variant or not wants_gpus or workspace.hardware.machine.arch != "cpu":
            return request
        workspace.progress.warn(
            "This machine has no GPU to tell by, so {{arch}} is cuda. For AMD, pass --variant rocm."
        )
        return replace(request, arch="cuda")

    def preview(
        self, candidates: Sequence[Candidate], request: Request, path: Path
    ) -> dict[str, Any]:
        calls = submit.submissions(path, submit.plan_parts(candidates, request))
        return {"scripts": candidates[0].workspace.secrets.hide([call.script for call in calls])}

    def run(
        self, candidates: Sequence[Candidate], request: Request, path: Path, detach: bool = False
    ) -> None:
        context = candidates[0].workspace
        try:
            (submit.resubmit_run if path.exists() else submit.submit_run)(candidates, request, path)
            if not detach:
                watch.wait(context, path, request.max_wait_s)
        except Interrupted:
            if path.exists():
                watch.cancel(context, path)
            raise

    def cancel(self, context: Context, path: Path) -> bool:
        if load_manifest(path / MANIFEST).slurm:
            return watch.cancel(context, path)
        if is_held(path / LOCK):
            raise BenchError(
                f"{path.name} is an experiment. Stop it with Ctrl-C, which cancels its Slurm job."
            )
        # One that was killed may have left its last batch in the queue.
        return any(watch.cancel(context, last) for last in list_runs(path / "batches")[-1:])

    def measure(
        self, runner: Runner, request: Request, batch: Batch
    ) -> tuple[list[BenchmarkResult], Machine]:
        """The batch is a run of its own, inside the experiment's."""
        (folder := runner.writer.path / "batches").mkdir(exist_ok=True)
        path = folder / f"{runner.writer.path.name}.{len(list(folder.iterdir()))}"
        distinct: dict[str, Candidate] = {}
        for position, (workspace, benchmark) in enumerate(batch.candidates, start=1):
            if benchmark.label in distinct:  # a run has one benchmark of each name
                benchmark = benchmark.as_variant(f"{benchmark.variant}-{position}")
            distinct[benchmark.label] = Candidate(workspace, benchmark)
        once = replace(request, array=not batch.in_turn, each_node=False, repeat=1, precision=None)
        try:
            self.run(list(distinct.values()), once, path)
        except watch.StoppedWaiting as error:  # nobody would read it, and its environments go
            watch.cancel(runner.home, path)
            raise PhaseError(f"{error.why} Cancelled it. Raise --max-wait.") from None
        summary = summarize(path)
        return [summary.benchmarks[label] for label in distinct], summary.stored.machine
