"""Search a benchmark's parameters, confirm the best, and store it for `bench run --tuned`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import options, run

USAGE = "[BENCHMARK] [options]"
EXAMPLE = "bench tune digits --iterations 20 --output tuning.html"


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
        default=5,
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
    parser.add_argument("--run", "--run-name", metavar="NAME", help="the run's name")
    parser.add_argument(
        "--resume", metavar="RUN", nargs="?", const="", help="go on with an interrupted search"
    )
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
    parser.set_defaults(detach=False)


def execute(arguments: Namespace) -> int:
    from benchbase.cli import tuning
    from benchbase.cli.output import format_of

    format_of(arguments)
    if arguments.list or arguments.export or arguments.imported:
        return tuning.manage_store(arguments)
    if arguments.replay:
        return tuning.replay(arguments)
    return tuning.suggest_sweep(arguments) if arguments.suggest else tuning.tune(arguments)
