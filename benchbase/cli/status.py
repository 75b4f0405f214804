"""Show how far runs have come, and whether the nightly is overdue or has an open alarm.

By default it shows all runs that are under way, or else the latest.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import options
from benchbase.cli.options import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = "bench status"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    options.add_base(parser)
    options.add_output(parser, ("table", "json", "prometheus"))


def execute(arguments: Namespace) -> int:
    from benchbase.api.upkeep import status
    from benchbase.cli.output import show
    from benchbase.views.shapes.watching import status_shape
    from benchbase.views.status import status_document

    of_base = status(context_of(arguments), arguments.run)

    def prometheus() -> str:
        from benchbase.views.exports.prometheus import status_metrics

        return status_metrics(of_base)

    show(
        arguments,
        lambda: status_document(of_base),
        lambda: status_shape(of_base),
        prometheus=prometheus,
    )
    return 0
