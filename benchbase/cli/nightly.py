"""Run the suite, judge it against earlier nights on this hardware, and exit 1 on an alarm.

A benchmark that fails or looks slower is run again first. The dashboard, the night's JSON,
a JUnit file and Prometheus's metrics go to nightly/ under the base.
"""

import re
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from benchbase.cli import flags
from benchbase.cli.flags import context_of, record_of, run_options_of
from benchbase.cli.tasks import ON_A_CLUSTER, SUITE_IN_DETAIL, TO_A_PRECISION, Task
from benchbase.core.errors import BenchError

if TYPE_CHECKING:
    from benchbase.store.base import Context

EXAMPLE = """bench nightly --notify 'mail -s nightly me'
bench nightly --on slurm --at 02:00 --bisect 2h --notify '$SLACK_ADDRESS'
bench nightly --accept --note 'new driver'"""
TASKS = (
    Task(
        typed="--accept [RUN]",
        summary="make a run the baseline, and close its alarms",
        flags="--accept --note",
        shared="--select --base --min-effect --dry-run",
        example="bench nightly --accept --note 'new driver'",
    ),
    Task(
        typed="--at HH:MM",
        summary="have Slurm run the nightly each day, with the other options given",
        flags="--at",
        shared="--on --config --base --notify --bisect --dry-run",
        example="bench nightly --on slurm --at 02:00 --bisect 2h --notify '$SLACK_ADDRESS'",
        combines_with=(ON_A_CLUSTER,),
    ),
    TO_A_PRECISION,
    SUITE_IN_DETAIL,
    ON_A_CLUSTER,
)


def _time_of_day(text: str) -> str:
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", text):
        raise ArgumentTypeError(f"'{text}' is not a time of day: write it like 02:00")
    return text.zfill(5)


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_suite(parser)
    flags.add_measuring(parser)
    flags.add_min_effect(parser)
    add = parser.add_argument
    add(
        "--notify",
        metavar="TO",
        help="a shell command, which gets a summary on standard input; or an address, such as slack://...",
    )
    add(
        "--bisect",
        dest="bisect_s",
        metavar="TIME",
        nargs="?",
        const="1h",
        type=flags.seconds,
        help="search for each alarm's cause, for at most this long in all (1h)",
    )
    add(
        "--accept",
        metavar="RUN",
        nargs="?",
        const="",
        help="make this run, or the latest, the baseline",
    )
    add("--note", help="why the change is accepted")
    add("--in-place", action="store_true", help=SUPPRESS)
    flags.add_dry_run(parser)
    flags.add_output(parser, flags.PAGES)
    flags.add_cluster(parser, can_spread=True)
    add = flags.group(parser, flags.CLUSTER).add_argument
    add("--at", metavar="HH:MM", type=_time_of_day, help="run every day, until cancelled")
    parser.set_defaults(repeat=3)


def execute(arguments: Namespace) -> int:
    if arguments.in_place:  # this is the scheduled job, which has the allocation already
        arguments.on = "local"
        arguments.slurm = None
        arguments.nodes = None
    if arguments.accept is not None:
        _accept(arguments)
    elif arguments.at:
        _schedule(arguments)
    elif arguments.dry_run:
        _preview(arguments)
    else:
        return _tonight(arguments)
    return 0


def _accept(arguments: Namespace) -> None:
    from benchbase.api.nightly import accept

    is_dry = arguments.dry_run
    accepted = accept(
        context_of(arguments),
        arguments.accept,
        select=arguments.select or [],
        note=arguments.note,
        min_effect=arguments.min_effect,
        dry_run=is_dry,
    )
    if names := ", ".join(accepted.new_baselines):
        if is_dry:
            print(f"Would make {accepted.run} the baseline of {names}.")
        else:
            print(f"{accepted.run} is the new baseline of {names}.")
    if names := ", ".join(accepted.closed_alarms):
        verb = "Would close" if is_dry else "Closed"
        print(f"{verb} the alarm of {names}, which {accepted.run} did not run.")
    if names := ", ".join(accepted.open_alarms):
        print(f"Still open: {names}. `bench status` has their nights.")


def _schedule(arguments: Namespace) -> None:
    from benchbase.api.nightly import schedule

    scheduled = schedule(
        context_of(arguments),
        run_options_of(arguments),
        at=arguments.at,
        words=_without_scheduling(arguments.words),
        recipient=arguments.notify,
        dry_run=arguments.dry_run,
    )
    if arguments.dry_run:
        print(scheduled.script.rstrip())
    else:
        print(
            f"Scheduled every day at {arguments.at} (Slurm job {scheduled.job}). "
            "Stop it with: bench cancel nightly"
        )


def _without_scheduling(words: list[str]) -> list[str]:
    """Return the command line that the scheduled job runs each day."""
    kept = []
    remaining = iter(words)
    for word in remaining:
        if word == "--at":
            next(remaining, None)
        elif word.partition("=")[0] not in ("--at", "--dry-run"):
            kept.append(word)
    return kept


def _preview(arguments: Namespace) -> None:
    from benchbase.api.run import dry_run
    from benchbase.cli.output import say
    from benchbase.views.plans import dry_run_lines

    plan = dry_run(context_of(arguments), run_options_of(arguments))
    say(arguments, dry_run_lines(plan), plan)


def _tonight(arguments: Namespace) -> int:
    from benchbase.api.context import open_context
    from benchbase.api.nightly import NightlyOptions, run_night
    from benchbase.cli.output import format_of, show
    from benchbase.views.nightly import night_document
    from benchbase.views.render.html import as_html
    from benchbase.views.shapes.watching import night_shape

    def open_base() -> "Context":
        """Open the base, without its system file if need be, so that it hears why a night failed."""
        with suppress(BenchError):
            return context_of(arguments)
        context = open_context(arguments.base, None, arguments.progress, arguments.secrets)
        if context.base.option and context.base.nightly.is_dir():
            return context
        return context_of(arguments)  # which raises its error again

    def check_inputs() -> None:
        format_of(arguments)
        context_of(arguments)

    result = run_night(
        run_options_of(arguments),
        record_of(NightlyOptions, arguments),
        open_base=open_base,
        check_inputs=check_inputs,
        progress=arguments.progress,
        secrets=arguments.secrets,
    )
    night = result.night
    try:
        # On a terminal, the error says all that there is to say.
        if night.benchmarks or arguments.output or arguments.format:
            document = night_document(night, result.base_option)
            show(
                arguments,
                lambda: document,
                lambda: night_shape(night),
                html=lambda: result.page or as_html(document),
            )
    finally:
        if result.error:
            raise result.error
    return int(night.alarm or not result.has_notified)
