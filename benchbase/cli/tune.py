"""Search a benchmark's parameters or its model, confirm the best, and store it for `bench run --tuned`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import options, run

USAGE = "[BENCHMARK] [options]"
EXAMPLE = (
    "bench tune digits --iterations 20 --output tuning.html\nbench tune resnet18 --config "
    "standard --scope graph"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "benchmark", nargs="?", help="default: the one selected entry that has a sweep"
    )
    options.add_suite(parser)
    parser.add_argument(
        "--method",
        choices=["grid", "random", "model"],
        type=str.lower,
        help="default: the sweep's, or model",
    )
    parser.add_argument(
        "--iterations", metavar="N", type=options.positive_int, help="the most trials"
    )
    parser.add_argument(
        "--budget",
        dest="tuning_budget_s",
        metavar="TIME",
        type=options.seconds,
        help="start no trial after this long",
    )
    parser.add_argument(
        "--batch",
        metavar="N",
        type=options.positive_int,
        help="trials at once, on separate devices or Slurm jobs",
    )
    parser.add_argument("--seed", type=int, help="default: 0")
    parser.add_argument(
        "--confirm",
        metavar="N",
        type=options.positive_int,
        help="rounds for the finalists (5)",
    )
    options.add_min_effect(parser)
    parser.add_argument(
        "--warm-start",
        metavar="FILE",
        type=Path,
        help="trials from other hardware: a tuning run, or a table",
    )
    run.add_device(parser)
    options.add_run_name(parser)
    parser.add_argument(
        "--resume", metavar="RUN", nargs="?", const="", help="go on with an interrupted search"
    )
    _add_inside(parser)
    instead = parser.add_argument_group("instead of running").add_mutually_exclusive_group()
    instead.add_argument(
        "--suggest", action="store_true", help="propose a sweep from the script's argparse options"
    )
    instead.add_argument(
        "--replay", metavar="FILE", type=Path, help="search a table: parameters, then a cost"
    )
    instead.add_argument("--list", action="store_true", help="show what is stored")
    instead.add_argument("--export", metavar="FILE", type=Path, help="write the store to a file")
    instead.add_argument(
        "--import",
        dest="imported",
        metavar="FILE",
        type=Path,
        help="add an exported file to the store",
    )
    options.add_decimal(parser)
    run.add_cluster(parser)
    options.add_dry_run(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))
    parser.set_defaults(detach=False, min_effect=None)  # so that --resume can tell what was given


def _add_inside(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("inside a PyTorch model")
    mode = group.add_mutually_exclusive_group()
    mode.add_argument(
        "--scope",
        choices=["parameters", "graph", "operator", "gradient"],
        type=str.lower,
        help="default: the entry's aoe.mode, else $AOE_MODE, else parameters",
    )
    mode.add_argument("--aoe-mode", metavar="1|2|4", help="graph, operator or gradient")
    group.add_argument(
        "--work-path", metavar="DIR", type=Path, help="for the result file (default: the run)"
    )
    group.add_argument(
        "--config-file",
        "--aoe-config-file",
        metavar="FILE",
        type=Path,
        help="JSON with any of the four settings below",
    )
    for flag, help in (
        ("--tune-ops-name", "only these operators"),
        ("--tune-ops-type", "and those of these types"),
        ("--feature", "deeper_opat for more candidates, op_format for tensor layouts"),
    ):
        group.add_argument(flag, metavar="A,B", action="append", help=help)
    group.add_argument(
        "--tune-optimization-level", metavar="O1|O2", help="O1 searches longer (default: O2)"
    )


def execute(arguments: Namespace) -> int:
    from benchbase.cli import tuning
    from benchbase.cli.output import format_of

    format_of(arguments)
    if arguments.list or arguments.export or arguments.imported:
        return tuning.manage_store(arguments)
    if arguments.replay:
        return tuning.replay(arguments)
    return tuning.suggest_sweep(arguments) if arguments.suggest else tuning.tune(arguments)
