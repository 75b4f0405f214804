"""Find the lasting changes in a series of runs, and tell them from single outliers."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import context_of

EXAMPLE = "bench history --output history.html\nbench history --csv results.csv"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_runs_or_csv(
        parser, "a table: the first column names the run, each other is a series"
    )
    options.add_decimal(parser)
    options.add_selection(parser)
    options.add_min_effect(parser)
    options.add_base(parser)
    options.add_output(parser, options.PAGES)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reading import history
    from benchbase.cli.output import show
    from benchbase.views.history import history_document
    from benchbase.views.shapes.comparisons import History

    series = history(
        context_of(arguments),
        arguments.min_effect,
        arguments.select or [],
        arguments.exclude or [],
        arguments.runs,
        arguments.csv,
        arguments.decimal,
    )
    show(arguments, lambda: history_document(series), lambda: History(series))
    return 0
