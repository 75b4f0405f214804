"""Extra jobs that find where a benchmark spends its time. Each is a run of its own, inside the run."""

import gzip
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec

from benchbase.core import ownership
from benchbase.core.files import read_tail, replace_file
from benchbase.core.masked_stream import MaskedStream
from benchbase.core.records import replace
from benchbase.core.verdicts import Status
from benchbase.engine.recording import Recording
from benchbase.engine.runner import Runner
from benchbase.engine.workspace import Candidate
from benchbase.envs.code import install_guest
from benchbase.envs.venv import editable_folders
from benchbase.metrics.sampled import (
    Sampled,
    Stack,
    as_speedscope,
    measured_window,
    read_sampled,
    while_measuring,
)
from benchbase.metrics.values import job_values
from benchbase.planning.trials import plan_trial
from benchbase.store import documents
from benchbase.store.manifest import new_manifest
from benchbase.store.profiles import FOLDER, RECORD, SPEEDSCOPE, TORCH_TRACE, Frame, Profile, Stacks
from benchbase.store.request import Kind, Profiler
from benchbase.store.scratch import scratch_in
from benchbase.store.writer import RunWriter
from benchbase.suite.additions import EntryAdditions, Profiling

_MOST_SAMPLES, _FASTEST_HZ = 6000, 200
# The last, since py-spy always starts a Python, and does not say why it cannot read one.
_FORBIDDEN = ("Permission denied", "Operation not permitted", "No python processes found")


class _NoProfile(Exception):
    pass


def take_profiles(
    runner: Runner, candidates: Sequence[Candidate], profiler: Profiler, node: str | None = None
) -> None:
    """Profile the candidates that have a result. Whatever becomes of that, the results stand."""
    for candidate in candidates:
        label = candidate.benchmark.label
        folder = runner.writer.path / FOLDER / label / (node or "")
        if runner.values[label] and not (folder / RECORD).exists():
            ownership.discard(folder)
            profile = _profile(runner, candidate, profiler, folder)
            documents.save(folder / RECORD, profile, runner.writer.secrets)
            if candidate.benchmark.variant:  # a run's report says these itself
                for problem in profile.problems:
                    runner.home.progress.warn(f"{label}: {problem}")


def _profile(measuring: Runner, candidate: Candidate, profiler: Profiler, folder: Path) -> Profile:
    run = measuring.writer.manifest
    label = candidate.benchmark.label
    profile = Profile()
    software = run.environments[run.benchmarks[label].environment or ""]
    manifest = new_manifest(label, replace(run.request, kind=Kind.EXPERIMENT), run.machine)
    base = measuring.home.base
    writer = RunWriter(folder, manifest, measuring.writer.secrets)
    writer.save()
    install_guest(base.root)
    # Under the base, which containers and other nodes see. py-spy writes command lines there.
    with measuring.beside(writer) as runner, scratch_in(base.cache) as raw:

        def jobs_with(repeat: int, **how: Any) -> list[Recording]:
            added = EntryAdditions(profiling=Profiling(folder=str(raw), **how))
            changes = {"retries": 0, "max_duration": 2 * candidate.benchmark.max_duration}
            benchmark = candidate.benchmark.with_additions(added).model_copy(update=changes)
            trial = plan_trial(benchmark, candidate.workspace.hardware.machine, repeat)
            for slot in trial.slots:
                (raw / slot.id).mkdir()
            runner.add([Candidate(candidate.workspace, benchmark)], [trial])
            return runner.run([trial], f"profile {label}")

        try:
            rate = _MOST_SAMPLES / max(measuring.wall_s.get(label, 60), _MOST_SAMPLES / _FASTEST_HZ)
            jobs = jobs_with(0, py_spy=str(_py_spy(raw)), rate=max(1, round(rate)))
            dirs = candidate.workspace.dirs(candidate.benchmark)
            roots = [dirs.code, *editable_folders(dirs.venv)]
            profile.functions = _functions(jobs, raw, writer, roots)
        except _NoProfile as why:
            profile.problems.append(f"it has no profile, since {why}.")
        try:
            if profiler is Profiler.TORCH and "torch" in software.packages:
                profile.operators = _operators(jobs_with(1), raw, writer)
        except _NoProfile as why:
            profile.problems.append(f"it has no trace of its operators, since {why}.")
    return profile


def _py_spy(folder: Path) -> Path:
    """Copy py-spy into the folder, for jobs that cannot see our environment. It needs no library."""
    try:
        [program] = [
            file.locate() for file in metadata.files("py-spy") or () if file.name == "py-spy"
        ]
    except metadata.PackageNotFoundError:
        raise _NoProfile("py-spy is not installed beside benchbase") from None
    return Path(shutil.copy(os.fspath(program), folder))


