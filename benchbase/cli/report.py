"""Summarize runs: ours or milabench's. A RUN is a name under the base, or a path."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import add_switch, context_of
from benchbase.core.errors import BenchError

USAGE = "[RUN...] [options]"
EXAMPLE = "bench report --output report.html\nbench report --key-metrics --output sheet.csv"
FORMATS = ("table", "json", "markdown", "csv", "junit", "html", "prometheus")


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", nargs="*", help="default: the latest")
    add(
        "--runs",
        metavar="DIR",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="every run in this folder",
    )
    add_switch(parser, "--latest", "only the newest of each --runs")
    add_switch(
        parser, "--key-metrics", "one row a benchmark: its metrics, dataset and largest batch"
    )
    add("--price", metavar="N", type=float, help="also give the price over the score")
    flags.add_base(parser)
    flags.add_output(parser, FORMATS)


def execute(arguments: Namespace) -> int:
    from benchbase.api.reading import summaries, with_largest_batches
    from benchbase.cli.output import format_of, show
    from benchbase.cli.reports import show_reports
    from benchbase.views.key_metrics import sheet_csv, sheet_document
    from benchbase.views.shapes.report import key_metrics_shape

    context = context_of(arguments)
    runs = summaries(context, arguments.run, arguments.runs, latest=arguments.latest)
    if not arguments.key_metrics:
        show_reports(arguments, runs, arguments.price)
        return 0
    if format_of(arguments) in ("junit", "prometheus"):
        raise BenchError("The key metrics are a sheet, not test results. Use --format csv.")
    runs = with_largest_batches(context, runs)
    show(
        arguments,
        lambda: sheet_document(runs),
        lambda: key_metrics_shape(runs),
        csv=lambda: sheet_csv(runs),
    )
    return 0
