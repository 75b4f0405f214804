"""Tuning a benchmark's parameters, replaying a recorded space, and the store of results."""

import math
from pathlib import Path

from benchbase.api.run import resumed_request, run_to_resume
from benchbase.api.subject import the_benchmark
from benchbase.api.tune_inside import InsideOptions, InsidePlan, scope_for, tune_model
from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.records import Struct, replace
from benchbase.core.tables import read_table
from benchbase.engine.opening import request_of
from benchbase.experiments.bench import open_bench
from benchbase.store.base import Context
from benchbase.store.request import RunOptions
from benchbase.store.tuned import Tuned, TunedStore, read_entries, write_entries
from benchbase.store.writer import unused_run_path
from benchbase.suite.sweep import Sweep
from benchbase.tuning.inside import InsideTuning as InsideTuning
from benchbase.tuning.parameters import RECORD, ParameterTuner, load_record
from benchbase.tuning.parameters import Tuning as Tuning
from benchbase.tuning.remembering import Effort
from benchbase.tuning.replay import Recorded
from benchbase.tuning.search import make_search
from benchbase.tuning.space import space_of
from benchbase.tuning.suggest import Suggestion, suggest_parameters
from benchbase.tuning.trials import TrialOutcome, observed, ranked, search_loop

_REPLAYED_TRIALS = 100
_MOST_TRIALS = 10_000
_KEPT_OPTIONS = ("method", "iterations", "batch", "seed", "confirm", "min_effect")


class TuneOptions(InsideOptions, frozen=True):
    """The flags of `tune`. One that is None is left to the sweep, or to the resumed search."""

    benchmark: str | None
    resume: str | None
    method: str | None
    iterations: int | None
    batch: int | None
    seed: int | None
    confirm: int | None
    min_effect: float | None
    tuning_budget_s: float | None
    warm_start: Path | None
    decimal: str | None


class SearchPlan(Struct, frozen=True):
    """What a search of parameters would do."""

    benchmark: str
    method: str
    iterations: int
    combinations: int


def tune(
    context: Context, options: RunOptions, tuning_options: TuneOptions
) -> Tuning | InsideTuning | SearchPlan | InsidePlan:
    """Tune a benchmark's parameters or its model. A dry run returns the plan instead."""
    resumed = run_to_resume(context, tuning_options.run, tuning_options.resume)
    if resumed:
        chosen = dict(load_record(resumed / RECORD).options)
        request = resumed_request(context, options, resumed)
    else:
        chosen = {}
        request = request_of(context, options)
    key = "aoe" if tuning_options.scope or tuning_options.aoe_mode else "sweep"
    workspace, benchmark, request = the_benchmark(context, request, tuning_options.benchmark, key)
    for name in _KEPT_OPTIONS:
        if (value := getattr(tuning_options, name)) is not None:
            chosen[name] = value
    if chosen.get("confirm") == 1:
        raise BenchError("--confirm needs at least 2 rounds, to tell a gain from noise.")
    effort = Effort(
        seed=chosen.pop("seed", 0),
        budget_s=tuning_options.tuning_budget_s,
        rounds=chosen.pop("confirm", 5),
        min_effect=chosen.pop("min_effect", 0.01),
        elsewhere=_warm_start(tuning_options),
    )
    if not resumed and (scope := scope_for(tuning_options, benchmark)) != "parameters":
        return tune_model(workspace, benchmark, request, tuning_options, scope=scope, effort=effort)
    place = workspace.suite.place(benchmark.name, "sweep")
    if benchmark.sweep is None:
        raise place.error(
            f"{benchmark.name} has no sweep. `bench tune {benchmark.name} --suggest` proposes one."
        )
    sweep = benchmark.sweep.model_copy(update=chosen)
    try:
        space = space_of(sweep)
    except BenchError as error:
        raise workspace.suite.place(benchmark.name, "sweep", "constraints").error(
            str(error)
        ) from None
    size = math.prod(space.sizes) if space.listed is None else len(space.listed)
    iterations = min(size, _most_trials(sweep, tuning_options.tuning_budget_s))
    sweep = sweep.model_copy(update={"iterations": iterations})
    if tuning_options.dry_run:
        return SearchPlan(benchmark.name, sweep.method, iterations, combinations=size)
    path = resumed or unused_run_path(workspace.base.runs, tuning_options.run)
    with open_bench(workspace, path, request) as bench:
        tuning = ParameterTuner(bench, benchmark, sweep, space, effort).tune()
    context.progress.note(f"The trials' logs are in {path}")
    return replace(tuning, run=path.name)


