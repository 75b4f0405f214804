"""Summarize runs: ours or milabench's. A RUN is a name under the base, or a path."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from benchbase.cli import options

if TYPE_CHECKING:
    from benchbase.analysis.results import Summary

USAGE = "[RUN...] [options]"
EXAMPLE = "bench report --format json"
FORMATS = ("table", "json", "markdown")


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
    options.add_base(parser)
    options.add_config(parser, "not needed: a run holds its own settings")
    options.add_output(parser, FORMATS)


def execute(arguments: Namespace) -> int:
    from benchbase.analysis.summary import summarize
    from benchbase.cli.output import base_of
    from benchbase.store.reader import find_run, latest_run, runs_in

    runs = base_of(arguments).runs
    paths = [find_run(runs, name) for name in arguments.run]
    paths += [path for folder in arguments.runs for path in runs_in(folder)]
    show_summaries(arguments, [summarize(path) for path in paths or [latest_run(runs)]])
    return 0


def show_summaries(arguments: Namespace, summaries: "list[Summary]") -> None:
    from benchbase.cli.output import show
    from benchbase.views.documents import report_document
    from benchbase.views.report import report_page

    for summary in summaries:
        for warning in summary.warnings:
            arguments.progress.warn(warning)
    show(
        arguments,
        lambda: [report_page(summary) for summary in summaries],
        lambda: (
            {"runs": list(map(report_document, summaries))}
            if summaries[1:]
            else report_document(summaries[0])
        ),
    )
