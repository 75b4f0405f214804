"""Run the suite, judge it against earlier nights on this hardware, and exit 1 on an alarm.

A benchmark that fails or looks slower is run again first. The history page and the JUnit file go
to nightly/ under the base.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace

from benchbase.cli import options, run

EXAMPLE = """bench nightly --notify 'mail -s nightly me'
bench nightly --on slurm --at 02:00
bench nightly --accept --note 'new driver'"""


def _time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text):
        raise ArgumentTypeError(f"'{text}' is not a time of day: write it like 02:00")
    return text.zfill(5)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    run.add_measuring(parser)
    options.add_min_effect(parser)
    parser.add_argument(
        "--notify", metavar="COMMAND", help="a shell command; it gets a summary on standard input"
    )
    parser.add_argument(
        "--at",
        metavar="HH:MM",
        type=_time_of_day,
        help="with --on slurm: every day, until cancelled",
    )
    parser.add_argument(
        "--accept",
        metavar="RUN",
        nargs="?",
        const="",
        help="make this run, or the latest, the baseline",
    )
    parser.add_argument("--note", help="why the change is accepted")
    parser.add_argument("--in-place", action="store_true", help=SUPPRESS)
    run.add_cluster(parser)
    options.add_dry_run(parser)
    options.add_output(parser, ("table", "json", "markdown"))
    parser.set_defaults(run=None, resume=None, detach=False)


def execute(arguments: Namespace) -> int:
    from benchbase.cli.nights import accept, schedule, tonight

    if arguments.accept is not None:
        return accept(arguments)
    return schedule(arguments) if arguments.at else tonight(arguments)
