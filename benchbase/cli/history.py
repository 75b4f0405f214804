"""Find the lasting changes in a series of runs, and tell them from single outliers."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import options

if TYPE_CHECKING:
    from benchbase.analysis.history import Series

EXAMPLE = "bench history --output history.html\nbench history --csv results.csv"


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--runs", metavar="DIR", type=Path, help="a folder of runs (default: the base's)"
    )
    options.add_csv(
        parser, source, "a table: the first column names the run, each other is a series"
    )
    options.add_selection(parser)
    options.add_min_effect(parser)
    options.add_stored_runs(parser)
    options.add_output(parser, ("table", "json", "markdown", "html"))


def execute(arguments: Namespace) -> int:
    from benchbase.cli.output import show
    from benchbase.views.history import history_document, history_html, history_page

    series = _selected(arguments, _from_csv(arguments) if arguments.csv else _from_runs(arguments))
    show(
        arguments,
        lambda: [history_page(series)],
        lambda: history_document(series),
        html=lambda: history_html(series),
    )
    return 0


def _from_csv(arguments: Namespace) -> "dict[str, Series]":
    from benchbase.analysis.history import history_of_table
    from benchbase.core.tables import read_table

    series, text_columns = history_of_table(
        read_table(arguments.csv, arguments.decimal), arguments.min_effect
    )
    if text_columns:
        arguments.progress.note(
            f"Taken as notes, since they do not hold numbers: {', '.join(text_columns)}"
        )
    return series


def _from_runs(arguments: Namespace) -> "dict[str, Series]":
    from benchbase.analysis.history import history_of_runs
    from benchbase.analysis.snapshots import readable_snapshots
    from benchbase.cli.output import base_of
    from benchbase.store.reader import runs_in

    base = base_of(arguments)
    runs = readable_snapshots(
        runs_in(arguments.runs or base.runs), base.cache, arguments.progress.warn
    )
    for warning in (warning for run in runs for warning in run.warnings):
        arguments.progress.warn(warning)
    return history_of_runs(runs, arguments.min_effect)


def _selected(arguments: Namespace, series: "dict[str, Series]") -> "dict[str, Series]":
    from fnmatch import fnmatchcase

    from benchbase.core.errors import BenchError, suggest

    def matched(patterns: list[str]) -> set[str]:
        names: set[str] = set()
        for pattern in patterns:
            found = {
                n for n in series if n == pattern or fnmatchcase(n.partition(" #")[0], pattern)
            }
            if not found:
                raise BenchError(f"No series matches '{pattern}'.{suggest(pattern, series)}")
            names |= found
        return names

    kept = (matched(arguments.select) if arguments.select else set(series)) - matched(
        arguments.exclude or []
    )
    return {name: one for name, one in series.items() if name in kept}
