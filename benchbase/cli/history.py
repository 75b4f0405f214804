"""Find the lasting changes in a series of runs, and tell them from single outliers."""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of

EXAMPLE = "bench history --output history.html\nbench history --csv results.csv"


def add_arguments(parser: ArgumentParser) -> None:
    flags.add_runs_or_csv(parser, "a table: the first column names the run, each other is a series")
    flags.add_decimal(parser)
    flags.add_selection(parser)
    flags.add_min_effect(parser)
    flags.add_base(parser)
    flags.add_output(parser, flags.PAGES)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reading import history
    from benchbase.cli.output import show
    from benchbase.views.history import history_document
    from benchbase.views.shapes.comparisons import History

    series = history(
        context_of(arguments),
        min_effect=arguments.min_effect,
        select=arguments.select or [],
        exclude=arguments.exclude or [],
        folder=arguments.runs,
        csv=arguments.csv,
        decimal=arguments.decimal,
    )
    show(arguments, lambda: history_document(series), lambda: History(series))
    return 0
