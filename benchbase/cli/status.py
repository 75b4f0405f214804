"""Show how far runs have come, and whether the nightly is overdue or has an open alarm.

By default it shows all runs that are under way, or else the latest.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = "bench status"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    flags.add_base(parser)
    flags.add_output(parser, ("table", "json", "prometheus"))


def execute(arguments: Namespace) -> int:
    from benchbase.api.upkeep import status
    from benchbase.cli.output import show
    from benchbase.views.shapes.watching import status_shape
    from benchbase.views.status import status_document

    base_status = status(context_of(arguments), arguments.run)

    def prometheus() -> str:
        from benchbase.views.exports.prometheus import status_metrics

        return status_metrics(base_status)

    show(
        arguments,
        lambda: status_document(base_status),
        lambda: status_shape(base_status),
        prometheus=prometheus,
    )
    return 0
