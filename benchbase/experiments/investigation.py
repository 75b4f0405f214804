"""From two stored runs or commits to the cause of their difference."""

import math
from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.changes import Change
from benchbase.analysis.compare import compare_with_first
from benchbase.analysis.snapshots import load_snapshot
from benchbase.backends.choice import backend_of, open_candidates
from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.core.records import replace
from benchbase.core.verdicts import Verdict
from benchbase.engine.opening import request_of
from benchbase.engine.workspace import Workspace
from benchbase.experiments import rebuilding
from benchbase.experiments.ab import ALPHA, Budget, measure_pairs
from benchbase.experiments.bench import Bench, open_bench
from benchbase.experiments.bisect import Bisection
from benchbase.experiments.commit_search import to_the_commit, with_the_commit_of
from benchbase.experiments.commits import ref_in, some_of
from benchbase.experiments.diagnosis import (
    RECORD,
    Bisected,
    BisectRecord,
    Blame,
    Diagnosis,
    load_search,
    with_doubts,
)
from benchbase.experiments.ends import End, Ends, ends_of
from benchbase.experiments.own_code import edited_own_files, with_the_old_benchmark
from benchbase.experiments.shares import Search, comparison_key
from benchbase.experiments.staging import scratch_folder, staged_recipe
from benchbase.experiments.unvaried import Side, needs_results, unvaried
from benchbase.store.base import Context
from benchbase.store.reader import find_run, list_runs, open_run
from benchbase.store.request import Profiler, Request, RunOptions
from benchbase.store.runs import StoredRun
from benchbase.store.writer import unused_run_path


def bisect(
    context: Context,
    options: RunOptions,
    words: Sequence[str],
    budget: Budget,
    *,
    run: str | None = None,
    restart: bool = False,
    deadline: float = math.inf,
) -> Bisected:
    """Find the cause of the difference between the good and the bad end that the words name.

    An interrupted search of the same ends goes on, unless `restart` is set.
    """
    progress = context.progress
    named = _named(context, words)
    runs = [end.run for end in named if end.run]
    home, names, request = _open(context, options, runs)
    is_local = backend_of(request).is_this_machine
    place = home.hardware.machine.describe() if is_local else [request.on, request.slurm]
    if is_local and runs and (ran_on := runs[-1].machine.describe()) != place:
        progress.warn(f"{runs[-1].name} ran on {ran_on}. On this machine its cause may not show.")
    followed = _slowest(_stored_changes(context, runs, names, budget)) if len(runs) == 2 else None
    limits = {"pairs": budget.pairs, "seconds": budget.seconds, "min_effect": budget.min_effect}
    with scratch_folder(context) as scratch:
        searched = [followed[0]] if followed else names
        choices = {name: ends_of(home, named, name, scratch) for name in searched}
        marks: list[object]
        if len(runs) == 2:
            marks = [stored.started for stored in runs]
        else:
            marks = [[ends.good.key, ends.bad.key] for ends in choices.values()]
        subject = digest([_title(*followed) if followed else names, limits, place, *marks])
        resumed = None if restart else _unfinished(context, subject)
        path, search = resumed or (unused_run_path(home.base.runs, run), BisectRecord({}, subject))
        with open_bench(home, path, request) as bench:
            if resumed:
                progress.note(f"Resuming {path.name}")
            bench.machine = search.machine or bench.machine
            bench.deadline = deadline
            search.followed = (
                followed or search.followed or _measured(bench, choices, budget, scratch, search)
            )
            name, metric = search.followed
            if len(names) > 1 or metric:
                progress.note(
                    f"Following {_title(name, metric)}, which slowed down most. --select picks another."
                )
            ends = choices[name]
            bisection = Bisection(
                Search(bench, budget, scratch, search, metric), ends.good, ends.bad
            )
            diagnosis = _diagnosis(bisection, ends, by_commits=not runs)
            profiler = request.profile or (runs and runs[-1].request.profile) or Profiler.PYTHON
            diagnosis = replace(diagnosis, profile=bisection.profile_of_the_culprit(profiler))
            doubts = _unvaried(bench, named, ends, budget, scratch)
            if diagnosis.cause is Blame.NONE:
                doubts += _hidden_by_the_benchmark(home, bisection, budget, scratch)
            if (
                len(runs) == 2
                and diagnosis.comparisons
                and bench.machine.describe() != runs[1].machine.describe()
            ):
                doubts.append("this is not the runs' hardware")
            if ends.span and diagnosis.cause is Blame.UNDECIDED:
                for hint in ends.span.commits.why_it_may_fail():
                    progress.warn(hint)
            diagnosis = with_doubts(
                diagnosis, context.secrets.hide(doubts), [gap.text for gap in ends.gaps]
            )
            search.diagnosis = diagnosis
            search.save(path, context.secrets)
    changed = rebuilding.unlike_machine(runs[0].machine, runs[1].machine) if len(runs) == 2 else []
    title = f"{_title(name, metric)}: {named[1].title} against {named[0].title}"
    return Bisected(
        path.name, title, diagnosis, metric, [f"this changed: {what}" for what in changed]
    )


def _title(name: str, metric: str | None) -> str:
    return f"{name}: {metric}" if metric else name


def _named(context: Context, words: Sequence[str]) -> list[End]:
    """Return the end that each word names: a commit, a run, or the working tree."""
    refs = [ref_in(word, context.base.runs) for word in words]
    ends: list[End] = []
    for word, ref in zip(words, refs, strict=True):
        is_the_tree = ends and word == "current" and not (context.base.runs / word).is_dir()
        is_a_run = not ref and not is_the_tree
        run = open_run(find_run(context.base.runs, word)) if is_a_run else None
        ends.append(End(run.name if run else word, run, ref))
    return ends


