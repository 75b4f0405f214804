"""Search a benchmark's parameters, confirm the best, and store it for `bench run --tuned`."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of, record_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL, Task

USAGE = "[BENCHMARK] [options]"
EXAMPLE = "bench tune digits --iterations 20 --output tuning.html"
TASKS = (
    Task(
        typed="--scope graph",
        summary="tune inside a PyTorch model: its graph, operators or gradients",
        flags="--scope --aoe-mode --work-path --config-file --tune-ops-name --tune-ops-type "
        "--feature --tune-optimization-level",
        shared="benchmark --config --base --budget --confirm --min-effect --run --device "
        "--dry-run --format --output",
        example="bench tune resnet18 --config standard --scope graph",
        combines_with=(SUITE_IN_DETAIL, ON_A_CLUSTER),
        except_with="parameters",
    ),
    Task(
        typed="--suggest",
        summary="propose a sweep from the script's argparse options",
        flags="--suggest",
        shared="benchmark --config --format --output",
        example="bench tune digits --suggest",
    ),
    Task(
        typed="--replay FILE",
        summary="search a table of recorded costs, and run nothing",
        flags="--replay",
        shared="--method --iterations --budget --batch --seed --warm-start --decimal --format "
        "--output",
        example="bench tune --replay space.csv --iterations 50",
    ),
    Task(
        typed="--list",
        summary="show, export or import the stored settings",
        flags="--list --export --import",
        shared="--base --dry-run --format --output",
        example="bench tune --export tuned.json",
    ),
    Task(
        typed="--warm-start FILE",
        summary="start from trials on other hardware",
        flags="--warm-start --decimal",
        example="bench tune digits --warm-start trials.csv",
    ),
    SUITE_IN_DETAIL,
    ON_A_CLUSTER,
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", nargs="?", help="default: the one selected entry that has a sweep")
    flags.add_suite(parser)
    add("--iterations", metavar="N", type=flags.count, help="the most trials")
    add(
        "--budget",
        dest="tuning_budget_s",
        metavar="TIME",
        type=flags.seconds,
        help="start no trial after this long",
    )
    flags.add_run_name(parser)
    add("--resume", metavar="RUN", nargs="?", const="", help="go on with an interrupted search")
    flags.add_dry_run(parser)
    flags.add_output(parser, (*flags.PAGES, "csv"))
    _add_search(flags.group(parser, "the search"))
    parser.set_defaults(min_effect=None)  # so that --resume can tell what was given
    _add_other_tasks(flags.group(parser, "instead of running").add_mutually_exclusive_group())
    _add_inside(flags.group(parser, "inside a PyTorch model"))
    flags.add_device(parser)
    flags.add_cluster(parser, can_spread=True)


def _add_search(search: _ActionsContainer) -> None:
    add = search.add_argument
    add(
        "--method",
        choices=["grid", "random", "model"],
        type=str.lower,
        help="default: the sweep's, or model",
    )
    add(
        "--batch",
        metavar="N",
        type=flags.count,
        help="trials at once, on separate devices or Slurm jobs",
    )
    add("--confirm", metavar="N", type=flags.count, help="rounds for the finalists (5)")
    flags.add_min_effect(search)
    add(
        "--warm-start",
        metavar="FILE",
        type=Path,
        help="trials from other hardware: a tuning run, or a table",
    )
    flags.add_decimal(search)
    add("--seed", type=int, help="default: 0")


def _add_other_tasks(instead: _ActionsContainer) -> None:
    add = instead.add_argument
    add_switch(instead, "--suggest", "propose a sweep from the script's argparse options")
    add("--replay", metavar="FILE", type=Path, help="search a table: parameters, then a cost")
    add_switch(instead, "--list", "show what is stored")
    add("--export", metavar="FILE", type=Path, help="write the store to a file")
    add(
        "--import",
        dest="imported",
        metavar="FILE",
        type=Path,
        help="add an exported file to the store",
    )


def _add_inside(group: _ActionsContainer) -> None:
    mode = group.add_mutually_exclusive_group()
    add = group.add_argument
    scopes = ["parameters", "graph", "operator", "gradient"]
    mode.add_argument(
        "--scope",
        choices=scopes,
        type=str.lower,
        help="default: the entry's aoe.mode, else $AOE_MODE, else parameters",
    )
    mode.add_argument("--aoe-mode", metavar="1|2|4", help="graph, operator or gradient")
    add("--work-path", metavar="DIR", type=Path, help="for the result file (default: the run)")
    add(
        "--config-file",
        "--aoe-config-file",
        metavar="FILE",
        type=Path,
        help="JSON with any of the four settings below",
    )
    add("--tune-ops-name", metavar="A,B", action="append", help="only these operators")
    add("--tune-ops-type", metavar="A,B", action="append", help="and those of these types")
    add(
        "--feature",
        metavar="A,B",
        action="append",
        help="deeper_opat for more candidates, op_format for tensor layouts",
    )
    add("--tune-optimization-level", metavar="O1|O2", help="O1 searches longer (default: O2)")


def execute(arguments: Namespace) -> int:
    from benchbase.cli.output import format_of

    format_of(arguments)
    if arguments.list or arguments.export or arguments.imported:
        _manage_store(arguments)
    elif arguments.suggest:
        _suggest(arguments)
    else:
        return _search(arguments)
    return 0


def _manage_store(arguments: Namespace) -> None:
    from benchbase.api.tune import export_settings, import_settings, stored_settings
    from benchbase.cli.output import show
    from benchbase.views.tuning import store_document

    context = context_of(arguments)
    note = arguments.progress.note
    is_dry = arguments.dry_run
    if arguments.export:
        count = export_settings(context, arguments.export, dry_run=is_dry)
        note(f"Would export {count} entries." if is_dry else f"Wrote {arguments.export}")
        return
    if arguments.imported:
        taken, count = import_settings(context, arguments.imported, dry_run=is_dry)
        if is_dry:
            note(f"Would import {count} entries.")
            return
        note(f"Took {taken} of {count} entries. An entry with a greater gain stays.")
    stored = stored_settings(context)
    show(arguments, lambda: store_document(stored), lambda: {"entries": stored})


def _suggest(arguments: Namespace) -> None:
    from benchbase.api.tune import suggest_sweep
    from benchbase.cli.output import say
    from benchbase.views.tuning import suggestion_lines

    sweep = suggest_sweep(context_of(arguments), run_options_of(arguments), arguments.benchmark)
    shape = {"parameters": sweep.parameters, "left_out": sweep.left_out}
    say(arguments, suggestion_lines(sweep), shape)


def _search(arguments: Namespace) -> int:
    from benchbase.api import tune as api
    from benchbase.api.tune_inside import InsidePlan
    from benchbase.cli.output import say, show
    from benchbase.core.records import asdict
    from benchbase.views.exports.csv import trials_csv
    from benchbase.views.inside import inside_document
    from benchbase.views.shapes.tuning import tuning_shape
    from benchbase.views.tuning import tuning_document

    context = context_of(arguments)
    tuning_options = record_of(api.TuneOptions, arguments)
    result: api.Tuning | api.InsideTuning | api.SearchPlan | InsidePlan
    if arguments.replay:
        result = api.replay(arguments.replay, tuning_options)
    else:
        result = api.tune(context, run_options_of(arguments), tuning_options)
    match result:
        case api.SearchPlan(_, method, iterations, combinations):
            line = f"Would try {iterations:,} of {combinations:,} combinations, by {method} search."
            say(arguments, [line], asdict(result))
        case InsidePlan(benchmark, scope, device, work_path, search):
            line = f"Would tune {benchmark} in {scope} mode on device {device}."
            shape = {
                "benchmark": benchmark,
                "scope": scope,
                "device": device,
                "work_path": str(work_path) if work_path else None,
                **search.model_dump(),
            }
            say(arguments, [line], shape)
        case api.InsideTuning() as inside:
            show(arguments, lambda: inside_document(inside), lambda: inside)
        case api.Tuning() as tuning:
            show(
                arguments,
                lambda: tuning_document(tuning),
                lambda: tuning_shape(tuning),
                csv=lambda: trials_csv(tuning),
            )
            return 0 if tuning.best else 1
    return 0
