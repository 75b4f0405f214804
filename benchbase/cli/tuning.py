"""What `bench tune` does, apart from its options."""

import math
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

import yaml

from benchbase.cli.context import open_workspace, request_of
from benchbase.cli.output import base_of, show
from benchbase.cli.running import resumed_request, run_to_resume
from benchbase.cli.subject import the_benchmark
from benchbase.cli.tuning_inside import scope_for, tune_model
from benchbase.core.errors import BenchError
from benchbase.core.files import replace_file
from benchbase.core.tables import read_table
from benchbase.experiments.bench import load_record, open_bench
from benchbase.store.tuned import TunedStore, as_text, parse_entries
from benchbase.store.writer import unused_run_path
from benchbase.tuning.parameters import RECORD, ParameterTuner, Tuning
from benchbase.tuning.remembering import Effort
from benchbase.tuning.replay import Recorded
from benchbase.tuning.search import make_search
from benchbase.tuning.space import space_of
from benchbase.tuning.suggest import suggest_parameters
from benchbase.tuning.trials import Outcome, observed, ranked, search_loop
from benchbase.views.page import Page
from benchbase.views.tuning import store_page, tuning_document, tuning_html, tuning_pages

_REPLAYED_TRIALS = 100
_KEPT_OPTIONS = ("method", "iterations", "batch", "seed", "confirm", "min_effect")


def tune(arguments: Namespace) -> int:
    resumed = run_to_resume(arguments, base_of(arguments).runs)
    earlier = load_record(resumed / RECORD)["options"] if resumed else {}
    request = resumed_request(arguments, resumed) if resumed else request_of(arguments)
    workspace, benchmark, request = the_benchmark(
        arguments, request, having="aoe" if arguments.scope or arguments.aoe_mode else "sweep"
    )
    workspace = open_workspace(arguments, request)[0]
    given = {key: value for key in _KEPT_OPTIONS if (value := getattr(arguments, key)) is not None}
    chosen = earlier | given
    if chosen.get("confirm") == 1:
        raise BenchError("--confirm needs at least 2 rounds, to tell a gain from noise.")
    effort = Effort(
        chosen.pop("seed", 0),
        arguments.tuning_budget_s,
        chosen.pop("confirm", 5),
        chosen.pop("min_effect", 0.01),
        _warm_start(arguments),
    )
    if not resumed and (scope := scope_for(arguments, benchmark)) != "parameters":
        return tune_model(arguments, workspace, benchmark, request, scope, effort)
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
        sweep.method == "grid" or arguments.tuning_budget_s
    ):
        sweep = sweep.model_copy(update={"iterations": 10_000})
    sweep = sweep.model_copy(update={"iterations": min(size, sweep.iterations)})
    if arguments.dry_run:
        plan = {
            "benchmark": benchmark.name,
            "method": sweep.method,
            "iterations": sweep.iterations,
            "combinations": size,
        }
        text = f"Would try {sweep.iterations:,} of {size:,} combinations, by {sweep.method} search."
        show(arguments, lambda: [Page([], [], [text])], lambda: plan)
        return 0
    path = resumed or unused_run_path(workspace.base.runs, arguments.run)
    with open_bench(workspace, path, request) as bench:
        tuning = ParameterTuner(bench, benchmark, sweep, space, effort).tune()
    arguments.progress.note(f"The trials' logs are in {path}")
    return _show(arguments, tuning, {"run": path.name})


def _warm_start(arguments: Namespace) -> list[Outcome] | None:
    path: Path | None = arguments.warm_start
    if path is None:
        return None
    if path.is_dir() or path.suffix == ".json":
        record = load_record(path / RECORD if path.is_dir() else path)
        if "machine" not in record:
            raise BenchError(
                f"{path} is not the {RECORD} of a run. Give a tuning run's directory, or a CSV."
            )
        return [Outcome(**trial) for trial in record["trials"]]
    return Recorded(read_table(path, arguments.decimal)).everything()


def _show(arguments: Namespace, tuning: Tuning, extra: dict[str, str]) -> int:
    show(
        arguments,
        lambda: tuning_pages(tuning),
        lambda: {**extra, **tuning_document(tuning)},
        html=lambda: tuning_html(tuning),
    )
    return 0 if tuning.best else 1


def replay(arguments: Namespace) -> int:
    recorded, method = (
        Recorded(read_table(arguments.replay, arguments.decimal)),
        arguments.method or "model",
    )
    elsewhere = observed(recorded.space, _warm_start(arguments) or [])
    if arguments.warm_start and not elsewhere:
        raise BenchError(
            f"No trial of {arguments.warm_start} has this space's parameters and values."
        )
    search = make_search(method, recorded.space, arguments.seed or 0, elsewhere)
    iterations = arguments.iterations or (
        len(recorded.space.listed or ()) if method == "grid" else _REPLAYED_TRIALS
    )
    trials: list[Outcome] = []
    search_loop(
        recorded.space,
        search,
        recorded.evaluate,
        trials,
        iterations,
        arguments.batch or 1,
        arguments.tuning_budget_s,
    )
    return _show(
        arguments, Tuning(arguments.replay.stem, trials, next(iter(ranked(trials)), None)), {}
    )


def suggest_sweep(arguments: Namespace) -> int:
    benchmark = the_benchmark(arguments, request_of(arguments))[1]
    argv = benchmark.argv if isinstance(benchmark.argv, dict) else {}
    parameters, left_out = (
        suggest_parameters(benchmark.definition, argv) if benchmark.definition else ({}, [])
    )
    if not parameters:
        why = f": {', '.join(left_out)} may change the work itself" if left_out else ""
        raise BenchError(
            f"Found no argparse option of {benchmark.name} to tune{why}. Write its sweep by hand."
        )
    entry = {benchmark.name: {"sweep": {"parameters": parameters}}}
    lines = yaml.safe_dump(entry, sort_keys=False, default_flow_style=None).splitlines()
    lines += (
        [f"# Left out, as they may change the work itself: {', '.join(left_out)}"]
        if left_out
        else []
    )
    arguments.format = "json" if arguments.format == "json" else "table"
    show(
        arguments,
        lambda: [Page([], [], lines)],
        lambda: {"parameters": parameters, "left_out": left_out},
    )
    return 0


def manage_store(arguments: Namespace) -> int:
    base = base_of(arguments)
    store = TunedStore(base, arguments.progress)
    if arguments.dry_run and not arguments.list:
        count = len(parse_entries(arguments.imported) if arguments.imported else store.entries())
        arguments.progress.note(
            f"Would {'import' if arguments.imported else 'export'} {count} entries."
        )
        return 0
    if arguments.export:
        replace_file(arguments.export, as_text(store.entries()))
        arguments.progress.note(f"Wrote {arguments.export}")
        return 0
    if arguments.imported:
        entries = parse_entries(arguments.imported)
        base.create(arguments.progress)
        taken = sum(store.offer(entry) for entry in entries)
        arguments.progress.note(
            f"Took {taken} of {len(entries)} entries. An entry with a greater gain stays."
        )
    arguments.format = "json" if arguments.format == "json" else "table"
    show(
        arguments,
        lambda: [store_page(store.entries())],
        lambda: {"entries": list(map(asdict, store.entries()))},
    )
    return 0