def _open(
    context: Context, options: RunOptions, runs: Sequence[StoredRun]
) -> tuple[Workspace, list[str], Request]:
    if len(runs) == 2:
        return rebuilding.open_stored(context, options, runs)
    candidates, request = open_candidates(context, request_of(context, options))
    selected = [candidate.benchmark.name for candidate in candidates]
    names = [name for name in selected if all(name in run.benchmarks for run in runs)]
    if not names:
        raise BenchError(f"{runs[0].name} has none of the selection.")
    context.base.create(context.progress)
    return candidates[0].workspace, names, request


def _diagnosis(bisection: Bisection, ends: Ends, *, by_commits: bool) -> Diagnosis:
    span = ends.span
    if by_commits and span:
        nothing_yet = Diagnosis(ends.good.name, Blame.CODE, "")
        return bisection.diagnose(lambda: to_the_commit(bisection, span, nothing_yet))
    diagnosis = bisection.diagnose()
    if span and diagnosis.cause is Blame.CODE:
        return bisection.counted(to_the_commit(bisection, span, diagnosis))
    if span and diagnosis.cause is Blame.PACKAGES:
        culprit = max(diagnosis.culprits, key=lambda culprit: bool(culprit.good))
        return with_the_commit_of(culprit, span, diagnosis)
    return diagnosis


def _unvaried(
    bench: Bench, named: Sequence[End], ends: Ends, budget: Budget, scratch: Path
) -> list[str]:
    """Return what differs between the ends without having been searched.

    A search may have been resumed, so one more pair shows what each end really gets.
    """
    commits = ends.span.commits if ends.span else None
    sides = []
    for end, recipe, commit in zip(named, (ends.good, ends.bad), ends.commits, strict=True):
        staged = staged_recipe(bench.workspace, recipe, scratch, budget.same_data)
        sides.append(Side(staged, recipe, ends.gaps, end.run, commits, commit))
    if not needs_results(bench, sides):
        return unvaried(bench, sides, [])
    candidates = [side.candidate for side in sides]
    labels = ["good-end", "bad-end"]
    pairs = measure_pairs(bench, candidates, labels, budget, is_settled=lambda _: True)
    return unvaried(bench, sides, pairs.latest)


def _hidden_by_the_benchmark(
    home: Workspace, bisection: Bisection, budget: Budget, scratch: Path
) -> list[str]:
    """Return a doubt if the ends are level only because the bad one's benchmark does less work."""
    good, bad = bisection.good, bisection.bad
    staged = staged_recipe(home, bad, scratch, budget.same_data).benchmark
    edited = edited_own_files(home.suite.benchmarks.get(bad.name, staged), good, bad)
    held = with_the_old_benchmark(good, bad, edited, scratch)
    if not held or Bisection(bisection.search, good, held).diagnose().cause is Blame.NONE:
        return []
    return [f"the benchmark's own code ({some_of(edited)}) changed, and may hide a difference"]


def _stored_changes(
    context: Context, runs: Sequence[StoredRun], names: Sequence[str], budget: Budget
) -> dict[str, Change]:
    snapshots = [load_snapshot(run.path, context.base.cache) for run in runs]
    [comparison] = compare_with_first(snapshots, [], budget.min_effect)
    return {name: comparison.benchmarks[name] for name in names}


def _measured(
    bench: Bench, choices: dict[str, Ends], budget: Budget, scratch: Path, search: BisectRecord
) -> tuple[str, str | None]:
    """Compare every benchmark, and return the one to follow. The search starts from its pairs."""
    changes, measured = {}, {}
    alpha = ALPHA / len(choices)
    for name, ends in choices.items():
        if ends.good.key != ends.bad.key:
            sides = [
                staged_recipe(bench.workspace, recipe, scratch, budget.same_data)
                for recipe in (ends.good, ends.bad)
            ]
            pairs = measured[name] = measure_pairs(
                bench,
                sides,
                ["good", "bad"],
                budget,
                lambda so_far: so_far.is_settled(alpha, budget.min_effect),
            )
            changes[name] = pairs.change(alpha, budget.min_effect)
    if not changes:
        return next(iter(choices)), None
    name, metric = _slowest(changes)
    key = comparison_key(choices[name].good, choices[name].bad)
    search.comparisons[key] = measured[name].others[metric] if metric else measured[name].followed
    search.machine = bench.machine
    return name, metric


def _slowest(changes: dict[str, Change]) -> tuple[str, str | None]:
    """Return the benchmark that slowed down most. One that newly fails comes first.

    Where no headline is worse but another metric fails the gate, that metric is returned too.
    """
    failing = [(name, key) for name, change in changes.items() for key in change.failing_metrics]
    if failing and not any(change.verdict is Verdict.WORSE for change in changes.values()):
        return min(failing, key=lambda pair: changes[pair[0]].metrics[pair[1]].speed or 0)

    def speed(name: str) -> float:
        old, new = changes[name].base, changes[name].new
        if not old or not new:
            return 0 if old else math.inf
        return new / old if changes[name].better == "higher" else old / new

    return min(changes, key=speed), None


def _unfinished(context: Context, subject: str) -> tuple[Path, BisectRecord] | None:
    """Return the run and the record of an interrupted search of this subject, if there is one."""
    for path in (path for path in list_runs(context.base.runs) if (path / RECORD).exists()):
        try:
            if (search := load_search(path / RECORD)).subject == subject and not search.diagnosis:
                return path, search
        except BenchError as error:
            context.progress.warn(str(error))
    return None
