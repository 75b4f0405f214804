"""Search a benchmark's parameters or its model, confirm the best, and store it for `bench run --tuned`."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import add_switch, asked_of, context_of, filled

USAGE = "[BENCHMARK] [options]"
EXAMPLE = (
    "bench tune digits --iterations 20 --output tuning.html\nbench tune resnet18 --config "
    "standard --scope graph"
)


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("benchmark", nargs="?", help="default: the one selected entry that has a sweep")
    options.add_suite(parser)
    add("--iterations", metavar="N", type=options.count, help="the most trials")
    add(
        "--budget",
        dest="tuning_budget_s",
        metavar="TIME",
        type=options.seconds,
        help="start no trial after this long",
    )
    options.add_run_name(parser)
    add("--resume", metavar="RUN", nargs="?", const="", help="go on with an interrupted search")
    options.add_dry_run(parser)
    options.add_output(parser, (*options.PAGES, "csv"))

    add = (search := options.group(parser, "the search")).add_argument
    add(
        "--method",
        choices=["grid", "random", "model"],
        type=str.lower,
        help="default: the sweep's, or model",
    )
    add(
        "--batch",
        metavar="N",
        type=options.count,
        help="trials at once, on separate devices or Slurm jobs",
    )
    add("--confirm", metavar="N", type=options.count, help="rounds for the finalists (5)")
    options.add_min_effect(search)
    add(
        "--warm-start",
        metavar="FILE",
        type=Path,
        help="trials from other hardware: a tuning run, or a table",
    )
    options.add_decimal(search)
    add("--seed", type=int, help="default: 0")
    parser.set_defaults(min_effect=None)  # so that --resume can tell what was given

    add = (
        instead := options.group(parser, "instead of running").add_mutually_exclusive_group()
    ).add_argument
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

    _add_inside(options.group(parser, "inside a PyTorch model"))
    options.add_device(parser)
    options.add_cluster(parser, can_spread=True)


def _add_inside(group: _ActionsContainer) -> None:
    mode, add = group.add_mutually_exclusive_group(), group.add_argument
    scopes = ["parameters", "graph", "operator", "gradient"]
    help = "default: the entry's aoe.mode, else $AOE_MODE, else parameters"
    mode.add_argument("--scope", choices=scopes, type=str.lower, help=help)
    mode.add_argument("--aoe-mode", metavar="1|2|4", help="graph, operator or gradient")
    add("--work-path", metavar="DIR", type=Path, help="for the result file (default: the run)")
    help = "JSON with any of the four settings below"
    add("--config-file", "--aoe-config-file", metavar="FILE", type=Path, help=help)
    add("--tune-ops-name", metavar="A,B", action="append", help="only these operators")
    add("--tune-ops-type", metavar="A,B", action="append", help="and those of these types")
    help = "deeper_opat for more candidates, op_format for tensor layouts"
    add("--feature", metavar="A,B", action="append", help=help)
    add("--tune-optimization-level", metavar="O1|O2", help="O1 searches longer (default: O2)")


def execute(arguments: Namespace) -> int:
    from benchbase.api import tune
    from benchbase.cli.output import format_of, say, show
    from benchbase.views import tuning as views
    from benchbase.views.exports.csv import trials_csv
    from benchbase.views.inside import inside_document
    from benchbase.views.shapes.tuning import tuning_shape

    format_of(arguments)
    context, asked, flags = (
        context_of(arguments),
        asked_of(arguments),
        filled(tune.TuneFlags, arguments),
    )
    if arguments.list or arguments.export or arguments.imported:
        stored = tune.manage_store(context, arguments.export, arguments.imported, arguments.dry_run)
        if stored is not None:
            show(arguments, lambda: views.store_document(stored), lambda: {"entries": stored})
        return 0
    if arguments.suggest:
        sweep = tune.suggest_sweep(context, asked, arguments.benchmark)
        document = {"parameters": sweep.parameters, "left_out": sweep.left_out}
        say(arguments, views.suggestion_lines(sweep), document)
        return 0
    match (
        tune.replay(arguments.replay, flags)
        if arguments.replay
        else tune.tune(context, asked, flags)
    ):
        case tune.Intent(text, plan):
            say(arguments, [text], plan)
        case tune.InsideTuning() as inside:
            show(arguments, lambda: inside_document(inside), lambda: inside)
        case tune.Tuning() as tuning:
            show(
                arguments,
                lambda: views.tuning_document(tuning),
                lambda: tuning_shape(tuning),
                csv=lambda: trials_csv(tuning),
            )
            return 0 if tuning.best else 1
    return 0