def _most_trials(sweep: Sweep, budget_s: float | None) -> int:
    """Return the limit on trials. The default does not cut a grid or a budget of time short."""
    if "iterations" not in sweep.model_fields_set and (sweep.method == "grid" or budget_s):
        return _MOST_TRIALS
    return sweep.iterations


def _warm_start(tuning_options: TuneOptions) -> list[TrialOutcome] | None:
    """Return the trials of --warm-start, or None if it was not given."""
    if (path := tuning_options.warm_start) is None:
        return None
    if path.is_dir() or path.suffix == ".json":
        return load_record(path / RECORD if path.is_dir() else path).trials
    return Recorded(read_table(path, tuning_options.decimal)).everything()


def replay(table: Path, tuning_options: TuneOptions) -> Tuning:
    """Search a table of recorded costs, and run nothing."""
    recorded = Recorded(read_table(table, tuning_options.decimal))
    space = recorded.space
    method = tuning_options.method or "model"
    trials: list[TrialOutcome] = []
    elsewhere = observed(space, _warm_start(tuning_options) or [])
    if tuning_options.warm_start and not elsewhere:
        raise BenchError(
            f"No trial of {tuning_options.warm_start} has this space's parameters and values."
        )
    search = make_search(method, space, tuning_options.seed or 0, elsewhere)
    count = tuning_options.iterations or (
        len(space.listed or ()) if method == "grid" else _REPLAYED_TRIALS
    )
    search_loop(
        space,
        search,
        recorded.evaluate,
        trials,
        count,
        batch=tuning_options.batch or 1,
        budget_s=tuning_options.tuning_budget_s,
    )
    return Tuning(table.stem, trials, next(iter(ranked(trials)), None))


def suggest_sweep(context: Context, options: RunOptions, name: str | None) -> Suggestion:
    """Propose a sweep from the argparse options of the benchmark's script."""
    benchmark = the_benchmark(context, request_of(context, options), name)[1]
    argv = benchmark.argv if isinstance(benchmark.argv, dict) else {}
    folder = benchmark.definition
    parameters, left_out = suggest_parameters(folder, argv) if folder else ({}, [])
    if not parameters:
        why = f": {', '.join(left_out)} may change the work itself" if left_out else ""
        raise BenchError(
            f"Found no argparse option of {benchmark.name} to tune{why}. Write its sweep by hand."
        )
    return Suggestion(benchmark.name, parameters, left_out)


def stored_settings(context: Context) -> list[Tuned]:
    return TunedStore(context).entries()


def export_settings(context: Context, file: Path, *, dry_run: bool) -> int:
    """Write the store to a file, and return the number of its entries."""
    entries = stored_settings(context)
    if not dry_run:
        with ownership.drafted(file, is_asked_for=True) as draft:
            write_entries(draft, entries)
    return len(entries)


def import_settings(context: Context, file: Path, *, dry_run: bool) -> tuple[int, int]:
    """Offer an exported file's entries to the store. Return how many it took, and of how many."""
    entries = read_entries(file, "Use a file of tuned settings from `bench tune --export`.")
    if dry_run:
        return 0, len(entries)
    context.base.create(context.progress)
    store = TunedStore(context)
    return sum(store.offer(entry) for entry in entries), len(entries)
