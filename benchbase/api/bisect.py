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
from benchbase.experiments.ab import ALPHA, measure_pairs
from benchbase.experiments.ab import Budget as Budget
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
from benchbase.experiments.shares import comparison_key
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
    """An interrupted search of the same ends goes on, unless `restart`."""
    progress, named = context.progress, _named(context, words)
    runs = [end.run for end in named if end.run]
    home, names, request = _open(context, options, runs)
    is_local = backend_of(request).is_this_machine
    place = home.hardware.machine.describe() if is_local else [request.on, request.slurm]
    if is_local and runs and (ran_on := runs[-1].machine.describe()) != place:
        progress.warn(f"{runs[-1].name} ran on {ran_on}. On this machine its cause may not show.")
    followed = _slowest(_stored_changes(context, runs, names, budget)) if runs[1:] else None
    limits = {"pairs": budget.pairs, "seconds": budget.seconds, "min_effect": budget.min_effect}
    with scratch_folder(context) as scratch:
        choices = {
            n: ends_of(home, named, n, scratch) for n in (followed[:1] if followed else names)
        }
        marks = (
            [r.started for r in runs]
            if runs[1:]
            else [[e.good.key, e.bad.key] for e in choices.values()]
        )
        subject = digest([_title(*followed) if followed else names, limits, place, *marks])
        resumed = None if restart else _unfinished(context, subject)
        path, search = resumed or (unused_run_path(home.base.runs, run), BisectRecord({}, subject))
        with open_bench(home, path, request) as bench:
            if resumed:
                progress.note(f"Resuming {path.name}")
            bench.machine, bench.deadline = search.machine or bench.machine, deadline
            search.followed = (
                followed or search.followed or _measured(bench, choices, budget, scratch, search)
            )
            name, metric = search.followed
            if names[1:] or metric:
                progress.note(
                    f"Following {_title(name, metric)}, which slowed down most. --select picks another."
                )
            ends = choices[name]
            bisection = Bisection(bench, ends.good, ends.bad, budget, scratch, search, metric)
            found = _diagnosis(bisection, ends, by_commits=not runs)
            profiler = request.profile or (runs and runs[-1].request.profile) or Profiler.PYTHON
            found = replace(found, profile=bisection.profile_of_the_culprit(profiler))
            doubts = _unvaried(bench, named, ends, budget, scratch)
            if found.cause is Blame.NONE:
                doubts += _hidden_by_the_benchmark(home, bisection, budget, scratch)
            if (
                len(runs) == 2
                and found.comparisons
                and bench.machine.describe() != runs[1].machine.describe()
            ):
                doubts.append("this is not the runs' hardware")
            if ends.span and found.cause is Blame.UNDECIDED:
                for hint in ends.span.commits.why_it_may_fail():
                    progress.warn(hint)
            found = with_doubts(
                found, context.secrets.hide(doubts), [gap.text for gap in ends.gaps]
            )
            search.diagnosis = found
            search.save(path, context.secrets)
    changed = rebuilding.unlike_machine(runs[0].machine, runs[1].machine) if runs[1:] else []
    title = f"{_title(name, metric)}: {named[1].title} against {named[0].title}"
    return Bisected(path.name, title, found, metric, [f"this changed: {n}" for n in changed])


def _title(name: str, metric: str | None) -> str:
    return f"{name}: {metric}" if metric else name


def _named(context: Context, words: Sequence[str]) -> list[End]:
    refs, ends = [ref_in(word, context.base.runs) for word in words], list[End]()
    for word, ref in zip(words, refs, strict=True):
        is_the_tree = ends and word == "current" and not (context.base.runs / word).is_dir()
        is_a_run = not ref and not is_the_tree
        run = open_run(find_run(context.base.runs, word)) if is_a_run else None
        ends.append(End(run.name if run else word, run, ref))
    return ends


def _open(
    context: Context, options: RunOptions, runs: Sequence[StoredRun]
) -> tuple[Workspace, list[str], Request]:
    if runs[1:]:
        return rebuilding.open_stored(context, options, runs)
    candidates, request = open_candidates(context, request_of(context, options))
    names = [b.name for _, b in candidates if all(b.name in run.benchmarks for run in runs)]
    if not names:
        raise BenchError(f"{runs[0].name} has none of the selection.")
    context.base.create(context.progress)
    return candidates[0].workspace, names, request


