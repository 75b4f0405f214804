"""The run phase: start or resume a run, and see its plan through."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchbase.analysis.summary import summarize
from benchbase.core.errors import BenchError
from benchbase.core.text import counted
from benchbase.core.verdicts import Status
from benchbase.engine.profiling import take_profiles
from benchbase.engine.resume import finished_trials, refuse_changes
from benchbase.engine.runner import Runner
from benchbase.engine.stored_plan import add_to_manifest
from benchbase.engine.workspace import Candidate, Workspace
from benchbase.planning.trials import Trial, plan_trial, plan_trials, reuses_its_server
from benchbase.stats.intervals import relative_half_width
from benchbase.store.locks import Lock
from benchbase.store.manifest import LOCK, MANIFEST, Manifest, State, load_manifest, new_manifest
from benchbase.store.request import Request
from benchbase.store.writer import RunWriter

# With fewer, a few values that agree by chance would end the run with too narrow an interval.
FEWEST_JOBS_FOR_PRECISION = 5


@contextmanager
def held_run(home: Workspace, path: Path, manifest: Manifest | None = None) -> Iterator[RunWriter]:
    """A new run with this manifest, or else the one that is there. No other command can write it."""
    home.base.create(home.progress)
    if manifest:
        RunWriter.create(path, manifest, home.secrets)
    with Lock(path / LOCK, home.progress) as lock:
        if manifest:
            lock.take(f"the run {path.name}")
        elif not lock.try_take():
            raise BenchError(f"{path.name} is still running. Wait for it, or interrupt it first.")
        yield RunWriter(path, manifest or load_manifest(path / MANIFEST), home.secrets)


def start_run(candidates: Sequence[Candidate], request: Request, path: Path) -> None:
    home, benchmarks = candidates[0].workspace, [one.benchmark for one in candidates]
    trials = plan_trials(benchmarks, home.hardware.machine, request.repeat)
    manifest = new_manifest(path.name, request, home.hardware.machine)
    add_to_manifest(manifest, candidates, trials)  # so that it can be resumed from the first moment
    with held_run(home, path, manifest) as writer, Runner(home, writer) as runner:
        see_through(runner, candidates, request, trials)


def resume_run(candidates: Sequence[Candidate], request: Request, path: Path) -> None:
    home = candidates[0].workspace
    with held_run(home, path) as writer:
        trials, values = remaining_trials(candidates, request, path)
        home.progress.note(f"Resuming {path.name}, with {counted(len(trials), 'trial')} to go")
        writer.manifest.state = State.RUNNING
        with Runner(home, writer, values) as runner:
            see_through(runner, candidates, request, trials)


def remaining_trials(
    candidates: Sequence[Candidate], request: Request, path: Path
) -> tuple[list[Trial], dict[str, list[float]]]:
    """The trials of a run that lack a good result, and the values of those that have one."""
    manifest, machine = load_manifest(path / MANIFEST), candidates[0].workspace.hardware.machine
    finished, values = finished_trials(summarize(path))
    planned = dict.fromkeys((job.benchmark, job.repeat) for job in manifest.jobs.values())
    left = [trial for trial in planned if trial not in finished]
    refuse_changes(candidates, request, manifest, {n for n, _ in left if values.get(n)}, machine)
    by_name = {benchmark.name: benchmark for _, benchmark in candidates}
    return [plan_trial(by_name[name], machine, repeat) for name, repeat in left], values


def see_through(
    runner: Runner,
    candidates: Sequence[Candidate],
    request: Request,
    trials: Sequence[Trial],
    node: str | None = None,
) -> None:
    runner.add(candidates, trials)
    runner.set_up(trials)
    deadline = time.monotonic() + request.budget_s
    for position, trial in enumerate(trials, start=1):
        runner.run([trial], f"[{position}/{len(trials)}] run {trial.label}")
    if request.precision:
        _repeat_until_precise(runner, candidates, request, deadline, node)
    if request.profile:
        take_profiles(runner, candidates, request.profile, node)


def _repeat_until_precise(
    runner: Runner,
    candidates: Sequence[Candidate],
    request: Request,
    deadline: float,
    node: str | None,
) -> None:
    manifest, target = runner.writer.manifest, request.precision or 0
    repeats = Counter(name for name, _ in {(j.benchmark, j.repeat) for j in manifest.jobs.values()})
    queue = [one for one in candidates if runner.values[one.benchmark.name]]
    # It grows. Each takes one turn at a time, but one that reuses its server keeps its turn.
    for position, one in enumerate(queue):
        name = one.benchmark.name
        notes = manifest.benchmarks[name].notes = []
        values = runner.values[name]
        if len(values) >= FEWEST_JOBS_FOR_PRECISION and relative_half_width(values) <= target:
            continue
        if repeats[name] >= request.max_repeats or time.monotonic() >= deadline:
            notes.append(f"the budget ended before the interval reached ±{target * 100:g}%")
            runner.home.progress.warn(f"{name}: {notes[0]}")
            continue
        trial = plan_trial(one.benchmark, runner.home.hardware.machine, repeats[name], node=node)
        repeats[name] += 1
        runner.add([one], [trial])
        runner.writer.save()
        recordings = runner.run([trial], f"repeat {repeats[name]} of {name}")
        if all(recording.record.status is Status.OK for recording in recordings):
            queue.insert(position + 1 if reuses_its_server(one.benchmark) else len(queue), one)
