"""Run the suite, judge it against earlier nights on this hardware, and exit 1 on an alarm.

A benchmark that fails or looks slower is run again first. The history page and the JUnit file go
to nightly/ under the base.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of

EXAMPLE = """bench nightly --notify 'mail -s nightly me'
bench nightly --on slurm --at 02:00
bench nightly --accept --note 'new driver'"""


def _time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text):
        raise ArgumentTypeError(f"'{text}' is not a time of day: write it like 02:00")
    return text.zfill(5)


def add_arguments(parser: ArgumentParser) -> None:
    options.add_suite(parser)
    options.add_measuring(parser)
    options.add_min_effect(parser)
    add = parser.add_argument
    add("--notify", metavar="COMMAND", help="a shell command; it gets a summary on standard input")
    add(
        "--accept",
        metavar="RUN",
        nargs="?",
        const="",
        help="make this run, or the latest, the baseline",
    )
    add("--note", help="why the change is accepted")
    add("--in-place", action="store_true", help=SUPPRESS)
    options.add_dry_run(parser)
    options.add_output(parser, ("table", "json", "markdown"))
    options.add_cluster(parser, can_spread=True)
    add = options.group(parser, options.SLURM).add_argument
    add("--at", metavar="HH:MM", type=_time_of_day, help="run every day, until cancelled")
    parser.set_defaults(repeat=3)


def _without_scheduling(words: list[str]) -> list[str]:
    kept = (word for before, word in zip(["", *words], words, strict=False) if before != "--at")
    return [word for word in kept if word.partition("=")[0] not in ("--at", "--dry-run")]


def execute(arguments: Namespace) -> int:
    from benchbase.api import nightly
    from benchbase.api.run import dry_run
    from benchbase.cli.output import format_of, say, show
    from benchbase.views.nightly import nightly_page
    from benchbase.views.plans import dry_run_lines

    if arguments.in_place:  # this is the scheduled job, which has the allocation already
        arguments.on, arguments.slurm = "local", None
    context, asked, is_dry = context_of(arguments), asked_of(arguments), arguments.dry_run
    if arguments.accept is not None:
        print(
            nightly.accept(
                context, arguments.accept, arguments.select or [], arguments.note, is_dry
            )
        )
    elif arguments.at:
        print(
            nightly.schedule(
                context, asked, arguments.at, _without_scheduling(arguments.words), is_dry
            )
        )
    elif is_dry:
        say(arguments, dry_run_lines(plan := dry_run(context, asked, None, None)), plan)
    else:
        night, has_notified = nightly.tonight(
            context, asked, arguments.min_effect, arguments.notify, lambda: format_of(arguments)
        )
        document = {"run": night.run, "alarm": night.alarm, "benchmarks": night.benchmarks}
        show(arguments, lambda: [nightly_page(night, context.base.option)], lambda: document)
        return int(night.alarm or not has_notified)
    return 0