def _diagnosis(bisection: Bisection, ends: Ends, by_commits: bool) -> Diagnosis:
    span = ends.span
    if by_commits and span:
        nothing_yet = Diagnosis(ends.good.name, Blame.CODE, "")
        return bisection.diagnose(lambda: to_the_commit(bisection, span, nothing_yet))
    found = bisection.diagnose()
    if span and found.cause is Blame.CODE:
        return bisection.counted(to_the_commit(bisection, span, found))
    if span and found.cause is Blame.PACKAGES:
        return with_the_commit_of(max(found.culprits, key=lambda one: bool(one.good)), span, found)
    return found


def _unvaried(
    bench: Bench, named: Sequence[End], ends: Ends, budget: Budget, scratch: Path
) -> list[str]:
    """A search may have been resumed, so one more pair shows what each end really gets."""
    commits = ends.span.commits if ends.span else None
    sides = []
    for end, recipe, commit in zip(named, (ends.good, ends.bad), ends.commits, strict=True):
        staged = staged_recipe(bench.workspace, recipe, scratch, budget.same_data)
        sides.append(Side(staged, recipe, ends.gaps, end.run, commits, commit))
    if not needs_results(bench, sides):
        return unvaried(bench, sides, [])
    candidates, labels = [side.candidate for side in sides], ["good-end", "bad-end"]
    pairs = measure_pairs(bench, candidates, labels, budget, is_settled=lambda _: True)
    return unvaried(bench, sides, pairs.latest)


def _hidden_by_the_benchmark(
    home: Workspace, bisection: Bisection, budget: Budget, scratch: Path
) -> list[str]:
    """The ends may be level only because the benchmark itself does less work at the bad one."""
    good, bad = bisection.good, bisection.bad
    staged = staged_recipe(home, bad, scratch, budget.same_data).benchmark
    own = edited_own_files(home.suite.benchmarks.get(bad.name, staged), good, bad)
    held = with_the_old_benchmark(good, bad, own, scratch)
    if not held or bisection.within(good, held).diagnose().cause is Blame.NONE:
        return []
    return [f"the benchmark's own code ({some_of(own)}) changed, and may hide a difference"]


def _stored_changes(
    context: Context, runs: Sequence[StoredRun], names: Sequence[str], budget: Budget
) -> dict[str, Change]:
    snapshots = [load_snapshot(run.path, context.base.cache) for run in runs]
    [comparison] = compare_with_first(snapshots, [], budget.min_effect)
    return {name: comparison.benchmarks[name] for name in names}


def _measured(
    bench: Bench, choices: dict[str, Ends], budget: Budget, scratch: Path, search: BisectRecord
) -> tuple[str, str | None]:
    """Without two runs to go by, every benchmark is compared first. The search starts from that."""
    changes, measured, alpha = {}, {}, ALPHA / len(choices)
    for name, ends in choices.items():
        if ends.good.key != ends.bad.key:
            sides = [staged_recipe(bench.workspace, r, scratch, budget.same_data) for r in ends[:2]]
            pairs = measured[name] = measure_pairs(
                bench,
                sides,
                ["good", "bad"],
                budget,
                lambda p: p.is_settled(alpha, budget.min_effect),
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
    """The one that slowed down most; one that newly fails comes first.

    Where no headline is worse but another metric fails the gate, that metric too.
    """
    failing = [(name, key) for name, change in changes.items() for key in change.failing_metrics]
    if failing and not any(change.verdict is Verdict.WORSE for change in changes.values()):
        return min(failing, key=lambda found: changes[found[0]].metrics[found[1]].speed or 0)

    def speed(name: str) -> float:
        old, new = changes[name].base, changes[name].new
        if not old or not new:
            return 0 if old else math.inf
        return new / old if changes[name].better == "higher" else old / new

    return min(changes, key=speed), None


def _unfinished(context: Context, subject: str) -> tuple[Path, BisectRecord] | None:
    for path in (path for path in list_runs(context.base.runs) if (path / RECORD).exists()):
        try:
            if (search := load_search(path / RECORD)).subject == subject and not search.diagnosis:
                return path, search
        except BenchError as error:
            context.progress.warn(str(error))
    return None
