"""Cancel runs on Slurm, or with `nightly` the scheduled nightly. What was measured is kept.

With no RUN it cancels the one thing that is under way, and asks if there are several.
"""

from argparse import ArgumentParser, Namespace

from benchbase.cli import flags
from benchbase.cli.flags import context_of

USAGE = "[RUN...] [options]"
EXAMPLE = "bench cancel\nbench cancel nightly"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="*")
    flags.add_base(parser)


def execute(arguments: Namespace) -> int:
    from benchbase.api.upkeep import cancel

    cancellation = None
    for cancellation in cancel(context_of(arguments), arguments.run):
        run, was_under_way = cancellation.run, cancellation.was_under_way
        if run is None:
            print(
                "Cancelled the scheduled nightly." if was_under_way else "No nightly is scheduled."
            )
        else:
            print(f"Cancelled {run}." if was_under_way else f"{run} had ended already.")
    if cancellation is None:
        print("Nothing is on Slurm.")
    return 0
