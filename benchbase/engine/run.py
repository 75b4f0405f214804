"""The run phase: start or resume a run, and carry out its plan."""

import time
from collections import Counter, deque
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
_BUDGET_ENDED = "the budget ended before the interval reached"


@contextmanager
def held_run(home: Workspace, path: Path, manifest: Manifest | None = None) -> Iterator[RunWriter]:
    """Yield the writer of a run that no other command can write meanwhile.

    With a manifest the run is new. Without one, it is the run that is at `path`.
    """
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
    home = candidates[0].workspace
    benchmarks = [candidate.benchmark for candidate in candidates]
    trials = plan_trials(benchmarks, home.hardware.machine, request.repeat)
    manifest = new_manifest(path.name, request, home.hardware.machine)
    add_to_manifest(manifest, candidates, trials)  # so that it can be resumed from the first moment
    with held_run(home, path, manifest) as writer, Runner(home, writer) as runner:
        run_plan(runner, candidates, request, trials)


def resume_run(candidates: Sequence[Candidate], request: Request, path: Path) -> None:
    home = candidates[0].workspace
    with held_run(home, path) as writer:
        trials, values = remaining_trials(candidates, request, path)
        home.progress.note(f"Resuming {path.name}, with {counted(len(trials), 'trial')} to go")
        writer.manifest.state = State.RUNNING
        with Runner(home, writer, values) as runner:
            run_plan(runner, candidates, request, trials)


def remaining_trials(
    candidates: Sequence[Candidate], request: Request, path: Path
) -> tuple[list[Trial], dict[str, list[float]]]:
    """Return the trials of a run that lack a good result, and the values of those that have one."""
    manifest = load_manifest(path / MANIFEST)
    machine = candidates[0].workspace.hardware.machine
    finished, values = finished_trials(summarize(path))
    planned = dict.fromkeys((job.benchmark, job.repeat) for job in manifest.jobs.values())
    left = [trial for trial in planned if trial not in finished]
    partly_done = {name for name, _ in left if values.get(name)}
    refuse_changes(candidates, request, manifest, partly_done, machine)
    by_name = {benchmark.name: benchmark for _, benchmark in candidates}
    return [plan_trial(by_name[name], machine, repeat) for name, repeat in left], values


def run_plan(
    runner: Runner,
    candidates: Sequence[Candidate],
    request: Request,
    trials: Sequence[Trial],
    node: str | None = None,
) -> None:
    """Set up and run the trials, then any further repeats and profiles that were asked for."""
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
    """Give the benchmarks one more repeat in turn. One that reuses its server keeps its turn."""
    manifest = runner.writer.manifest
    target = request.precision or 0
    planned = {(job.benchmark, job.repeat) for job in manifest.jobs.values()}
    repeats = Counter(name for name, _ in planned)
    queue = deque(candidate for candidate in candidates if runner.values[candidate.benchmark.name])
    while queue:
        candidate = queue.popleft()
        name = candidate.benchmark.name
        record = manifest.benchmarks[name]
        record.notes = [note for note in record.notes if not note.startswith(_BUDGET_ENDED)]
        values = runner.values[name]
        if len(values) >= FEWEST_JOBS_FOR_PRECISION and relative_half_width(values) <= target:
            continue
        if repeats[name] >= request.max_repeats or time.monotonic() >= deadline:
            note = f"{_BUDGET_ENDED} ±{target * 100:g}%"
            record.notes.append(note)
            runner.home.progress.warn(f"{name}: {note}")
            continue
        trial = plan_trial(
            candidate.benchmark, runner.home.hardware.machine, repeats[name], node=node
        )
        repeats[name] += 1
        runner.add([candidate], [trial])
        runner.writer.save()
        recordings = runner.run([trial], f"repeat {repeats[name]} of {name}")
        if any(recording.record.status is not Status.OK for recording in recordings):
            continue
        if reuses_its_server(candidate.benchmark):
            queue.appendleft(candidate)
        else:
            queue.append(candidate)
