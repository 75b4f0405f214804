"""Runs as Slurm jobs, which this process submits and follows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.backends import each_node
from benchbase.backends.backend import Batch
from benchbase.backends.batches import FOLDER, measure_as_a_run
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
        workspace = candidates[0].workspace
        parts = submit.plan(candidates, request, estimate=False).parts
        benchmarks = [candidate.benchmark for candidate in candidates]
        each_node.warn_of_idle_nodes(benchmarks, request, workspace.progress)
        wants_gpus = any(sizing.gpus_asked(part.options) for part in parts)
        if request.variant or not wants_gpus or workspace.hardware.machine.arch != "cpu":
            return request
        workspace.progress.warn(
            "This machine has no GPU to tell by, so {{arch}} is cuda. For AMD, pass --variant rocm; "
            "for V100s or a driver before 580, --variant cuda12."
        )
        return replace(request, arch="cuda")

    def preview(
        self, candidates: Sequence[Candidate], request: Request, path: Path
    ) -> dict[str, Any]:
        calls = submit.submissions(path, submit.plan(candidates, request).parts)
        return {"scripts": candidates[0].workspace.secrets.hide([call.script for call in calls])}

    def run(
        self, candidates: Sequence[Candidate], request: Request, path: Path, detach: bool = False
    ) -> None:
        context = candidates[0].workspace
        try:
            start = submit.resubmit_run if path.exists() else submit.submit_run
            node_plan = start(candidates, request, path)
            if detach:
                return
            watch.wait(context, path, request.max_wait_s)
            if node_plan:
                for parts in each_node.further_rounds(node_plan.groups, request, path):
                    submit.submit_more(candidates, request, path, node_plan.placed(parts))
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
        batches = list_runs(path / FOLDER)
        return bool(batches) and watch.cancel(context, batches[-1])

    def measure(
        self, runner: Runner, request: Request, batch: Batch
    ) -> tuple[list[BenchmarkResult], Machine]:
        try:
            return measure_as_a_run(self, runner, replace(request, array=not batch.in_turn), batch)
        except watch.StoppedWaiting as error:  # nobody would read it, and its environments go
            watch.cancel(runner.home, error.run)
            raise PhaseError(f"{error.why} Cancelled it. Raise --max-wait.") from None
