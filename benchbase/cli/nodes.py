"""Give each node a verdict: good, suspect, bad or untested. Exit 1 unless all can be accepted.

A node is held to the others of the same hardware. Several runs count as repeats.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import flags
from benchbase.cli.flags import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = """bench run --on slurm --each-node --repeat 3
bench nodes
bench nodes --csv gpus.csv --format hostlist
bench nodes --output accepted.yaml"""
_FORMATS = ("table", "json", "markdown", "csv", "junit", "hostlist", "expect", "html", "prometheus")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*", help="default: the latest")
    table = "tables with the columns node, optionally gpu, and one for each metric"
    flags.add_runs_or_csv(parser, table, nargs="+", action="extend")
    flags.add_decimal(parser)
    parser.add_argument(
        "--expect",
        metavar="FILE",
        type=Path,
        help="also hold the nodes to these figures, such as --format expect writes",
    )
    flags.add_selection(parser)
    flags.add_allow_missing(parser)
    flags.add_base(parser)
    flags.add_output(parser, _FORMATS)


def execute(arguments: Namespace) -> int:
    from benchbase.api.nodes import judge_nodes
    from benchbase.cli.output import exit_status, format_of, show
    from benchbase.views.exports.csv import nodes_csv
    from benchbase.views.exports.junit import nodes_junit
    from benchbase.views.exports.nodes import nodes_expect, nodes_hostlist
    from benchbase.views.nodes import fleet_document
    from benchbase.views.shapes.nodes import nodes_shape

    shown_as = format_of(arguments)
    judged = judge_nodes(
        context_of(arguments),
        arguments.run,
        folder=arguments.runs,
        tables=arguments.csv or [],
        decimal=arguments.decimal,
        select=arguments.select or [],
        exclude=arguments.exclude or [],
        expect=arguments.expect,
        allow_missing=arguments.allow_missing,
    )
    if arguments.output or shown_as not in ("table", "json", "markdown"):
        for warning in judged.warnings:
            arguments.progress.warn(warning)

    def prometheus() -> str:
        from benchbase.views.exports.prometheus import nodes_metrics

        return nodes_metrics(judged)

    show(
        arguments,
        lambda: fleet_document(judged),
        lambda: nodes_shape(judged),
        csv=lambda: nodes_csv(judged),
        junit=lambda: nodes_junit(judged),
        hostlist=lambda: nodes_hostlist(judged),
        expect=lambda: nodes_expect(judged),
        prometheus=prometheus,
    )
    if shown_as == "table" and not arguments.output:  # the table has given the reasons
        return 0 if judged.gate.passed else 1
    return exit_status(arguments, [judged.gate])
