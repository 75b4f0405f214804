"""Say what changed between two runs, and whether it is more than noise.

Without names, the latest two. With more than two, show them side by side, each against the first.
"""

from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of

USAGE = "BASE NEW [RUN...] [options]"
EXAMPLE = "bench compare before after --fail-on-regression"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("named", metavar="RUN", nargs="*", help="a run's name or path")
    add_switch(
        parser, "--fail-on-regression", "exit 1 if anything is worse, or could not be judged"
    )
    flags.add_allow_missing(parser)
    flags.add_min_effect(parser)
    add_switch(parser, "--no-history", "ignore earlier runs' night-to-night noise")
    flags.add_base(parser)
    flags.add_output(parser, (*flags.PAGES, "csv"))
    add = flags.group(parser, "instead of naming runs").add_argument
    add("--folder", metavar="DIR", type=Path, help="those in this folder")
    add("--filter", metavar="GLOB", help="those with such a name")
    add("--last", metavar="N", type=flags.count, help="the newest")
    # These two are milabench's. They change nothing, since verdicts rest on means.
    add("--metric", choices=["train_rate"], help=SUPPRESS)
    add("--stat", choices=["mean", "median"], help=SUPPRESS)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reading import comparisons
    from benchbase.cli.output import exit_status, show
    from benchbase.views.compare import comparison_document
    from benchbase.views.exports.csv import comparisons_csv
    from benchbase.views.shapes.comparisons import comparison_shape, side_by_side_shape
    from benchbase.views.side_by_side import side_by_side_document

    if arguments.stat == "median":
        arguments.progress.warn("--stat median is not supported: these values are means.")
    compared = comparisons(
        context_of(arguments),
        arguments.named,
        arguments.min_effect,
        no_history=arguments.no_history,
        folder=arguments.folder,
        pattern=arguments.filter,
        last=arguments.last,
        allow_missing=arguments.allow_missing,
    )
    first, *others = compared
    show(
        arguments,
        lambda: (
            side_by_side_document(compared)
            if others
            else comparison_document(first, shifts=first.profiles)
        ),
        lambda: side_by_side_shape(compared) if others else comparison_shape(first),
        csv=lambda: comparisons_csv(compared),
    )
    if not arguments.fail_on_regression:
        return 0
    return exit_status(arguments, [comparison.gate for comparison in compared])