def _must_have_passed(job: Recording) -> None:
    if job.record.status is not Status.OK:
        raise _NoProfile(f"its extra job {(job.record.message or job.record.status).rstrip('.')}")


def _functions(
    jobs: Sequence[Recording], raw: Path, writer: RunWriter, roots: Sequence[Path]
) -> Stacks:
    """Return the time in each stack over all ranks, and store their samples for speedscope."""
    ranks: dict[str, Sampled] = {}
    seconds: dict[Stack, float] = defaultdict(float)
    observed_s = 0.0
    for job in jobs:
        for log in (raw / job.slot.id).glob("*.log"):
            _must_have_sampled(log)
        _must_have_passed(job)
        values = job_values(job.tally, job.tally.config)
        window = measured_window(job.tally, values)
        with_imports = values.headline == "wall_time"
        longest_s = 0.0
        for name, sampled in _samples_by_rank(job, raw, roots):
            ranks[name] = sampled
            counts, rounds = while_measuring(sampled, window, with_imports=with_imports)
            for stack, count in counts.items():
                seconds[stack] += count * sampled.interval_s
            longest_s = max(longest_s, rounds * sampled.interval_s)
        observed_s += longest_s
    if not seconds:
        raise _NoProfile(
            "py-spy saw no Python at work: the job is too short, or is another language's"
        )
    document = as_speedscope(jobs[0].label, dict(sorted(ranks.items())))
    replace_file(writer.path / SPEEDSCOPE, json.dumps(writer.secrets.hide(document)))
    return _stacks(seconds, observed_s, max(sampled.interval_s for sampled in ranks.values()))


def _samples_by_rank(
    job: Recording, raw: Path, roots: Sequence[Path]
) -> Iterator[tuple[str, Sampled]]:
    for number, end_file in enumerate(sorted((raw / job.slot.id).glob("*.end"))):
        facts = json.loads(end_file.read_bytes())
        try:
            stacks = end_file.with_suffix(".stacks").read_bytes()
            sampled = read_sampled(stacks, facts["began"], facts["ended"], [job.job.cwd, *roots])
        except (OSError, msgspec.DecodeError):
            raise _NoProfile("py-spy was stopped before it had written its samples") from None
        yield f"{job.slot.id} rank {facts['rank'] or number}", sampled


def _must_have_sampled(log: Path) -> None:
    said = read_tail(log)
    if log.with_suffix(".stacks").exists() or not said.strip():
        return
    if any(words in said for words in _FORBIDDEN):
        raise _NoProfile(
            "this machine does not allow sampling. py-spy needs kernel.yama.ptrace_scope at 0 or 1, "
            "in a container the capability SYS_PTRACE, and a release of CPython that it knows"
        )
    if errors := [line for line in said.splitlines() if line.startswith("Error")]:
        raise _NoProfile(f"py-spy failed ({errors[0][:300]})")


def _stacks(seconds: Mapping[Stack, float], observed_s: float, interval_s: float) -> Stacks:
    frames: dict[Frame, int] = {}
    stacks = []
    for stack, spent_s in seconds.items():
        indexes = [frames.setdefault(Frame(*place), len(frames)) for place in stack]
        stacks.append((indexes, round(spent_s, 6)))
    return Stacks(observed_s, interval_s, list(frames), stacks)


def _operators(jobs: Sequence[Recording], raw: Path, writer: RunWriter) -> Stacks:
    """Return the time in each operator of the first job's rank that gives the rates."""
    _must_have_passed(jobs[0])
    totals_file = min((raw / jobs[0].slot.id).glob("*.operators"), default=None)
    if totals_file is None:
        raise _NoProfile("that takes a voir script that uses PyTorch and gives two rates or more")
    masked = MaskedStream(writer.secrets)
    with (
        totals_file.with_suffix(".trace").open("rb") as trace,
        gzip.open(writer.path / TORCH_TRACE, "wb", 3) as kept,
    ):
        while chunk := trace.read(2**20):
            kept.write(masked.feed(chunk))
        kept.write(masked.finish())
    observed_s, seconds_by_operator = json.loads(totals_file.read_bytes())
    frames = [Frame(operator) for operator in seconds_by_operator]
    stacks = [([index], spent_s) for index, spent_s in enumerate(seconds_by_operator.values())]
    return Stacks(observed_s, 0, frames, stacks)
