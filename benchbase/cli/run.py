"""Run the suite's benchmarks, after any install and prepare that is missing or stale."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options, report

EXAMPLE = "bench run --select matmul --repeat 5\nbench run --resume"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    parser.add_argument(
        "--run", "--run-name", metavar="NAME", help="the run's name (default: word.DATE_TIME)"
    )
    add_measuring(parser)
    parser.add_argument(
        "--resume",
        metavar="RUN",
        nargs="?",
        const="",
        help="finish a run (default: the one of --run, or the latest)",
    )
    options.add_dry_run(parser)
    options.add_output(parser, report.FORMATS)


def add_measuring(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--repeat", metavar="N", type=options.positive_int, help="passes over the selection"
    )
    parser.add_argument(
        "--until-precision",
        dest="precision",
        metavar="2%",
        type=options.share,
        help="repeat each benchmark until its 95%% interval is within this share of its value",
    )
    parser.add_argument(
        "--max-repeats",
        metavar="N",
        type=options.positive_int,
        help="the most passes for --until-precision (30)",
    )
    parser.add_argument(
        "--budget",
        dest="budget_s",
        metavar="TIME",
        type=options.seconds,
        help="the most time for --until-precision (1h)",
    )
    parser.add_argument(
        "--mode", metavar="NAME", help="add the arguments of one of the entries' modes"
    )
    parser.add_argument(
        "--device",
        metavar="A,B",
        type=options.comma_list,
        action="extend",
        help="GPUs by index or UUID, or cpu",
    )


def execute(arguments: Namespace) -> int:
    from benchbase.cli.running import execute_run

    return execute_run(arguments)
