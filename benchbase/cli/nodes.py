"""Give each node a verdict: good, suspect, bad or untested. Exit 1 unless all can be accepted.

A node is held to the others of the same hardware. Several runs count as repeats.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchbase.cli import options
from benchbase.cli.options import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = """bench run --on slurm --each-node --repeat 3
bench nodes
bench nodes --csv gpus.csv --format hostlist
bench nodes --output accepted.yaml"""
_VIEWS = {
    **{name: f"nodes:nodes_{name}" for name in ("csv", "junit", "hostlist", "expect")},
    "html": "web.nodes:nodes_html",
    "prometheus": "prometheus:nodes_metrics",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*", help="default: the latest")
    table = "tables with the columns node, optionally gpu, and one for each metric"
    options.add_runs_or_csv(parser, table, nargs="+", action="extend")
    options.add_decimal(parser)
    help = "also hold the nodes to these figures, such as --format expect writes"
    parser.add_argument("--expect", metavar="FILE", type=Path, help=help)
    options.add_selection(parser)
    options.add_allow_missing(parser)
    options.add_base(parser)
    options.add_output(parser, ("table", "json", "markdown", *_VIEWS))


def execute(arguments: Namespace) -> int:
    from benchbase.api.nodes import judge_nodes
    from benchbase.cli.output import exit_status, format_of, show, view
    from benchbase.views.nodes import nodes_document, nodes_page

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
    for warning in judged.warnings if arguments.output or shown_as in _VIEWS else ():
        arguments.progress.warn(warning)

    views = {name: view(function, judged) for name, function in _VIEWS.items()}
    show(arguments, lambda: [nodes_page(judged)], lambda: nodes_document(judged), "Nodes", **views)
    if shown_as == "table" and not arguments.output:  # which has given the reasons
        return 0 if judged.gate.passed else 1
    return exit_status(arguments, [judged.gate])
