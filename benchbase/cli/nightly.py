"""Run the suite, judge it against earlier nights on this hardware, and exit 1 on an alarm.

A benchmark that fails or looks slower is run again first. The dashboard, the night's JSON,
a JUnit file and Prometheus's metrics go to nightly/ under the base.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from benchbase.cli import options
from benchbase.cli.options import asked_of, context_of, filled
from benchbase.core.errors import BenchError

if TYPE_CHECKING:
    from benchbase.store.base import Context

EXAMPLE = """bench nightly --notify 'mail -s nightly me'
bench nightly --on slurm --at 02:00 --bisect 2h --notify '$SLACK_ADDRESS'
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
    help = "a shell command, which gets a summary on standard input; or an address, such as slack://..."
    add("--notify", metavar="TO", help=help)
    help = "search for each alarm's cause, for at most this long in all (1h)"
    add("--bisect", metavar="TIME", nargs="?", const="1h", type=options.seconds, help=help)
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
    options.add_output(parser, options.PAGES)
    options.add_cluster(parser, can_spread=True)
    add = options.group(parser, options.SLURM).add_argument
    add("--at", metavar="HH:MM", type=_time_of_day, help="run every day, until cancelled")
    parser.set_defaults(repeat=3)


def _without_scheduling(words: list[str]) -> list[str]:
    kept = (word for before, word in zip(["", *words], words, strict=False) if before != "--at")
    return [word for word in kept if word.partition("=")[0] not in ("--at", "--dry-run")]


def execute(arguments: Namespace) -> int:
    from benchbase.api.nightly import Nightly
    from benchbase.api.nightly_care import accept, schedule
    from benchbase.api.run import dry_run
    from benchbase.cli.output import say
    from benchbase.views.plans import dry_run_lines

    if arguments.in_place:  # this is the scheduled job, which has the allocation already
        arguments.on, arguments.slurm, arguments.nodes = "local", None, None
    if arguments.accept is None and not arguments.at and not arguments.dry_run:
        return _tonight(arguments)
    context, asked, is_dry = context_of(arguments), asked_of(arguments), arguments.dry_run
    if arguments.accept is not None:
        chosen = arguments.accept, arguments.select or [], arguments.note
        print(accept(context, *chosen, arguments.min_effect, is_dry))
    elif arguments.at:
        words = _without_scheduling(arguments.words)
        print(schedule(context, asked, filled(Nightly, arguments), arguments.at, words, is_dry))
    else:
        say(arguments, dry_run_lines(plan := dry_run(context, asked, None, None)), plan)
    return 0


def _tonight(arguments: Namespace) -> int:
    from benchbase.api.context import open_context
    from benchbase.api.nightly import Nightly, tonight
    from benchbase.cli.output import format_of, show
    from benchbase.views.nightly import night_document
    from benchbase.views.render.html import as_html
    from benchbase.views.shapes.watching import night_shape

    def opened() -> "Context":
        """Without its system file if need be, so that the base hears why the night failed."""
        with suppress(BenchError):
            return context_of(arguments)
        found = open_context(arguments.base, None, arguments.progress, arguments.secrets)
        return found if found.base.option and found.base.nightly.is_dir() else context_of(arguments)

    def check() -> None:
        format_of(arguments)
        context_of(arguments)

    own = filled(Nightly, arguments)
    ending = tonight(opened, check, arguments.progress, arguments.secrets, asked_of(arguments), own)
    night = ending.night
    try:
        # On a terminal, the error says all that there is to say.
        if night.benchmarks or arguments.output or arguments.format:
            document = night_document(night, ending.options)
            show(
                arguments,
                lambda: document,
                lambda: night_shape(night),
                html=lambda: ending.page or as_html(document),
            )
    finally:
        if ending.error:
            raise ending.error
    return int(night.alarm or not ending.has_notified)
