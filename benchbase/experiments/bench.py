"""Measuring variants of a benchmark on the ordinary run path, here or on Slurm."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchbase.analysis.job_results import read_job
from benchbase.analysis.results import BenchmarkResult
from benchbase.analysis.summary import summarize, summarize_benchmark
from benchbase.backends.slurm import submit, watch
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.interrupts import Interrupted
from benchbase.core.machine import Device, Machine
from benchbase.engine.run import new_run
from benchbase.engine.runner import Runner
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Workspace
from benchbase.metrics.tally import Tally
from benchbase.planning.trials import plan_trial
from benchbase.store.locks import Lock
from benchbase.store.manifest import LOCK, MANIFEST, load_manifest
from benchbase.store.reader import from_manifest
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter
from benchbase.suite.model import Benchmark

RECORD_FORMAT = 1
_LONGEST_QUEUE_S = 2 * 86400


def variant(benchmark: Benchmark, name: str) -> Benchmark:
    """Its results are filed as BENCHMARK@NAME, and stay out of the benchmark's history."""
    return benchmark.model_copy(update={"@variant": name})


def load_record(path: Path) -> dict[str, Any]:
    """What a workflow keeps of its own in a run, to resume from."""
    try:
        record: dict[str, Any] = json.loads(path.read_text())
        is_newer = record["format"] > RECORD_FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        raise BenchError(f"{path} is missing or damaged, so there is nothing to resume.") from None
    if is_newer:
        raise BenchError(f"{path} is from a later benchbase. Upgrade benchbase.")
    return record


class Bench:
    """One run, to which trials are added as they are chosen."""

    def __init__(self, runner: Runner, request: Request) -> None:
        self.runner, self.workspace, self.path = runner, runner.workspace, runner.writer.path
        self._request = request
        self.machine = self.workspace.hardware.machine  # on Slurm, that of the latest batch
        self.first_device = 0

    def on(self, workspace: Workspace) -> "Bench":
        """The same run, with other environments and code."""
        return Bench(Runner(workspace, self.runner.writer), self._request)

    def save_record(self, name: str, record: dict[str, Any]) -> None:
        hidden = self.workspace.secrets.hide({"format": RECORD_FORMAT, **record})
        replace_file(self.path / name, json.dumps(hidden, indent=1))

    def most_at_once(self) -> int | None:
        return None if self._request.on == "slurm" else max(1, len(self.machine.devices))

    def one_device_each(self, count: int) -> list[tuple[Device, ...]]:
        positions = range(self.first_device, self.first_device + count)
        return [self.machine.devices[position : position + 1] for position in positions]

    def measure(
        self,
        variants: Sequence[Benchmark],
        title: str,
        devices: Sequence[tuple[Device, ...]] | None = None,
        stop_when: Callable[[Tally], bool] | None = None,
    ) -> list[BenchmarkResult]:
        """One trial of each, all at once. Each result holds only the jobs of this trial."""
        if self._request.on == "slurm":
            return self._on_slurm(variants, in_turn=False)
        manifest, machine = self.runner.writer.manifest, self.machine
        ended = (
            job
            for job in manifest["jobs"].values()
            if job["status"] not in ("pending", "running", "interrupted")
        )
        repeats = Counter(
            label for label, _ in {(job["benchmark"], job["repeat"]) for job in ended}
        )
        shares = [
            replace(machine, devices=own) for own in devices or [machine.devices] * len(variants)
        ]
        trials = [
            plan_trial(b, share, repeats[b.label])
            for b, share in zip(variants, shares, strict=True)
        ]
        for trial in trials:
            if not trial.repeat:  # an interrupted trial may have had this name, with other settings
                manifest["benchmarks"].pop(trial.label, None)
        add_to_manifest(manifest, self.workspace, trials)
        self.runner.run_together(trials, title, stop_when)
        ids = {slot.id: manifest["jobs"][slot.id] for trial in trials for slot in trial.slots}
        own = {trial.label: manifest["benchmarks"][trial.label] for trial in trials}
        run = from_manifest(self.path, {**manifest, "jobs": ids, "benchmarks": own})
        jobs = [read_job(run, job, self.workspace.progress.warn) for job in run.jobs]
        return [
            summarize_benchmark(
                label, stored, [job for job in jobs if job.stored.benchmark == label]
            )
            for label, stored in run.benchmarks.items()
        ]

    def measure_in_turn(
        self, variants: Sequence[Benchmark], title: str, one_device: bool = False
    ) -> list[BenchmarkResult]:
        """One after another, on one machine."""
        if self._request.on == "slurm":
            return self._on_slurm(variants, in_turn=True)
        return [
            self.measure(
                [b], f"{title}: {b.label}", self.one_device_each(1) if one_device else None
            )[0]
            for b in variants
        ]

    def _on_slurm(self, variants: Sequence[Benchmark], in_turn: bool) -> list[BenchmarkResult]:
        workspace, folder = self.workspace, self.path / "batches"
        folder.mkdir(exist_ok=True)
        path = folder / f"{self.path.name}.{len(list(folder.iterdir()))}"
        request = replace(
            self._request, array=not in_turn, each_node=False, repeat=1, precision=None, tuned=False
        )
        try:
            submit.submit_run(workspace, variants, request, path)
            watch.wait(path, workspace.progress, workspace.secrets, _LONGEST_QUEUE_S)
        except Interrupted:
            if path.exists():
                watch.cancel(path, workspace.progress, workspace.secrets)
            raise
        summary = summarize(path)
        self.machine = summary.stored.machine if summary.stored.machine.cpu else self.machine
        return [summary.benchmarks[benchmark.label] for benchmark in variants]


@contextmanager
def open_bench(workspace: Workspace, path: Path, request: Request) -> Iterator[Bench]:
    """A new run, or the rest of one that exists."""
    with ExitStack() as stack:
        if not path.exists():
            yield Bench(stack.enter_context(new_run(workspace, path, request, [])), request)
            return
        if not stack.enter_context(Lock(path / LOCK, workspace.progress)).try_take():
            raise BenchError(f"{path.name} is still running. Wait for it, or interrupt it first.")
        manifest = load_manifest(path / MANIFEST)
        if (
            Machine.from_json(manifest["machine"]).describe()
            != workspace.hardware.machine.describe()
        ):
            raise BenchError(f"Cannot resume {path.name} on other hardware. Start afresh.")
        manifest.update(state="running", request=asdict(request))
        writer = RunWriter(path, manifest, workspace.secrets)
        yield Bench(stack.enter_context(Runner(workspace, writer)), request)
