"""The run phase: start or resume a run, and see its plan through."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.text import counted
from benchbase.engine.resume import finished_trials, refuse_changes
from benchbase.engine.runner import Runner
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Workspace
from benchbase.planning.trials import Trial, plan_trial, plan_trials
from benchbase.stats.intervals import relative_half_width
from benchbase.store.locks import Lock
from benchbase.store.manifest import LOCK, MANIFEST, load_manifest
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter, new_manifest
from benchbase.suite.model import Benchmark

# With fewer, a few values that agree by chance would end the run with too narrow an interval.
FEWEST_JOBS_FOR_PRECISION = 5


@contextmanager
def new_run(
    workspace: Workspace, path: Path, request: Request, trials: Sequence[Trial]
) -> Iterator[Runner]:
    content = new_manifest(path.name, asdict(request), workspace.hardware.machine)
    add_to_manifest(content, workspace, trials)
    workspace.base.create(workspace.progress)
    writer = RunWriter.create(path, content, workspace.secrets)
    with Lock(path / LOCK, workspace.progress) as lock:
        lock.take(f"the run {path.name}")
        with Runner(workspace, writer) as runner:
            yield runner


def start_run(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, path: Path
) -> None:
    trials = plan_trials(benchmarks, workspace.hardware.machine, request.repeat)
    with new_run(workspace, path, request, trials) as runner:
        see_through(runner, benchmarks, request, trials)


def resume_run(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, path: Path
) -> None:
    workspace.base.create(workspace.progress)
    with Lock(path / LOCK, workspace.progress) as lock:
        if not lock.try_take():
            raise BenchError(f"{path.name} is still running. Wait for it, or interrupt it first.")
        manifest = load_manifest(path / MANIFEST)
        trials, values = remaining_trials(workspace, benchmarks, request, path)
        workspace.progress.note(f"Resuming {path.name}, with {counted(len(trials), 'trial')} to go")
        manifest["state"] = "running"
        add_to_manifest(manifest, workspace, trials)
        writer = RunWriter(path, manifest, workspace.secrets)
        writer.save()
        with Runner(workspace, writer) as runner:
            runner.values.update(values)
            see_through(runner, benchmarks, request, trials)


def remaining_trials(
    workspace: Workspace, benchmarks: Sequence[Benchmark], request: Request, path: Path
) -> tuple[list[Trial], dict[str, list[float]]]:
    """The trials of a run that lack a good result, and the values of those that have one."""
    manifest = load_manifest(path / MANIFEST)
    finished, values = finished_trials(summarize(path))
    by_name = {benchmark.name: benchmark for benchmark in benchmarks}
    planned = dict.fromkeys((job["benchmark"], job["repeat"]) for job in manifest["jobs"].values())
    partly_done = {name for name, n in planned if (name, n) not in finished and values.get(name)}
    refuse_changes(workspace, benchmarks, request, manifest, partly_done)
    machine = workspace.hardware.machine
    left = [
        plan_trial(by_name[name], machine, n) for name, n in planned if (name, n) not in finished
    ]
    return left, values


def see_through(
    runner: Runner,
    benchmarks: Sequence[Benchmark],
    request: Request,
    trials: Sequence[Trial],
    node: str | None = None,
) -> None:
    runner.set_up(trials)
    began = time.monotonic()
    for position, trial in enumerate(trials, start=1):
        runner.run(trial, f"[{position}/{len(trials)}] run {trial.label}")
    if request.precision:
        _repeat_until_precise(runner, benchmarks, request, began + request.budget_s, node)


def _repeat_until_precise(
    runner: Runner,
    benchmarks: Sequence[Benchmark],
    request: Request,
    deadline: float,
    node: str | None,
) -> None:
    manifest, target = runner.writer.manifest, request.precision or 0
    repeats = Counter(
        name for name, _ in {(j["benchmark"], j["repeat"]) for j in manifest["jobs"].values()}
    )

    def is_precise(name: str) -> bool:
        values = runner.values[name]
        return len(values) >= FEWEST_JOBS_FOR_PRECISION and relative_half_width(values) <= target

    queue = [benchmark for benchmark in benchmarks if runner.values[benchmark.name]]
    for benchmark in queue:  # grows: each takes one turn at a time
        name = benchmark.name
        notes = manifest["benchmarks"][name]["notes"] = []
        if is_precise(name):
            continue
        if repeats[name] >= request.max_repeats or time.monotonic() >= deadline:
            notes.append(f"the budget ended before the interval reached ±{target * 100:g}%")
            runner.workspace.progress.warn(f"{name}: {notes[0]}")
            continue
        trial = plan_trial(benchmark, runner.workspace.hardware.machine, repeats[name], node=node)
        repeats[name] += 1
        add_to_manifest(manifest, runner.workspace, [trial])
        runner.writer.save()
        if all(
            job.status == "ok" for job in runner.run(trial, f"repeat {repeats[name]} of {name}")
        ):
            queue.append(benchmark)
