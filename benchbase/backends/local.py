"""Runs on this machine, in this process."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchbase.analysis.results import BenchmarkResult
from benchbase.analysis.summary import summarize_stored
from benchbase.backends.backend import Batch
from benchbase.core.errors import BenchError
from benchbase.core.machine import Machine
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.engine.profiling import take_profiles
from benchbase.engine.run import remaining_trials, resume_run, start_run
from benchbase.engine.runner import Runner
from benchbase.engine.tuned import as_tuned
from benchbase.engine.workspace import Candidate
from benchbase.planning.trials import plan_trial, plan_trials
from benchbase.store.base import Context
from benchbase.store.manifest import Part
from benchbase.store.reader import from_manifest
from benchbase.store.request import Request

NEEDS_SLURM = "Those options are for Slurm. Add --on slurm."


class Local:
    is_this_machine = True
    pairs_in_a_batch = 1

    def adapted(self, candidates: Sequence[Candidate], request: Request) -> Request:
        if request.slurm or request.array:
            raise BenchError(NEEDS_SLURM)
        if request.nodes or request.each_node:
            raise BenchError("Those options are for a cluster. Add --on slurm or --on ssh.")
        return request

    def preview(
        self, candidates: Sequence[Candidate], request: Request, path: Path
    ) -> dict[str, Any]:
        from benchbase.engine.preview import preview

        workspace = candidates[0].workspace
        candidates = as_tuned(candidates, request)
        if path.exists():
            return preview(workspace, remaining_trials(candidates, request, path)[0], path)
        benchmarks = [candidate.benchmark for candidate in candidates]
        trials = plan_trials(benchmarks, workspace.hardware.machine, request.repeat)
        return preview(workspace, trials, path)

    def run(
        self, candidates: Sequence[Candidate], request: Request, path: Path, detach: bool = False
    ) -> None:
        if detach:
            raise BenchError(NEEDS_SLURM)
        carry_out = resume_run if path.exists() else start_run
        carry_out(as_tuned(candidates, request), request, path)

    def measure(
        self, runner: Runner, request: Request, batch: Batch
    ) -> tuple[list[BenchmarkResult], Machine]:
        machine = runner.home.hardware.machine
        devices = batch.devices or [machine.devices] * len(batch.candidates)
        shares = [replace(machine, devices=share) for share in devices]
        if not batch.in_turn:
            return _together(runner, request, batch, shares), machine
        results = []
        for candidate, share in zip(batch.candidates, shares, strict=True):
            alone = Batch([candidate], f"{batch.title}: {candidate.benchmark.label}")
            results += _together(runner, request, alone, [share])
        return results, machine

    def refresh(self, context: Context, path: Path) -> dict[str, Part]:
        return {}  # its own process keeps the record

    def cancel(self, context: Context, path: Path) -> bool:
        raise BenchError(f"{path.name} is not a Slurm run. Stop a local run with Ctrl-C.")


def _together(
    runner: Runner, request: Request, batch: Batch, shares: list[Machine]
) -> list[BenchmarkResult]:
    """Run one trial of each candidate at once. Each result holds only the jobs of this trial."""
    manifest = runner.writer.manifest
    ended = {
        (job.benchmark, job.repeat)
        for job in manifest.jobs.values()
        if job.status.has_ended and job.status is not Status.INTERRUPTED
    }
    repeats = Counter(label for label, _ in ended)
    trials = [
        plan_trial(candidate.benchmark, share, repeats[candidate.benchmark.label])
        for candidate, share in zip(batch.candidates, shares, strict=True)
    ]
    for trial in trials:
        if not trial.repeat:  # an interrupted trial may have had this name, with other settings
            manifest.benchmarks.pop(trial.label, None)
    runner.add(batch.candidates, trials)
    runner.run(trials, batch.title, batch.stop_when)
    if request.profile:
        take_profiles(runner, batch.candidates, request.profile)
    of_these_trials = replace(
        manifest,
        jobs={slot.id: manifest.jobs[slot.id] for trial in trials for slot in trial.slots},
        benchmarks={trial.label: manifest.benchmarks[trial.label] for trial in trials},
    )
    summary = summarize_stored(from_manifest(runner.writer.path, of_these_trials))
    for warning in summary.warnings:
        runner.home.progress.warn(warning)
    return list(summary.benchmarks.values())
