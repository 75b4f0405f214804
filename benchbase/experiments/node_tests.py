"""The stored runs that tested a fleet's nodes, gathered for a verdict."""

from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.cache import cached
from benchbase.analysis.fleet.evidence import Fleet
from benchbase.analysis.fleet.from_runs import fleet_of_runs
from benchbase.analysis.fleet.outcomes import RunOutcomes, outcomes_of
from benchbase.analysis.fleet.retests import with_recheck
from benchbase.analysis.fleet.verdicts import Judged, judge_fleet
from benchbase.analysis.gate import Objection, ObjectionKind, passed_over
from benchbase.backends.refreshing import refreshed
from benchbase.core.errors import BenchError
from benchbase.core.records import replace
from benchbase.core.selection import Names
from benchbase.core.verdicts import Status
from benchbase.store.base import Context
from benchbase.store.reader import (
    find_run,
    is_run,
    latest_ordinary_run,
    list_runs,
    open_run,
    open_runs,
    or_its_night,
    recheck_of,
    runs_in,
    unusable_among,
)
from benchbase.store.request import Kind as RunKind


def tested_runs(
    context: Context, named: Sequence[str], folder: Path | None = None
) -> list[RunOutcomes]:
    """Return these runs, or else the latest, with the runs that any of them tested again."""
    base, warn = context.base, context.progress.warn
    paths = [find_run(base.runs, name) for name in named]
    candidates = runs_in(folder, warn) if folder else []
    paths += (run.path for run in open_runs(candidates, warn) if not run.is_experiment)
    if not paths:
        latest, every_run = latest_ordinary_run(base.runs, warn), list_runs(base.runs)
        paths = [or_its_night(open_run(latest)).path]
        candidates = every_run[every_run.index(latest) + 1 :]
    objections = [passed_over(name) for name in unusable_among(candidates)]
    runs: dict[Path, RunOutcomes] = {}
    while paths:
        if (path := paths.pop(0).resolve()) in runs:
            continue
        runs[path] = run = _outcomes(context, path)
        if earlier := run.request.retests:  # which holds the rest of the fleet
            if is_run(path.parent / earlier):
                paths.append(path.parent / earlier)
            else:
                message = f"{run.name} is a retest of {earlier}, which is gone"
                objections.append(Objection(ObjectionKind.MISSING, message))
    first, *others = runs.values()
    return [replace(first, objections=[*first.objections, *objections]), *others]


def _outcomes(context: Context, path: Path) -> RunOutcomes:
    cache = context.base.cache
    run = cached(
        path, cache, RunOutcomes, outcomes_of, lambda _: refreshed(context, open_run(path))
    )
    if run.request.kind is RunKind.NIGHT and (recheck := recheck_of(path)):
        return with_recheck(run, cached(recheck, cache, RunOutcomes, outcomes_of))
    return run


def chosen_fleet(
    runs: Sequence[RunOutcomes], select: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Fleet:
    words = {name: words for run in runs for name, words in run.words.items()}
    chosen = Names(words, "benchmark").chosen(select, exclude)
    fleet = fleet_of_runs(runs, chosen)
    fleet.left_out = words.keys() - chosen
    if not fleet.nodes:
        warnings = " ".join(fleet.warnings)
        raise BenchError(f"No job can be traced to a node. {warnings} Use `bench run --each-node`.")
    return fleet


def judge_latest(context: Context, named: Sequence[str]) -> Judged | None:
    """Judge by the last result that these runs have of each benchmark on each node."""
    if not named:
        return None
    kept = []
    seen: set[tuple[str, str]] = set()
    for run in sorted(tested_runs(context, named), key=lambda run: -run.started):
        unseen = [
            outcome
            for outcome in run.outcomes
            if seen.isdisjoint((outcome.benchmark, node) for node in outcome.ends)
        ]
        if unseen:
            kept.append(replace(run, outcomes=unseen))
        if run.request.retests:  # a retest has its own rules for what it replaces
            continue
        for outcome in run.outcomes:
            if outcome.has_run or outcome.status is Status.SKIPPED:
                seen.update((outcome.benchmark, node) for node in outcome.ends)
    return judge_fleet(fleet_of_runs(kept)) if kept else None
