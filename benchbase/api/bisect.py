"""From two stored runs to the cause of their difference."""

import math
from collections.abc import Sequence
from pathlib import Path

from benchbase.analysis.compare import compare_with_first
from benchbase.analysis.snapshots import load_snapshot
from benchbase.backends.choice import backend_of
from benchbase.core.errors import BenchError
from benchbase.core.files import digest
from benchbase.core.records import replace
from benchbase.core.verdicts import Verdict
from benchbase.engine.opening import Asked
from benchbase.experiments import rebuilding
from benchbase.experiments.ab import Budget as Budget
from benchbase.experiments.bench import open_bench
from benchbase.experiments.bisect import Bisection
from benchbase.experiments.diagnosis import RECORD, Bisected, BisectRecord, load_search, with_doubts
from benchbase.experiments.recipes import Missing
from benchbase.experiments.staging import scratch_folder
from benchbase.store.base import Context
from benchbase.store.reader import find_run, list_runs, open_run
from benchbase.store.runs import StoredRun
from benchbase.store.writer import unused_run_path


def bisect(
    context: Context,
    asked: Asked,
    ends: Sequence[str],
    budget: Budget,
    run: str | None,
    restart: bool,
    deadline: float = math.inf,
) -> Bisected:
    """An interrupted search of the same runs goes on, unless `restart`."""
    progress = context.progress
    old, new = runs = [open_run(find_run(context.base.runs, end)) for end in ends]
    home, names, request = rebuilding.open_stored(context, asked, runs)
    name, metric = _most_changed(context, runs, names, budget.min_effect)
    followed = f"{name}: {metric}" if metric else name
    if names[1:] or metric:
        progress.note(f"Following {followed}, which slowed down most. --select picks another.")
    is_local = backend_of(request).is_this_machine
    place = home.hardware.machine.describe() if is_local else [request.on, request.slurm]
    limits = {"pairs": budget.pairs, "seconds": budget.seconds, "min_effect": budget.min_effect}
    subject = digest([followed, limits, place, old.started, new.started])
    if is_local and new.machine.describe() != place:
        ran_on = new.machine.describe()
        progress.warn(f"{new.name} ran on {ran_on}. On this machine its cause may not show.")
    resumed = None if restart else _unfinished(context, subject)
    path, search = resumed or (unused_run_path(home.base.runs, run), BisectRecord({}, subject))
    with scratch_folder(context) as scratch:
        (good, lacking), (bad, more) = (rebuilding.rebuilt(home, r, name, scratch) for r in runs)
        with open_bench(home, path, request) as bench:
            if resumed:
                progress.note(f"Resuming {path.name}")
            bench.machine, bench.deadline = search.machine or bench.machine, deadline
            good = replace(good, slurm=bad.slurm)  # so that both run in one allocation
            found = Bisection(bench, good, bad, budget, scratch, search, metric).diagnose()
            hiding = {
                Missing.RELEASE,
                Missing.PROGRAM,
                *([Missing.FILES] * (good.code != bad.code)),
            }
            doubts = rebuilding.changed_inputs(old.benchmarks[name], new.benchmarks[name])
            doubts += rebuilding.changed_variables(context, runs, name)
            doubts += [gap.text for gap in (*lacking, *more) if gap.kind in hiding]
            if found.comparisons and bench.machine.describe() != new.machine.describe():
                doubts.append("this is not the runs' hardware")
            found = with_doubts(found, doubts, [gap.text for gap in (*lacking, *more)])
            search.diagnosis = found = context.secrets.hide(found)
            search.save(path, context.secrets)
    changed = [f"this changed: {n}" for n in rebuilding.unlike_machine(old.machine, new.machine)]
    return Bisected(path.name, f"{followed}: {new.name} against {old.name}", found, metric, changed)


def _most_changed(
    context: Context, runs: list[StoredRun], names: list[str], min_effect: float
) -> tuple[str, str | None]:
    """The one that slowed down most; one that newly fails comes first.

    Where no headline is worse but another metric fails the gate, that metric too.
    """
    snapshots = [load_snapshot(run.path, context.base.cache) for run in runs]
    [comparison] = compare_with_first(snapshots, [], min_effect)
    changes = {name: comparison.benchmarks[name] for name in names}
    failing = [(name, key) for name, change in changes.items() for key in change.failing_metrics]
    if failing and not any(change.verdict is Verdict.WORSE for change in changes.values()):
        return min(failing, key=lambda found: changes[found[0]].metrics[found[1]].speed or 0)

    def speed(name: str) -> float:
        old, new = changes[name].base, changes[name].new
        if not old or not new:
            return 0 if old else math.inf
        return new / old if changes[name].better == "higher" else old / new

    return min(names, key=speed), None


def _unfinished(context: Context, subject: str) -> tuple[Path, BisectRecord] | None:
    for path in (path for path in list_runs(context.base.runs) if (path / RECORD).exists()):
        try:
            if (search := load_search(path / RECORD)).subject == subject and not search.diagnosis:
                return path, search
        except BenchError as error:
            context.progress.warn(str(error))
    return None
