"""Tuning a benchmark's parameters, replaying a recorded space, and the store of results."""

import math
from pathlib import Path
from typing import Any

from benchbase.api.run import resumed_request, run_to_resume
from benchbase.api.subject import the_benchmark
from benchbase.api.tune_inside import InsideFlags, scope_for, tune_model
from benchbase.core import ownership
from benchbase.core.errors import BenchError
from benchbase.core.records import asdict, replace
from benchbase.core.tables import read_table
from benchbase.engine.opening import Asked, request_of
from benchbase.experiments.bench import open_bench
from benchbase.store.base import Context
from benchbase.store.tuned import Tuned, TunedStore, read_entries, write_entries
from benchbase.store.writer import unused_run_path
from benchbase.tuning.inside import InsideTuning as InsideTuning
from benchbase.tuning.parameters import RECORD, ParameterTuner, load_record
from benchbase.tuning.parameters import Tuning as Tuning
from benchbase.tuning.remembering import Effort
from benchbase.tuning.remembering import Intent as Intent
from benchbase.tuning.replay import Recorded
from benchbase.tuning.search import make_search
from benchbase.tuning.space import space_of
from benchbase.tuning.suggest import Suggestion, suggest_parameters
from benchbase.tuning.trials import TrialOutcome, observed, ranked, search_loop

_REPLAYED_TRIALS = 100
_KEPT_OPTIONS = ("method", "iterations", "batch", "seed", "confirm", "min_effect")


class TuneFlags(InsideFlags, frozen=True):
    """None is left to the sweep, or to the search that is resumed."""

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


def tune(context: Context, asked: Asked, flags: TuneFlags) -> Tuning | InsideTuning | Intent:
    resumed = run_to_resume(context, flags.run, flags.resume)
    earlier = load_record(resumed / RECORD).options if resumed else {}
    request = resumed_request(context, asked, resumed) if resumed else request_of(context, asked)
    having = "aoe" if flags.scope or flags.aoe_mode else "sweep"
    workspace, benchmark, request = the_benchmark(context, request, flags.benchmark, having)
    chosen = earlier | {k: value for k in _KEPT_OPTIONS if (value := asdict(flags)[k]) is not None}
    if chosen.get("confirm") == 1:
        raise BenchError("--confirm needs at least 2 rounds, to tell a gain from noise.")
    seed, rounds, least = (
        chosen.pop("seed", 0),
        chosen.pop("confirm", 5),
        chosen.pop("min_effect", 0.01),
    )
    effort = Effort(seed, flags.tuning_budget_s, rounds, least, _warm_start(flags))
    if not resumed and (scope := scope_for(flags, benchmark)) != "parameters":
        return tune_model(workspace, benchmark, request, flags, scope, effort)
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
    if "iterations" not in sweep.model_fields_set and (
        sweep.method == "grid" or flags.tuning_budget_s
    ):
        sweep = sweep.model_copy(update={"iterations": 10_000})
    sweep = sweep.model_copy(update={"iterations": min(size, sweep.iterations)})
    if flags.dry_run:
        plan: dict[str, Any] = {"benchmark": benchmark.name, "method": sweep.method}
        text = f"Would try {sweep.iterations:,} of {size:,} combinations, by {sweep.method} search."
        return Intent(text, plan | {"iterations": sweep.iterations, "combinations": size})
    path = resumed or unused_run_path(workspace.base.runs, flags.run)
    with open_bench(workspace, path, request) as bench:
        tuning = ParameterTuner(bench, benchmark, sweep, space, effort).tune()
    context.progress.note(f"The trials' logs are in {path}")
    return replace(tuning, run=path.name)


def _warm_start(flags: TuneFlags) -> list[TrialOutcome] | None:
    if (path := flags.warm_start) is None:
        return None
    if path.is_dir() or path.suffix == ".json":
        return load_record(path / RECORD if path.is_dir() else path).trials
    return Recorded(read_table(path, flags.decimal)).everything()


def replay(table: Path, flags: TuneFlags) -> Tuning:
    recorded, method = Recorded(read_table(table, flags.decimal)), flags.method or "model"
    space, trials = recorded.space, list[TrialOutcome]()
    elsewhere = observed(space, _warm_start(flags) or [])
    if flags.warm_start and not elsewhere:
        raise BenchError(f"No trial of {flags.warm_start} has this space's parameters and values.")
    search = make_search(method, space, flags.seed or 0, elsewhere)
    count = flags.iterations or (len(space.listed or ()) if method == "grid" else _REPLAYED_TRIALS)
    search_loop(
        space,
        search,
        recorded.evaluate,
        trials,
        count,
        batch=flags.batch or 1,
        budget_s=flags.tuning_budget_s,
    )
    return Tuning(table.stem, trials, next(iter(ranked(trials)), None))


def suggest_sweep(context: Context, asked: Asked, name: str | None) -> Suggestion:
    benchmark = the_benchmark(context, request_of(context, asked), name)[1]
    argv = benchmark.argv if isinstance(benchmark.argv, dict) else {}
    folder = benchmark.definition
    parameters, left_out = suggest_parameters(folder, argv) if folder else ({}, [])
    if not parameters:
        why = f": {', '.join(left_out)} may change the work itself" if left_out else ""
        raise BenchError(
            f"Found no argparse option of {benchmark.name} to tune{why}. Write its sweep by hand."
        )
    return Suggestion(benchmark.name, parameters, left_out)


def manage_store(
    context: Context, export: Path | None, imported: Path | None, dry_run: bool
) -> list[Tuned] | None:
    """Returns what is stored then, unless it only exports or tries."""
    store, note = TunedStore(context), context.progress.note
    remedy = "Use a file of tuned settings from `bench tune --export`."
    entries = read_entries(imported, remedy) if imported else store.entries()
    if dry_run and (export or imported):
        note(f"Would {'import' if imported else 'export'} {len(entries)} entries.")
    elif export:
        with ownership.drafted(export, is_asked_for=True) as draft:
            write_entries(draft, entries)
        note(f"Wrote {export}")
    elif imported:
        context.base.create(context.progress)
        taken = sum(map(store.offer, entries))
        note(f"Took {taken} of {len(entries)} entries. An entry with a greater gain stays.")
    return None if export or (dry_run and imported) else store.entries()
