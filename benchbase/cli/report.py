"""Summarize runs: ours or milabench's. A RUN is a name under the base, or a path."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import options

if TYPE_CHECKING:
    from benchbase.analysis.results import Summary
    from benchbase.views.page import Page

USAGE = "[RUN...] [options]"
EXAMPLE = "bench report --output report.html\nbench report --key-metrics --output sheet.csv"
FORMATS = ("table", "json", "csv", "markdown", "junit", "html")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*", help="default: the latest")
    parser.add_argument(
        "--runs",
        metavar="DIR",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        help="every run in this folder",
    )
    parser.add_argument(
        "--key-metrics",
        action="store_true",
        help="one row a benchmark: its metrics, dataset and largest batch",
    )
    parser.add_argument("--latest", action="store_true", help="only the newest of each --runs")
    parser.add_argument(
        "--price", metavar="N", type=float, help="also give the price over the score"
    )
    options.add_stored_runs(parser)
    options.add_output(parser, FORMATS)


def execute(arguments: Namespace) -> int:
    from benchbase.analysis.summary import summarize
    from benchbase.cli.output import base_of
    from benchbase.cli.polling import poll_once
    from benchbase.store.reader import find_run, latest_run, runs_in

    runs = base_of(arguments).runs
    paths = [find_run(runs, name) for name in arguments.run]
    paths += [path for folder in arguments.runs for path in runs_in(folder)[-arguments.latest :]]
    paths = paths or [latest_run(runs)]
    for path in paths:
        poll_once(arguments, path)
    summaries = list(map(summarize, paths))
    if arguments.key_metrics:
        _show_key_metrics(arguments, summaries)
    else:
        show_summaries(arguments, summaries)
    return 0


def _warn(arguments: Namespace, summaries: "list[Summary]") -> None:
    for summary in summaries:
        for warning in summary.warnings:
            arguments.progress.warn(warning)


def show_summaries(arguments: Namespace, summaries: "list[Summary]") -> None:
    from benchbase.cli.output import show
    from benchbase.core.text import number
    from benchbase.views import exports
    from benchbase.views.documents import one_or_many, report_document
    from benchbase.views.report import report_page

    def priced(summary: "Summary") -> dict[str, float | None]:
        price = getattr(arguments, "price", None)
        return {"price_per_score": summary.score and price / summary.score} if price else {}

    def page(summary: "Summary") -> "Page":
        made = report_page(summary)
        made.remarks.extend(f"price / score: {number(n)}" for n in priced(summary).values())
        return made

    def html() -> str:
        from benchbase.views.report_html import report_html

        return report_html(summaries)

    _warn(arguments, summaries)
    scored = (summary.benchmarks.values() for summary in summaries if summary.score)
    if len({frozenset((b.name, b.weight) for b in own if b.weight) for own in scored}) > 1:
        arguments.progress.warn(
            "These scores cover different benchmarks. `bench compare` scores those that all share."
        )
    show(
        arguments,
        lambda: list(map(page, summaries)),
        lambda: one_or_many([report_document(summary) | priced(summary) for summary in summaries]),
        csv=lambda: exports.report_csv(summaries),
        junit=lambda: exports.report_junit(summaries),
        html=html,
    )


def _show_key_metrics(arguments: Namespace, summaries: "list[Summary]") -> None:
    from benchbase.cli.output import base_of, format_of, show
    from benchbase.core.errors import BenchError
    from benchbase.store.tuned import TunedStore
    from benchbase.views.documents import one_or_many
    from benchbase.views.key_metrics import (
        sheet_csv,
        sheet_document,
        sheet_page,
        with_largest_batches,
    )

    if format_of(arguments) == "junit":
        raise BenchError("The key metrics are a sheet, not test results. Use --format csv.")
    _warn(arguments, summaries)
    tuned = TunedStore(base_of(arguments), arguments.progress).entries()
    summaries = [with_largest_batches(summary, tuned) for summary in summaries]
    show(
        arguments,
        lambda: [sheet_page(summaries)],
        lambda: one_or_many([sheet_document(summary) for summary in summaries]),
        csv=lambda: sheet_csv(summaries),
        title="Key metrics",
    )
