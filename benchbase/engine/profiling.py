"""Extra jobs that find where a benchmark spends its time. Each is a run of its own, inside the run."""

import gzip
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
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
    """Of those that have a result. Whatever becomes of a profile, the results stand."""
    for candidate in candidates:
        label = candidate.benchmark.label
        folder = runner.writer.path / FOLDER / label / (node or "")
        if runner.values[label] and not (folder / RECORD).exists():
            ownership.discard(folder)
            profile = _profile(runner, candidate, profiler, folder)
            documents.save(folder / RECORD, profile, runner.writer.secrets)
            for problem in profile.problems if candidate.benchmark.variant else ():
                runner.home.progress.warn(f"{label}: {problem}")  # a run's report says it itself


def _profile(measuring: Runner, candidate: Candidate, profiler: Profiler, folder: Path) -> Profile:
    run, label, profile = measuring.writer.manifest, candidate.benchmark.label, Profile()
    software = run.environments[run.benchmarks[label].environment or ""]
    manifest = new_manifest(label, replace(run.request, kind=Kind.EXPERIMENT), run.machine)
    writer, base = RunWriter(folder, manifest, measuring.writer.secrets), measuring.home.base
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
    """A copy, for the jobs that cannot see our own environment. It needs no library."""
    try:
        [program] = (f.locate() for f in metadata.files("py-spy") or () if f.name == "py-spy")
    except metadata.PackageNotFoundError:
        raise _NoProfile("py-spy is not installed beside benchbase") from None
    return Path(shutil.copy(os.fspath(program), folder))


def _must_have_passed(job: Recording) -> None:
    if job.record.status is not Status.OK:
        raise _NoProfile(f"its extra job {(job.record.message or job.record.status).rstrip('.')}")


def _functions(
    jobs: Sequence[Recording], raw: Path, writer: RunWriter, roots: Sequence[Path]
) -> Stacks:
    ranks: dict[str, Sampled] = {}
    seconds, observed_s = defaultdict[Stack, float](float), 0.0
    for job in jobs:
        for log in (raw / job.slot.id).glob("*.log"):
            _must_have_sampled(log)
        _must_have_passed(job)
        values, longest_s = job_values(job.tally, job.tally.config), 0.0
        window = measured_window(job.tally, values)
        for number, end in enumerate(sorted((raw / job.slot.id).glob("*.end"))):
            facts = json.loads(end.read_bytes())
            try:
                one = read_sampled(
                    end.with_suffix(".stacks").read_bytes(),
                    facts["began"],
                    facts["ended"],
                    [job.job.cwd, *roots],
                )
            except (OSError, msgspec.DecodeError):
                raise _NoProfile("py-spy was stopped before it had written its samples") from None
            ranks[f"{job.slot.id} rank {facts['rank'] or number}"] = one
            counts, rounds = while_measuring(
                one, window, with_imports=values.headline == "wall_time"
            )
            for stack, count in counts.items():
                seconds[stack] += count * one.interval_s
            longest_s = max(longest_s, rounds * one.interval_s)
        observed_s += longest_s
    if not seconds:
        raise _NoProfile(
            "py-spy saw no Python at work: the job is too short, or is another language's"
        )
    document = as_speedscope(jobs[0].label, dict(sorted(ranks.items())))
    replace_file(writer.path / SPEEDSCOPE, json.dumps(writer.secrets.hide(document)))
    return _stacks(seconds, observed_s, max(one.interval_s for one in ranks.values()))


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
    stacks = [
        ([frames.setdefault(Frame(*place), len(frames)) for place in stack], round(spent, 6))
        for stack, spent in seconds.items()
    ]
    return Stacks(observed_s, interval_s, list(frames), stacks)


def _operators(jobs: Sequence[Recording], raw: Path, writer: RunWriter) -> Stacks:
    """Of the first job, and of its rank that gives the rates."""
    _must_have_passed(jobs[0])
    if not (found := sorted((raw / jobs[0].slot.id).glob("*.operators"))):
        raise _NoProfile("that takes a voir script that uses PyTorch and gives two rates or more")
    masked = MaskedStream(writer.secrets)
    with (
        found[0].with_suffix(".trace").open("rb") as trace,
        gzip.open(writer.path / TORCH_TRACE, "wb", 3) as kept,
    ):
        while chunk := trace.read(2**20):
            kept.write(masked.feed(chunk))
        kept.write(masked.finish())
    observed_s, own = json.loads(found[0].read_bytes())
    return Stacks(
        observed_s, 0, list(map(Frame, own)), [([at], s) for at, s in enumerate(own.values())]
    )
